"""`edge train` and `edge predict`: tables in, models and reports out."""
