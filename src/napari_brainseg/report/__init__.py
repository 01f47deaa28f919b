"""Colours, pictures, plots and pages."""
