"""Correcting any labels by strokes.

Thresholds were set by hand unless a comment gives their source.
"""
