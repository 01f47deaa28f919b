"""The pipelines.

Each is ``pipeline(head, *, mask=None, rng=0, **options) -> Segmentation``.
"""

from napari_brainseg.core.options import Table

PIPELINES = Table(
    "pipeline",
    "napari_brainseg.core",
    {
        "tumour": "detect.tumour:tumour",
        "tissue": "tissue.pipeline:tissue",
        "lesions": "detect.lesions:lesions",
        "amsom-texture": "papers.amsom_texture:amsom_texture",
        "cluster-contour": "papers.cluster_contour:cluster_contour",
        "hkmfsrt": "papers.hkmfsrt:hkmfsrt",
        "gradient-growing": "papers.gradient_growing:gradient_growing",
    },
)
