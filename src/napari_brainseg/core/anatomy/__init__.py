"""The brain mask, the midline, the ventricles, and checks that an image shows a head.

Thresholds were set by hand unless a comment gives their source.
"""
