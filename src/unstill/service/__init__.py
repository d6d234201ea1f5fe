"""`unstill watch`: camera workers, the event store, notifications and the web server."""
