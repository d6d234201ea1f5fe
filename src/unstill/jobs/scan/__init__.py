"""`unstill.scan`: inputs are planned as spans, workers scan those, and their movements become events and clips."""
