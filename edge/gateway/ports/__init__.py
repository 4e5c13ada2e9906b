"""A thread for each port, which reads it into the inbox."""
