"""What we write for people and other programs: CSV, flat messages, metrics and wording."""
