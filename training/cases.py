"""The scans that models are fitted to, each with its anatomy and its fold."""

import re
from collections import Counter
from dataclasses import dataclass, replace
from itertools import combinations
from pathlib import Path

import numpy as np
from scipy import ndimage as ndi
from scipy.cluster.hierarchy import DisjointSet

import napari_brainseg as bs
from napari_brainseg.api.preparation import prepare
from napari_brainseg.core.anatomy.volume import anatomy_of
from napari_brainseg.core.arrays import Box, Image, Labels, Mask, Spacing
from napari_brainseg.core.head import CONTRASTS, Head
from napari_brainseg.core.ndimage.morphology import bounding_box
from napari_brainseg.core.phantom.disease import Tumour
from napari_brainseg.core.phantom.head import generate_head
from napari_brainseg.core.registration.transforms import voxel_size
from napari_brainseg.files.scans.labels import labels_on

FOLDS, GENERATED = 4, 12
CORE, OEDEMA, ENHANCING, PLAQUE, OTHER = 1, 2, 3, 4, 5
# The sets whose terms allow fitting, and what the values in each one's truth become.
SETS = {
    "glioma": {1: CORE, 2: OEDEMA, 3: ENHANCING, 4: ENHANCING},
    "africa": {1: CORE, 2: OEDEMA, 3: ENHANCING},
    "head": {1: OEDEMA},
    "normal": {},
    "ageing": {1: PLAQUE, 2: OTHER},
    "lesions": {1: PLAQUE},
    "change": {},
    "skull": {},
    "tissue": {},
    "structures": {},
    "slice": {1: ENHANCING, 255: ENHANCING},
}
UNLICENSED = ("zhu_",)
_SCALP_MM = 20
_SAME_TUMOUR = 0.75  # Dice in template space


@dataclass(frozen=True, eq=False)
class Case:
    """Aligned contrasts and their truth. A slice has no `to_template`."""

    images: dict[str, Image]
    truth: Labels
    brain: Mask
    to_template: Image | None
    spacing: Spacing
    stripped: bool

    @property
    def tumour(self) -> Mask:
        return (self.truth > 0) & (self.truth <= ENHANCING)

    def cropped(self, box: Box) -> "Case":
        shift = np.eye(4)
        shift[:3, 3] = [side.start for side in box]
        return replace(
            self,
            images={name: image[box].copy() for name, image in self.images.items()},
            truth=self.truth[box].copy(),
            brain=self.brain[box].copy(),
            to_template=self.to_template @ shift,
        )


@dataclass(frozen=True)
class Source:
    """The files of one case, which lie in the set's folder."""

    set: str
    name: str
    files: tuple[tuple[str, Path], ...]
    truth: Path | None

    @property
    def key(self) -> str:
        return "-".join([self.set, self.name.replace("/", "-"), *dict(self.files)])

    @property
    def patient(self) -> str:
        """Visits, contrasts and slices that are stored apart share this."""
        if self.set == "slice":
            return self.name.partition("_")[0]
        return re.sub(rf"(/.*|_({'|'.join(CONTRASTS)}))$", "", self.name)

    @property
    def may_be_fitted(self) -> bool:
        return self.set in SETS and not self.name.startswith(UNLICENSED)

    def read(self) -> tuple[Head, Labels]:
        """The images as a pipeline takes them, and the truth in our numbering."""
        scan = bs.read(**dict(self.files))
        head = prepare(scan).head
        truth = np.zeros(head.lead.shape, np.uint8)
        if self.truth is not None:
            stored = scan.grid.to_core(labels_on(self.truth, scan.grid))
            for value, meaning in SETS.get(self.set, {1: ENHANCING}).items():
                truth[stored == value] = meaning
        return head, truth


def generated(number: int) -> tuple[Head, Labels]:
    """A generated head, which is cleaner than any real one. No test uses these seeds."""
    rng = np.random.default_rng(1000 + number)
    centre = (rng.uniform(-40, 40), rng.uniform(-55, 30), rng.uniform(5, 40))
    tumour = Tumour(centre, rng.uniform(7, 19), rng.uniform(3, 11), enhancing=rng.random() < 0.8)
    made = generate_head(
        spacing=rng.uniform(1.2, 2.2),
        tumours=(tumour,) * (number % 3 > 0),
        lesions=int(rng.integers(40)) * (number % 3 < 2),
        scalp=number % 4 > 0,
        rng=rng,
    )
    return made.head, made.tumour + PLAQUE * made.lesions


def sources_in(data: Path, name: str) -> list[Source]:
    """A set's cases. Contrasts with no truth need not share a grid, and so each is a case."""
    found: dict[Path, dict[str, Path]] = {}
    for contrast in CONTRASTS:
        for path in (data / name).rglob(f"{contrast}.*"):
            found.setdefault(path.parent, {})[contrast] = path
    sources = []
    for folder, files in sorted(found.items()):
        truth, case = next(folder.glob("truth.*"), None), folder.relative_to(data / name).as_posix()
        groups = [tuple(files.items())] if truth else [(each,) for each in files.items()]
        sources += [Source(name, case, group, truth) for group in groups]
    return sources


def case_of(head: Head, truth: Labels) -> Case:
    """Find a head's anatomy as the pipelines do, and crop it to the brain and its coverings."""
    images = dict(head.images)
    if truth.ndim == 2:
        return Case(images, truth, np.ones(truth.shape, bool), None, head.spacing, False)
    anatomy = anatomy_of(head)
    spacing = voxel_size(anatomy.to_template)
    case = Case(images, truth, anatomy.brain, anatomy.to_template, spacing, anatomy.stripped)
    return case.cropped(bounding_box(case.brain, 4 if case.stripped else _SCALP_MM, spacing))


def tumour_in_template(case: Case) -> Mask:
    """The tumour on a coarse grid of the template, folded about the midline."""
    to_mm = np.diag([4.0, 4, 4, 1])
    to_mm[:3, 3] = (-80, -112, -72)
    matrix = np.linalg.solve(case.to_template, to_mm)
    tumour = ndi.affine_transform(case.tumour, matrix, output_shape=(41, 48, 40), order=0)
    return tumour | tumour[::-1]


def folds_of(sources: list[Source], tumours: dict[Source, Mask]) -> dict[Source, int]:
    """Deal each set's patients out to the folds.

    Public sets reuse patients under other names, so tumours of one shape and place go together.
    """
    patients = DisjointSet(source.patient for source in sources)
    for (first, one), (second, other) in combinations(tumours.items(), 2):
        if 2 * np.sum(one & other) > _SAME_TUMOUR * (one.sum() + other.sum()):
            patients.merge(first.patient, second.patient)
    folds: dict[str, int] = {}
    dealt: Counter[tuple[str, int]] = Counter()
    for source in sorted(sources, key=lambda each: -patients.subset_size(each.patient)):
        emptiest = min(range(FOLDS), key=lambda fold: dealt[source.set, fold])
        dealt[source.set, folds.setdefault(patients[source.patient], emptiest)] += 1
    return {source: folds[patients[source.patient]] for source in sources}
