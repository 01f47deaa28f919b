"""Generated heads with known truth: a demonstration and a fixture, never evidence of accuracy.

Sizes, shapes and intensities were set by hand.
"""
