"""Rigid registration of one contrast of a head to another, by mutual information.

Every matrix here is homogeneous, of size 3 for slices and 4 for volumes.
"""

from dataclasses import dataclass
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from nibabel.affines import apply_affine, from_matvec, voxel_sizes
from numpy.typing import NDArray
from scipy import ndimage as ndi
from scipy.special import entr

from napari_brainseg.core.arrays import Image
from napari_brainseg.core.ndimage.smoothing import resample
from napari_brainseg.core.progress import announce
from napari_brainseg.core.threads import usable_threads

Matrix: TypeAlias = NDArray[np.float64]

# Voxel size in mm and number of sample points, from coarse to fine.
_LEVELS = ((8.0, 3000), (4.0, 4000), (2.0, 16000))
_CHECK_LEVEL = _LEVELS[1]
_BINS = 24
_FOREGROUND = 0.1  # of the bright end
# Turns are measured by how far they move a point this far from the centre, as most cortex is.
_RADIUS_MM = 60.0
_LEAST_OVERLAP = 0.1
# A move that is smaller, or gains less, is within the method's own error.
_LEAST_MOVE_MM, _LEAST_GAIN = 0.8, 1.02
# A step of this length gains only if the head moved by more than half of it.
_CHECK_STEP_MM = 2.5
# Two contrasts of one head reach 0.2 to 0.3, and two different heads about 0.1.
_LEAST_SIMILARITY, _WEAK_SIMILARITY = 0.06, 0.14
_SMALLEST_HEAD_MM, _THINNEST_SLAB_MM = 80.0, 30.0


class Fit(NamedTuple):
    """How to move the fixed image's world onto the moving one's, and how well they then agree."""

    motion: Matrix
    shift_mm: float
    turn_degrees: float
    similarity: float

    @property
    def convincing(self) -> bool:
        return self.similarity >= _LEAST_SIMILARITY

    @property
    def weak(self) -> bool:
        return self.similarity < _WEAK_SIMILARITY


@dataclass(frozen=True, eq=False)
class _Coarse:
    """A shrunk image, scaled to 0 to 1."""

    image: Image
    affine: Matrix

    @property
    def foreground(self) -> NDArray[np.bool_]:
        return self.image > _FOREGROUND

    @property
    def centre(self) -> NDArray[np.float64]:
        return apply_affine(self.affine, ndi.center_of_mass(self.foreground))


class Placed:
    """An image with the matrix from its indices to the world in mm."""

    def __init__(self, image: NDArray[Any], affine: Matrix) -> None:
        self.image, self.affine = image, affine
        self._coarse: dict[float, _Coarse] = {}
        self._samples: dict[float, tuple[NDArray[Any], NDArray[Any]]] = {}

    def coarse(self, size: float) -> _Coarse:
        if size not in self._coarse:
            spacing = voxel_sizes(self.affine)
            # Skipping voxels before averaging makes the check on aligned scans nearly free.
            strides = np.maximum(size / 2 / spacing + 0.01, 1).astype(int)
            sparse = self.image[tuple(slice(None, None, step) for step in strides)]
            sparse = sparse.astype(np.float32)
            sparse[~np.isfinite(sparse)] = 0
            shape = np.ceil(sparse.shape * np.minimum(spacing * strides / size, 1)).astype(int)
            small, zoom = resample(sparse, shape), sparse.shape / shape
            low, high = np.percentile(small, (1, 99.5))
            scaled = np.clip((small - low) / (high - low or 1), 0, 1).astype(np.float32)
            step = from_matvec(np.diag(zoom * strides), (zoom - 1) / 2 * strides)
            self._coarse[size] = _Coarse(scaled, self.affine @ step)
        return self._coarse[size]

    def samples(self, size: float, count: int) -> tuple[NDArray[Any], NDArray[Any]]:
        """World points in and just around the head, and the image's bin at each."""
        if size not in self._samples:
            coarse, rng = self.coarse(size), np.random.default_rng(0)
            near = np.argwhere(ndi.maximum_filter(coarse.foreground, 3))
            # Points between voxels keep interpolation from favouring the unmoved position.
            indices = rng.choice(near, count) + rng.uniform(-0.5, 0.5, (count, near.shape[1]))
            values = ndi.map_coordinates(coarse.image, indices.T, order=1, mode="nearest")
            bins = np.round(values * (_BINS - 1)).astype(np.intp)
            self._samples[size] = apply_affine(coarse.affine, indices), bins
        return self._samples[size]

    @property
    def could_be_head(self) -> bool:
        """Whether the foreground is large enough to register. A thin slab tilts at random."""
        coarse = self.coarse(_CHECK_LEVEL[0])
        boxes = ndi.find_objects(coarse.foreground.view(np.uint8))
        if not boxes:
            return False
        sides = np.sort([side.stop - side.start for side in boxes[0]] * voxel_sizes(coarse.affine))
        return bool(sides[-2] >= _SMALLEST_HEAD_MM and sides[0] >= _THINNEST_SLAB_MM)


class _Similarity:
    """Mutual information over the mean entropy, from 0 to 1, as a function of a rigid motion."""

    def __init__(self, fixed: Placed, moving: Placed, level: tuple[float, int]) -> None:
        self.points, self.bins = fixed.samples(*level)
        self.moving = moving.coarse(level[0])
        self.to_index = np.linalg.inv(self.moving.affine)
        self.centre = self.points.mean(axis=0)
        self.freedom = 3 if len(self.centre) == 2 else 6

    def motion(self, parameters: NDArray[Any]) -> Matrix:
        """Shifts in mm, then turns about the head's centre."""
        ndim = len(self.centre)
        skew = np.zeros((ndim, ndim))
        skew[np.triu_indices(ndim, 1)] = parameters[ndim:] / _RADIUS_MM
        # Rodrigues' formula for the exponential, which saves importing scipy.linalg.
        half_turns, skew = np.linalg.norm(skew) / np.pi, skew - skew.T
        turn = np.eye(ndim) + np.sinc(half_turns) * skew
        turn += np.sinc(half_turns / 2) ** 2 / 2 * skew @ skew
        return from_matvec(turn, self.centre - turn @ self.centre + parameters[:ndim])

    def __call__(self, motion: Matrix) -> float:
        indices = apply_affine(self.to_index @ motion, self.points).T
        ends = np.array(self.moving.image.shape)[:, None] - 1
        # Points fade out at the edge of the field of view, so that the function has no steps.
        weights = np.clip(np.minimum(indices, ends - indices) + 1, 0, 1).prod(axis=0)
        if weights.mean() < _LEAST_OVERLAP:
            return 0.0
        values = ndi.map_coordinates(self.moving.image, indices, order=1, mode="nearest")
        share, lower = np.modf(values * (_BINS - 1))
        cells, size = self.bins * (_BINS + 1) + lower.astype(np.intp), _BINS * (_BINS + 1)
        joint = np.bincount(cells, weights * (1 - share), size)
        joint += np.bincount(cells + 1, weights * share, size)
        joint = joint.reshape(_BINS, -1) / joint.sum()
        apart = entr(joint.sum(axis=0)).sum() + entr(joint.sum(axis=1)).sum()
        return float(2 * (1 - entr(joint).sum() / apart)) if apart else 0.0

    def probes(self, start: Matrix, at: NDArray[Any], step: float) -> NDArray[Any]:
        """The similarity one step forwards and one back along each parameter."""
        steps = np.eye(self.freedom) * step
        return np.array(
            [[self(start @ self.motion(at + d)) for d in side] for side in (steps, -steps)]
        )

    def best_near(self, start: Matrix, step: float) -> Matrix:
        from scipy.optimize import minimize

        def loss(at: NDArray[Any]) -> tuple[float, NDArray[Any]]:
            announce("Aligning the contrasts")
            ahead, behind = self.probes(start, at * step, step / 2)
            return -float(np.mean(ahead + behind) / 2), behind - ahead

        options = {"maxfun": 30, "ftol": 1e-5, "gtol": 1e-4}
        found = minimize(loss, np.zeros(self.freedom), jac=True, method="L-BFGS-B", options=options)
        return start @ self.motion(found.x * step)


def seems_aligned(fixed: Placed, moving: Placed) -> bool:
    """Whether the images agree where they lie, and no small move helps. This takes milliseconds."""
    similarity, still = _Similarity(fixed, moving, _CHECK_LEVEL), np.eye(len(fixed.affine))
    moved = similarity.probes(still, np.zeros(similarity.freedom), _CHECK_STEP_MM)
    return similarity(still) >= max(moved.max(), _LEAST_SIMILARITY)


def register(fixed: Placed, moving: Placed) -> Fit:
    """The best rigid motion. It is exactly none if moving gains too little."""
    still, (size, _) = np.eye(len(fixed.affine)), _LEVELS[0]
    # Headers from two sessions can be far apart, so the heads' centres give a second start.
    centred = from_matvec(still[:-1, :-1], moving.coarse(size).centre - fixed.coarse(size).centre)
    motions = [still, centred]
    for level in _LEVELS:
        similarity = _Similarity(fixed, moving, level)
        motions = [max((similarity.best_near(at, level[0] / 2) for at in motions), key=similarity)]
    (motion,) = motions
    moves = np.linalg.norm(apply_affine(motion, similarity.points) - similarity.points, axis=1)
    before, after = similarity(still), similarity(motion)
    if moves.mean() < _LEAST_MOVE_MM or after < before * _LEAST_GAIN:
        return Fit(still, 0.0, 0.0, before)
    shift = np.linalg.norm(apply_affine(motion, similarity.centre) - similarity.centre)
    cosine = (np.trace(motion) - len(motion) + 2) / 2
    return Fit(motion, float(shift), float(np.degrees(np.arccos(min(cosine, 1)))), after)


def resample_onto(fixed: Placed, moving: Placed, motion: Matrix) -> Image:
    """The moving image on the fixed one's voxels, linearly interpolated, and 0 beyond its edge."""
    import SimpleITK as sitk

    matrix = np.linalg.solve(moving.affine, motion @ fixed.affine)
    transform = sitk.AffineTransform(matrix[:-1, :-1].ravel().tolist(), matrix[:-1, -1].tolist())
    image = sitk.GetImageFromArray(np.ascontiguousarray(moving.image.T, dtype=np.float32))
    resampler = sitk.ResampleImageFilter()
    resampler.SetSize(fixed.image.shape)
    resampler.SetTransform(transform)
    resampler.SetNumberOfThreads(usable_threads())  # ITK would count all the machine's cores.
    return sitk.GetArrayFromImage(resampler.Execute(image)).T


def coverage(fixed: Placed, moving: Placed, motion: Matrix) -> float:
    """The share of the fixed image's foreground that lies within the moving one's field of view."""
    coarse = fixed.coarse(_CHECK_LEVEL[0])
    inside = coarse.foreground if coarse.foreground.any() else ~coarse.foreground
    matrix = np.linalg.solve(moving.affine, motion @ coarse.affine)
    indices = apply_affine(matrix, np.argwhere(inside)) + 0.5
    return float(((indices >= 0) & (indices <= moving.image.shape)).all(axis=1).mean())
