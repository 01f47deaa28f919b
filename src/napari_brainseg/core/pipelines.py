"""The pipelines.

Each is ``pipeline(head, *, mask=None, rng=0, **options) -> Segmentation``.
"""

from typing import Any

from napari_brainseg.core.options import Table


class _Pipelines(Table):
    def name_of(self, choice: Any) -> Any:
        """Either spelling of tumour will do."""
        return "tumour" if choice == "tumor" else choice


PIPELINES = _Pipelines(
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
