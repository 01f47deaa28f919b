"""Fitting networks, and models taught from a user's own outlines."""
