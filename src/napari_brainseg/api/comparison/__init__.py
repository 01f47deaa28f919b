"""The entries of a comparison, and running and scoring them on one scan."""
