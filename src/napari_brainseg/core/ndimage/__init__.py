"""Morphology, smoothing and resampling of (M, N[, P]) images, with lengths in mm.

`spacing` is the voxel size along each axis. Thresholds were set by hand unless a comment gives
their source.
"""
