"""Correcting any labels by strokes."""
