"""NMEA 0183: from bytes to lines, and from lines to readings."""
