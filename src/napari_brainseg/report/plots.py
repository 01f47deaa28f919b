"""The plots that scripts can draw on their own Matplotlib figures."""

from napari_brainseg.render.plots import sweep_curves

__all__ = ["sweep_curves"]
