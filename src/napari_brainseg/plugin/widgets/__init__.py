"""The dock widgets and their parts."""
