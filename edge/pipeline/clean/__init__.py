"""From raw rows to cleaned ones."""
