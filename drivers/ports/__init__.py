"""Opening serial and network ports."""
