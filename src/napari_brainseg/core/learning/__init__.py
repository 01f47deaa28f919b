"""Normalised images, versioned features, and the networks that are fitted to them.

Thresholds were set by hand unless a comment gives their source.
"""
