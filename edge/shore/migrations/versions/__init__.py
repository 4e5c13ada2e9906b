"""One file for each change of the schema. A file that has been released is never edited."""
