"""Comparing one patient's visits, and outlining them together.

Points are (3, n) voxel indices. Thresholds were set by hand unless a comment gives their source.
"""
