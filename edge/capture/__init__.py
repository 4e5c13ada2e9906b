"""The event stream on disk: writing our own captures, and reading any recordings."""
