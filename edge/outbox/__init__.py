"""The records that a gateway owes to shore, on disk."""
