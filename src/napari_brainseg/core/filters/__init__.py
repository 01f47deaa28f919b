"""The filters.

Each is ``filter(image, *, spacing, mask=None, **options)`` and gives a new float32 image. Sizes
are in mm and edges are reflected. With a mask, nothing outside it is used or changed.
Images are (M, N[, P]). Thresholds were set by hand unless a comment gives their source.
"""

from napari_brainseg.core.options import Table

FILTERS = Table(
    "filter",
    __name__,
    {
        "mean": "local:mean",
        "median": "local:median",
        "gaussian": "local:gaussian_filter",
        "nl-means": "noise:nl_means",
        "snn": "local:snn",
        "perona-malik": "edges:perona_malik",
        "toboggan": "edges:toboggan",
    },
)
