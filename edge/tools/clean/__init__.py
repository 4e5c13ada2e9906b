"""`edge clean`: trying a chain of filters on one column."""
