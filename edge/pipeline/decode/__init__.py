"""From events to readings."""
