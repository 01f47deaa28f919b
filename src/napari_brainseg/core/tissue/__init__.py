"""CSF, grey matter and white matter.

Thresholds were set by hand unless a comment gives their source.
"""
