"""One vessel's records over a period, from a folder or from shore, as totals and series."""
