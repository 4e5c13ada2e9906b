"""NMEA 2000 and J1939, listening only: from frames and gateways' text to readings."""
