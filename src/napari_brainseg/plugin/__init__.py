"""The napari plugin. Only `widgets` and `launch` need Qt."""
