"""`edge demo`: simulated vessels through the real gateway, link and shore."""
