"""The one editor of a viewer, and its controls."""
