"""Training a fuel model, and forecasts."""
