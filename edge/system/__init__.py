"""What both services ask of the machine: clocks, systemd and the log."""
