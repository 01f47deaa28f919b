"""Labelling every case of a cohort, and the tables and report of the results."""
