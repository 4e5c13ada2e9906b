"""Where the vessel goes, what she is doing, and how fast she should go."""
