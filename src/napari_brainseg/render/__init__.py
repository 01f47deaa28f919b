"""Planes, overlays, plots and pages."""
