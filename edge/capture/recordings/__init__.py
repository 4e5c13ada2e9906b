"""Reading one recorded file, whichever logger wrote it."""
