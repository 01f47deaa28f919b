"""Disease and anatomy that the real cases have too little of, painted into them in place.

The rates and ranges were set by hand.
"""

from dataclasses import dataclass, replace

import numpy as np
from numpy.random import Generator
from scipy import ndimage as ndi

from napari_brainseg.core.arrays import Image, Labels, Mask
from napari_brainseg.core.ndimage.morphology import bounding_box, dilate, erode, touching
from napari_brainseg.core.ndimage.neighbourhoods import enclosure
from napari_brainseg.core.ndimage.resampling import resample_to
from napari_brainseg.core.ndimage.smoothing import gaussian, resample
from napari_brainseg.core.phantom.materials import random_field
from napari_brainseg.core.registration.template import template
from napari_brainseg.core.registration.transforms import rescaling
from training.cases import CORE, ENHANCING, OEDEMA, PLAQUE, Case
from training.scanning import level_of, log_uniform, noise_like

# As shares of healthy brain's intensity: CSF, and the change in a plaque per unit of FLAIR's.
_FLUID = {"flair": 0.2, "t2": 2.3, "t1ce": 0.35, "t1": 0.33, "pd": 1.1}
_PLAQUE = {"flair": 1.0, "t2": 1.2, "t1ce": -0.35, "t1": -0.45, "pd": 0.45}
_STEP_MM = 2.0


@dataclass(frozen=True, eq=False)
class Landmarks:
    """Maps of about 2 mm over a case's field of view. The last three are distances in mm."""

    spacing: tuple[float, ...]
    white: Image
    ventricles: Image
    depth: Image
    right: Image

    def field(self, wave_mm: float, rng: Generator) -> Image:
        return random_field(self.white.shape, self.spacing, wave_mm, rng)


def landmarks_of(case: Case) -> Landmarks:
    extent = np.multiply(case.truth.shape, case.spacing)
    shape = tuple(np.rint(extent / _STEP_MM).astype(int).tolist())
    spacing = tuple((extent / shape).tolist())
    to_template = case.to_template @ rescaling(case.truth.shape, shape)
    white, csf, deep = (template().warped(n, to_template, shape) for n in ("white", "csf", "depth"))
    ventricles = (csf > 0.5) & (deep > 24)
    name = next(name for name in ("t1", "flair", "t2", "t1ce", "pd") if name in case.images)
    if name != "pd":
        likeness = (resample(case.images[name], shape) / level_of(case, name) - 1) / (
            _FLUID[name] - 1
        )
        own = (likeness > 0.55) & dilate(ventricles, 10, spacing) & (deep > 20)
        ventricles = touching(own, ventricles) if (own & ventricles).sum() > 200 else ventricles
        white = white * np.clip(2 - 4 * likeness, 0, 1)
    brain = resample(case.brain, shape) > 0.5
    within, beyond, far = (
        ndi.distance_transform_edt(each, spacing).astype(np.float32)
        for each in (brain, ~brain, ~ventricles)
    )
    right = np.tensordot(to_template[0, :3], np.indices(shape), 1) + to_template[0, 3]
    return Landmarks(spacing, white * brain, far, within - beyond, right.astype(np.float32))


def _ramp(values: Image, width: float) -> Image:
    return np.clip(0.5 + values / np.float32(width), 0, 1)


def widen_ventricles(case: Case, marks: Landmarks, rng: Generator) -> Landmarks:
    """Atrophy or hydrocephalus."""
    reach = log_uniform(rng, 2.5, 17) * (1 + 0.25 * marks.field(45, rng))
    reach *= np.clip(np.abs(marks.right) / 4, 0, 1)
    distance = np.maximum(gaussian(marks.ventricles, 2, marks.spacing) - reach, 9 - marks.depth)
    fluid = resample(_ramp(-distance, 2.5), case.truth.shape) * ~case.tumour
    for name, image in case.images.items():
        level = level_of(case, name)
        inside = _FLUID[name] * rng.uniform(0.6, 1.3) + 0.04 * noise_like(image, rng)
        image += fluid * (level * inside - image)
    case.truth[fluid > 0.5] = 0
    return replace(marks, ventricles=distance.clip(0), white=marks.white * (distance > 0))


def add_plaques(case: Case, marks: Landmarks, load_ml: float, rng: Generator) -> None:
    """White-matter disease, from scattered spots to sheets around the ventricles."""
    broad = marks.field(28, rng)
    # The crop is about centred on the midline, so a flip makes the two sides alike.
    broad = (broad + rng.uniform(0.3, 1) * broad[::-1]) / 1.3
    risk = rng.uniform(0.5, 4.5) * np.exp(-marks.ventricles / rng.uniform(4, 16)) + 0.45 * broad
    risk += rng.uniform(0.3, 1) * marks.field(rng.uniform(5, 11), rng) * min(1, 4 / load_ml**0.5)
    white = np.maximum(marks.white, (marks.ventricles < 4) * (np.abs(marks.right) > 7) * 0.6)
    risk -= 6 * np.clip(0.75 - white, 0, 1) + 6 * (marks.ventricles == 0) + 6 * (marks.depth < 7)
    share = min(1000 * load_ml / np.prod(marks.spacing) / risk.size, 0.5)
    risk -= np.quantile(risk, 1 - share)
    plaque = _ramp(resample(risk, case.truth.shape), log_uniform(rng, 0.4, 1.5)) * ~case.tumour
    plaque = gaussian(plaque, 0.5, case.spacing)
    rise = rng.uniform(0.25, 0.85) * np.exp(0.15 * marks.field(12, rng))
    rise = plaque * resample(rise, case.truth.shape)
    for name, image in case.images.items():
        image += np.float32(level_of(case, name) * _PLAQUE[name] * rng.uniform(0.7, 1.3)) * rise
    case.truth[(plaque > 0.4) & case.brain] = PLAQUE


def add_vessels(case: Case, marks: Landmarks, rng: Generator) -> None:
    """What contrast agent shows in a healthy head: dura, sinuses, veins and choroid plexus."""
    shape = case.truth.shape
    depth, aside = resample(marks.depth, shape), np.abs(resample(marks.right, shape))
    patchy = resample(_ramp(marks.field(25, rng) + rng.uniform(-0.5, 1), 2), shape)
    dura = _ramp(rng.uniform(0.5, 1.5) - np.abs(depth + rng.uniform(-1, 2)), 1.5)
    falx = _ramp(0.7 - aside, 1.5) * (depth < 30)
    sinus = _ramp(rng.uniform(3, 6.5) - np.hypot(aside, depth - 1), 2)
    # Two surfaces meet in a line.
    one, other = (resample(marks.field(24, rng), shape) for _ in range(2))
    veins = _ramp(rng.uniform(0.05, 0.13) - np.hypot(one, other), 0.1)
    veins *= resample(np.clip(1 - 2 * marks.white, 0, 1), shape)
    plexus = resample((marks.ventricles == 0) * _ramp(marks.field(9, rng) - 0.9, 1), shape)
    agent = np.maximum.reduce([patchy * np.maximum(dura, falx), sinus, veins, plexus])
    image = case.images["t1ce"]
    bright = np.float32(level_of(case, "t1ce") * rng.uniform(1.5, 2.8))
    image += agent * ~case.tumour * np.maximum(bright - image, 0)


def _core_of(truth: Labels) -> Mask:
    return (truth == CORE) | (truth == ENHANCING)


def resect(case: Case, rng: Generator) -> None:
    """Turn a tumour's core into a cavity with a thin, uneven, enhancing rim."""
    if not _core_of(case.truth).any():
        return
    box = bounding_box(_core_of(case.truth), 3, case.spacing)
    truth = case.truth[box]
    solid = gaussian(_core_of(truth), 3, case.spacing)
    lumps = random_field(truth.shape, case.spacing, 14, rng)
    cavity = _ramp(solid + 0.1 * lumps - rng.uniform(0.62, 0.85), 0.15) * _core_of(truth)
    wall = gaussian(cavity, 1.5, case.spacing) * (1 - cavity)
    wall = _ramp(wall - 0.12, 0.2) * _ramp(lumps + 1.2, 1) * _core_of(truth)
    # Where the rim has gaps the cavity is open, and no part of the tumour.
    is_open = "t1ce" in case.images and rng.random() < 0.5
    gaps = _ramp(random_field(truth.shape, case.spacing, 30, rng) + rng.uniform(-0.5, 0.7), 0.7)
    if is_open:
        cavity, wall = np.maximum(cavity, gaps * _core_of(truth)), wall * (1 - gaps)
    for name, whole in case.images.items():
        image, level = whole[box], level_of(case, name)
        filling = _FLUID[name] + rng.uniform(0, 0.7) * (1 - _FLUID[name]) * (name != "t2")
        if name == "t1ce":
            image += wall * np.maximum(level * rng.uniform(1.3, 2.1) - image, 0)
        image += cavity * (level * (filling + 0.04 * noise_like(image, rng)) - image)
    truth[wall > 0.5], truth[cavity > 0.5] = ENHANCING, CORE
    if is_open:
        truth[(cavity > 0.5) & (enclosure(truth == ENHANCING) < 0.85)] = 0


def fade(case: Case, rng: Generator) -> None:
    """Make a tumour fainter or plainer."""
    box = bounding_box(case.tumour, 6, case.spacing)
    within = gaussian(case.tumour[box], 2, case.spacing) * case.brain[box]
    for name, image in case.images.items():
        change = np.float32(log_uniform(rng, 0.6, 1.35) - 1)
        image[box] += change * within * (image[box] - level_of(case, name))


def donor_of(case: Case) -> Case:
    """A case's largest tumour alone, in shares of the healthy level and in cubic voxels."""
    pieces, _ = ndi.label(case.tumour)
    largest = pieces == np.bincount(pieces[case.tumour]).argmax()
    part = replace(case, truth=case.truth * largest).cropped(bounding_box(largest, 6, case.spacing))
    shape = np.rint(np.multiply(part.truth.shape, case.spacing) / 1.3).astype(int).tolist()
    images = {n: resample(image, shape) / level_of(case, n) for n, image in part.images.items()}
    truth, brain = (resample_to(each, shape, labels=True) for each in (part.truth, part.brain))
    return Case(images, truth, brain, None, (1.3,) * 3, True)


def transplant(case: Case, marks: Landmarks, donor: Case, width_mm: float, rng: Generator) -> None:
    """Turn and resize a donor's tumour until it is about `width_mm` wide, and put it in the brain.

    A small one may come without its oedema, and may enhance throughout, as metastases do.
    """
    truth, images = donor.truth, {name: donor.images[name] for name in case.images}
    if width_mm < 22 and _core_of(truth).sum() > 500 and rng.random() < 0.35:
        truth = truth * dilate(_core_of(truth), rng.uniform(0, 6), donor.spacing)
    if (
        width_mm < 22
        and "t1ce" in images
        and (truth == ENHANCING).sum() > 500
        and rng.random() < 0.3
    ):
        bright = np.median(images["t1ce"][truth == ENHANCING])
        images["t1ce"] = np.where(truth == CORE, bright, images["t1ce"])
        truth = np.where(truth == CORE, ENHANCING, truth)
    order, flips = rng.permutation(3), np.flatnonzero(rng.integers(2, size=3))
    scale = width_mm / (np.count_nonzero(truth) * 6 / np.pi) ** (1 / 3)
    sizes = np.take(truth.shape, order) * scale * np.exp(rng.normal(0, 0.1, 3)) / case.spacing
    shape = np.maximum(np.rint(sizes), 2).astype(int)
    free = (marks.depth > 0.3 * width_mm + 2) & (marks.ventricles > 0.2 * width_mm)
    free &= marks.white > rng.uniform(0, 0.5)
    if not free.any():
        return
    site = np.array(np.unravel_index(rng.choice(np.flatnonzero(free)), free.shape))
    start = ((site + 0.5) * case.truth.shape / free.shape - shape / 2).astype(int)
    box = tuple(map(slice, start.clip(0), np.minimum(start + shape, case.truth.shape)))
    kept = tuple(slice(s.start - at, s.stop - at) for s, at in zip(box, start, strict=True))

    def moved(image: Image | Mask) -> Image:
        return resample(np.flip(image, tuple(flips)).transpose(order), shape.tolist())[kept]

    room = case.brain[box] & (case.truth[box] == 0)
    # The tumour's own faint margin comes with it, so that its edge stays a real one.
    cover = np.maximum(gaussian(dilate(truth > 0, 2, donor.spacing), 1.5, donor.spacing), truth > 0)
    cover *= erode(donor.brain, 1.3, donor.spacing) | (truth > 0)
    blur = rng.uniform(0.1, 0.7)
    share = gaussian(moved(cover), blur, case.spacing) * room
    for name, whole in case.images.items():
        image = whole[box]
        grain = (image - gaussian(image, 0.7, case.spacing)) * (scale < 0.9)
        graft = gaussian(moved(images[name] * cover), blur, case.spacing)
        graft *= room * level_of(case, name)
        image += graft + share * (0.7 * grain - image)
    regions = (
        moved(each) * room > 0.42 for each in (truth == ENHANCING, _core_of(truth), truth > 0)
    )
    case.truth[box] = np.maximum(
        case.truth[box], np.select(list(regions), [ENHANCING, CORE, OEDEMA])
    )
