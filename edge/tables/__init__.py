"""Reading users' tables, as they save them."""
