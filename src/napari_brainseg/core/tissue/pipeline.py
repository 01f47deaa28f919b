"""The tissue pipeline."""

from collections.abc import Callable
from functools import partial
from typing import Annotated, Any

import numpy as np
from numpy.typing import NDArray

from napari_brainseg.core.anatomy.brain import brain_of, remarks_on_brain
from napari_brainseg.core.anatomy.coverage import is_whole
from napari_brainseg.core.arrays import Mask, Seed
from napari_brainseg.core.cluster import METHODS
from napari_brainseg.core.cluster.fitting import fit, needs_known
from napari_brainseg.core.cluster.model import ClusterModel
from napari_brainseg.core.detect.captions import BRAIN
from napari_brainseg.core.head import Head, Segmentation
from napari_brainseg.core.ndimage.morphology import erode
from napari_brainseg.core.options import Option
from napari_brainseg.core.threads import in_parallel
from napari_brainseg.core.tissue.classes import CSF, ORDER, WHITE, TissueClasses
from napari_brainseg.core.tissue.compartments import Compartments, cavity_of, optional_anatomy
from napari_brainseg.core.tissue.disease import Disease, disease_of
from napari_brainseg.core.tissue.intensities import intensities_of

NAMES = {1: "CSF", 2: "grey matter", 3: "white matter"}
_RIM_MM = 2.0
_EXAMPLES = 2000  # of each tissue

# By the first word of a stage's name.
_CAPTIONS = {
    "brain": BRAIN,
    "corrected": "The scanner's shading was estimated from the tissues, and divided out.",
    "lesions": "Any tumour or lesions were set aside, so that they would not pass for a tissue.",
    "ventricles": "The lateral ventricles were picked out of the fluid, with the atlas as a guide.",
    "parenchyma": "Grey and white matter were joined.",
    "lobes": "The brain was deformed to the template, whose atlas divided it into lobes.",
    "intracranial": "The brain and the fluid around it were followed out to the skull.",
    "hemispheres": "The cerebrum was divided at the midline into its left and right halves.",
}


def tissue(
    head: Head,
    *,
    mask: Mask | None = None,
    rng: Seed = 0,
    method: Annotated[str, Option("The clustering method.", choices=METHODS)] = "fcm",
    exclude_lesions: Annotated[
        bool, Option("Look for tumours and lesions, and leave them out of the tissues.")
    ] = True,
) -> Segmentation:
    """CSF, grey matter and white matter, from T1, or from T2 and PD.

    The noise is smoothed in proportion to its level. The bias field and the tissues' intensities
    are fitted in turn. The engine then clusters voxels that hold one tissue only, since mixed
    voxels would bias the centres towards each other, and its rule labels the whole brain. In a
    whole head, CSF reaches the skull's inner table.

    Parameters
    ----------
    head : Head
        A slice or volume, with or without its skull.
    mask : ndarray of bool, optional
        Only these voxels are labelled. By default the brain is found.
    rng : int or Generator
    method : str
        Any of the clustering methods.
    exclude_lesions : bool
        Whether tumours and lesions are found, and left at 0.

    Returns
    -------
    Segmentation
        Its probabilities are the tissues' partial volumes. Its stages hold each bias-corrected
        contrast, and the `Compartments`.
    """
    disease = partial(disease_of, head, mask) if exclude_lesions else None
    return tissue_around(disease, head, mask, method, rng)


def tissue_around(
    disease: Callable[[], Disease] | None, head: Head, mask: Mask | None, method: str, rng: Seed
) -> Segmentation:
    """As `tissue`, leaving out what `disease` finds."""
    brain = brain_of(head, mask)
    notes, doubts = remarks_on_brain(head, mask)
    anatomy, lesions = optional_anatomy(head), np.zeros(brain.shape, bool)
    if disease and (anatomy or brain.ndim == 2):
        # Most brains have none, and then the fit that ran meanwhile is the one that is needed.
        jobs: list[Callable[[], Any]] = [disease, lambda: intensities_of(head, brain)]
        (lesions, unsure), _ = in_parallel(lambda job: job(), jobs)
        doubts += unsure
    found = intensities_of(head, brain & ~lesions)
    contrasts, classes = found.contrasts, found.classes
    if contrasts in (["flair"], ["pd"]):
        doubts += (f"{contrasts[0].upper()} alone hardly tells the tissues apart. Add a T1.",)
    if lesions.any():
        notes += ("Tumour or lesions were found, and left out of the three tissues.",)
    if anatomy and not is_whole(head):
        notes += ("Part of the brain is out of view, so its totals are not given.",)

    model = _cluster(classes, method, rng)
    # Beyond the outer centres a broad class could otherwise be given the brightest voxels.
    ends = np.sort(model.centres, axis=0)[[0, -1]].astype(np.float32)
    points = np.clip(found.points, *ends)
    tissues = np.array(ORDER[contrasts[0]], np.uint8)
    if tissues[0] == WHITE:
        # Where white matter is the darkest tissue, vessels and bone would pass for it.
        void = found.points[:, 0] < ends[0, 0] / 2
        rim = np.flatnonzero(~erode(brain, _RIM_MM, head.spacing)[found.box][found.inside] | void)
        points[rim[model.predict(points[rim]) == 0]] = model.centres[-1]
    labels = np.zeros(brain.shape, np.uint8)
    if mask is None and (cavity := cavity_of(head, found)) is not None:
        labels[cavity.fluid & ~lesions] = CSF + 1
    labels[found.box][found.inside] = (tissues + 1).take(model.predict(points))

    parts = Compartments(head, labels, lesions)
    stages: dict[str, Callable[[], NDArray[Any]]] = {
        f"corrected {name}": partial(found.corrected, head, channel)
        for channel, name in enumerate(contrasts)
    }
    stages = {"brain": lambda: brain.astype(np.uint8), **stages, **parts.stages()}
    centres = (model.centres * classes.scales + classes.zeros)[np.argsort(tissues)]
    return Segmentation(
        labels,
        "tissue",
        NAMES,
        probabilities=parts.fractions,
        stages=stages,
        captions={name: _CAPTIONS[name.split()[0]] for name in stages},
        notes=notes,
        doubts=doubts,
        details={"contrasts": contrasts, "centres": centres},
    )


def _cluster(classes: TissueClasses, method: str, rng: Seed) -> ClusterModel:
    """Fit the engine to equal numbers of each tissue, so that scarce CSF keeps its cluster."""
    groups = [each[np.linspace(0, len(each) - 1, _EXAMPLES).astype(int)] for each in classes.pure]
    start = np.stack([np.median(group, axis=0) for group in groups])
    # A mixed voxel changes its label midway between two tissues. An engine that models spreads
    # puts its boundary there only if they are equal.
    spreads = np.stack([group.std(axis=0) for group in groups]) + 1e-6
    groups = [
        centre + (group - centre) * (np.median(spreads, axis=0) / spread)
        for group, centre, spread in zip(groups, start, spreads, strict=True)
    ]
    known = np.repeat(list(NAMES), _EXAMPLES) if needs_known(method) else None
    return fit(
        np.concatenate(groups), method, len(NAMES), known=known, start=start, scale=False, rng=rng
    )
