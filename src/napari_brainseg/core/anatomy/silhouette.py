"""For `slice_view`."""

from napari_brainseg.core.registration.silhouette import on_dark_background

__all__ = ["on_dark_background"]
