"""The arithmetic of speed advice: what the vessel has burnt at each speed, and what follows from it."""
