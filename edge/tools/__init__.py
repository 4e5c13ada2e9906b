"""The commands that people run by hand, beside the two services."""
