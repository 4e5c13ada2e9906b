"""Sending the outbox to shore over one or more links."""
