"""Fitting the network that outlines a tumour in a single slice."""
