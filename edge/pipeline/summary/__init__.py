"""The records that carry and describe the rows."""
