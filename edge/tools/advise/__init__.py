"""`edge advise`: the best speed, from recorded voyages."""
