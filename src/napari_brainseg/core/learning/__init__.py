"""Normalised images, versioned features, and the networks that are fitted to them."""
