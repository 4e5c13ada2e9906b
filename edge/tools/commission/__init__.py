"""Tools for the engineer who installs a gateway: `edge probe` and `edge check`. They only ever read."""
