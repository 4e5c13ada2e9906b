"""The data that the packages share: events, channels, records, totals and the status."""
