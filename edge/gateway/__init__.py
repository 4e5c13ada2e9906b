"""The gateway service: ports, clock and journal around the core."""
