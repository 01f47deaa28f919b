"""From napari layers to arrays on a grid, and back. Nothing here needs Qt."""
