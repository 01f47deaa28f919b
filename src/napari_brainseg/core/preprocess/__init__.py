"""Filters, bias correction, alignment and skull removal."""
