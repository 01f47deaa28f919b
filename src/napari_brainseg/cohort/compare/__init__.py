"""Comparing methods over a cohort, and the papers' experiments."""
