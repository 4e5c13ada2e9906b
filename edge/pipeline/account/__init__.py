"""The fuel account."""
