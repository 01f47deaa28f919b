"""The clustering methods.

Each is ``method(problem, **options) -> Clusters`` and sees only a scaled summary of the voxels.
`fitting.fit` runs one on points, and `images.cluster_image` on images.
"""

from napari_brainseg.core.cluster.registry import Methods

METHODS = Methods(
    "method",
    __name__,
    {
        "kmeans": "kmeans:kmeans",
        "adaptive-kmeans": "kmeans:adaptive_kmeans",
        "online-kmeans": "kmeans:online_kmeans",
        "hierarchical-kmeans": "kmeans:hierarchical_kmeans",
        "fcm": "fuzzy:fcm",
        "fkm": "fuzzy:fkm",
        "em": "mixture:em",
        "som": "som:som",
        "amsom": "som:amsom",
        "som-fkm": "som:som_fkm",
        "amsom-fkm": "som:amsom_fkm",
        "semi-mrimoo": "multiobjective:semi_mrimoo",
        "mcmoclust": "multiobjective:mcmoclust",
        "fuzzy-vgaps": "genetic:fuzzy_vgaps",
    },
)
