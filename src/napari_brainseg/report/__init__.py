"""Plots for scripts."""
