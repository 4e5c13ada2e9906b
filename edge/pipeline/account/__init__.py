"""The fuel account. To audit it, read `witnesses`, `checks` and `verdict`, in that order."""
