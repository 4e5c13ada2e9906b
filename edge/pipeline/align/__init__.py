"""From readings to one raw row a second."""
