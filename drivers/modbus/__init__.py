"""Modbus: polling a bus, and decoding the frames that were recorded on it."""
