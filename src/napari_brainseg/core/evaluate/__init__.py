"""Overlap, surface distance, cluster validity and texture."""
