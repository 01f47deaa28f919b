"""Overlap, surface distance, cluster validity and texture.

Thresholds were set by hand unless a comment gives their source.
"""
