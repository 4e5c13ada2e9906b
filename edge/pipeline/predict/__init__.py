"""The burn that the models expect."""
