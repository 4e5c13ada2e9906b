"""Training a speed model."""
