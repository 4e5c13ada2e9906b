"""Each engine's one timeline ashore. Read `engines`, `counters`, `pieces` and `derive`, then `stored` for the SQL."""
