"""Flowmeters: their register maps, and what their readings mean."""
