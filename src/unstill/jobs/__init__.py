"""One library function for each command, built from the stages."""
