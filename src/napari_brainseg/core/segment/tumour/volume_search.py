"""Finding the whole tumour in a volume."""

from dataclasses import dataclass

import numpy as np

from napari_brainseg.core.arrays import Image, Labels, Mask, Seed
from napari_brainseg.core.head import Head
from napari_brainseg.core.morphology import dilate
from napari_brainseg.core.preprocess.anatomy import anatomy_of
from napari_brainseg.core.progress import announce
from napari_brainseg.core.segment.tumour.evidence import weigh
from napari_brainseg.core.segment.tumour.finding import Finding
from napari_brainseg.core.segment.tumour.growth import grow, unexplained, with_centre
from napari_brainseg.core.segment.tumour.outline import draw_outline
from napari_brainseg.core.segment.tumour.scores import Scores, scores_of
from napari_brainseg.core.segment.tumour.signals import tumour_signal
from napari_brainseg.core.segment.tumour.survey import Survey, survey
from napari_brainseg.core.smoothing import gaussian

K = dict(ex=(14.0, 8.0), d0=1, sm=0.7, reseed=0, fine=1)
_TELLING = ("flair", "t2", "pd", "t1", "t1ce")


@dataclass(frozen=True, eq=False)
class Draft:
    survey: Survey
    scores: dict[str, Scores]
    signal: Image
    healthy: Mask
    region: Mask
    strength: float


def _draft(view: Survey) -> Draft:
    announce("Comparing the hemispheres")
    contrast = next(name for name in _TELLING if name in view.images)
    healthy = view.brain
    lead = scores_of(view, contrast, healthy, degree=K["d0"])
    signal = tumour_signal(view, contrast, lead.z, healthy)
    evidence = weigh(view, signal, contrast)
    seeds = regions = evidence.seeds()
    region = np.zeros_like(healthy)
    for margin in K["ex"] if seeds else ():
        announce("Growing the tumour")
        healthy = view.brain & ~dilate(np.logical_or.reduce(regions), margin, view.spacing)
        lead = scores_of(view, contrast, healthy)
        signal = unexplained(view, tumour_signal(view, contrast, lead.z, healthy), healthy)
        regions = [grow(view, signal, s, r, healthy) for s, r in zip(seeds, regions, strict=True)]
    for each in regions:
        region |= with_centre(view, each)
    scores = {n: lead if n == contrast else scores_of(view, n, healthy) for n in view.images}
    return Draft(view, scores, signal, healthy, region, float(evidence.strength.max()))


def find_in_volume(
    head: Head, *, mask: Mask | None, strokes: Labels | None, method: str, rng: Seed
) -> Finding:
    anatomy = anatomy_of(head, mask)
    draft = head.remember(("tumour", anatomy), lambda: _draft(survey(head, anatomy)))
    view = draft.survey
    tumour = np.zeros_like(anatomy.brain)
    window = view.window(draft.region, 12.0)
    chance = np.zeros_like(tumour[window], np.float32)
    if draft.region.any():
        spacing = view.fine_spacing
        images = [
            gaussian(scores.fine(head.images[name], view, window), K["sm"], spacing)
            for name, scores in draft.scores.items()
        ]
        brain = np.ascontiguousarray(anatomy.brain[window])
        rough = brain & (view.enlarged(draft.region, window) > 0.5)
        chance = draw_outline(images, rough, brain, spacing, method=method, rng=rng) if K["fine"] else rough
        tumour[window] = chance > 0.5

    def probability() -> Image:
        whole = np.zeros(tumour.shape, np.float32)
        whole[window] = chance
        return whole

    return Finding(tumour, anatomy.brain, probability, anatomy.notes, anatomy.doubts)
