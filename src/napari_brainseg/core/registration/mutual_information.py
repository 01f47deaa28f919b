"""Rigid registration of one contrast of a head to another, in slices or volumes."""

from typing import Any, NamedTuple

import numpy as np
from nibabel.affines import apply_affine, from_matvec, voxel_sizes
from numpy.typing import NDArray
from scipy import ndimage as ndi
from scipy.special import entr

from napari_brainseg.core.progress import announce
from napari_brainseg.core.registration.pyramid import SpatialImage
from napari_brainseg.core.registration.sampling import in_bounds, sample_linear
from napari_brainseg.core.registration.transforms import Matrix, rigid_transform

_SAMPLES = {8.0: 3000, 4.0: 4000, 2.0: 16000}  # by each level's voxel size in mm
_CHECK_MM = 4.0  # the level of the quick checks
_BINS = 24
_FOREGROUND = 0.1  # of the intensity range
_LEAST_OVERLAP = 0.1  # of the sample points
# A move that is smaller, or gains less, is within the method's own error.
_LEAST_MOVE_MM, _LEAST_GAIN = 0.8, 1.02
# A step of this length gains only if the head moved by more than half of it.
_CHECK_STEP_MM = 2.5
# Two contrasts of one head reach 0.2 to 0.3, and two different heads about 0.1.
LEAST_SIMILARITY, WEAK_SIMILARITY = 0.06, 0.14
_SMALLEST_HEAD_MM, _THINNEST_SLAB_MM = 80.0, 30.0


class RigidFit(NamedTuple):
    """The `motion` from the fixed image's world to the moving one's, and their similarity."""

    motion: Matrix
    shift_mm: float
    turn_degrees: float
    similarity: float


class Pyramid:
    """An (M, N[, P]) image with its affine to mm. Each level is computed when it is first used."""

    def __init__(self, image: NDArray[Any], affine: Matrix) -> None:
        self.image, self.affine = image, affine
        self._levels: dict[float, SpatialImage] = {}
        self._samples: dict[float, tuple[NDArray[Any], NDArray[Any]]] = {}

    def level(self, size: float) -> SpatialImage:
        """The image in voxels of `size` mm, scaled to 0 to 1."""
        if size not in self._levels:
            # Skipping voxels before averaging makes the check on aligned scans nearly free.
            strides = np.maximum(size / 2 / voxel_sizes(self.affine) + 0.01, 1).astype(int)
            sparse = self.image[tuple(slice(None, None, step) for step in strides)]
            sparse = sparse.astype(np.float32)
            sparse[~np.isfinite(sparse)] = 0
            small, affine = SpatialImage(sparse, self.affine * [*strides, 1]).downsampled(size)
            low, high = np.percentile(small, (1, 99.5))
            scaled = np.clip((small - low) / (high - low or 1), 0, 1).astype(np.float32)
            self._levels[size] = SpatialImage(scaled, affine)
        return self._levels[size]

    def samples(self, size: float) -> tuple[NDArray[Any], NDArray[Any]]:
        """(n, ndim) world points in and just around the head, and the intensity bin of each."""
        if size not in self._samples:
            (image, affine), rng = self.level(size), np.random.default_rng(0)
            near = np.argwhere(ndi.maximum_filter(image > _FOREGROUND, 3))
            indices = rng.choice(near, _SAMPLES[size])
            # Points between voxels keep interpolation from favouring the unmoved position.
            indices = indices + rng.uniform(-0.5, 0.5, indices.shape)
            bins = np.round(sample_linear(image, indices.T) * (_BINS - 1)).astype(np.intp)
            self._samples[size] = apply_affine(affine, indices), bins
        return self._samples[size]

    @property
    def centre(self) -> NDArray[np.float64]:
        """The centre of the foreground, in mm."""
        image, affine = self.level(max(_SAMPLES))
        return apply_affine(affine, ndi.center_of_mass(image > _FOREGROUND))

    @property
    def could_be_head(self) -> bool:
        """Whether the foreground is large enough to register. A thin slab tilts at random."""
        image, affine = self.level(_CHECK_MM)
        boxes = ndi.find_objects((image > _FOREGROUND).view(np.uint8))
        if not boxes:
            return False
        sides = np.sort([side.stop - side.start for side in boxes[0]] * voxel_sizes(affine))
        return bool(sides[-2] >= _SMALLEST_HEAD_MM and sides[0] >= _THINNEST_SLAB_MM)


class _Similarity:
    """Mutual information over the mean entropy, from 0 to 1, as a function of a rigid motion."""

    def __init__(self, fixed: Pyramid, moving: Pyramid, size: float) -> None:
        self.points, self.bins = fixed.samples(size)
        self.moving, affine = moving.level(size)
        self.to_index = np.linalg.inv(affine)
        self.centre = self.points.mean(axis=0)
        self.origin = np.zeros(3 if len(self.centre) == 2 else 6)

    def motion(self, parameters: NDArray[Any]) -> Matrix:
        """The `rigid_transform` about the head's centre."""
        matrix = rigid_transform(parameters)
        matrix[:-1, -1] += self.centre - matrix[:-1, :-1] @ self.centre
        return matrix

    def __call__(self, motion: Matrix) -> float:
        indices = apply_affine(self.to_index @ motion, self.points).T
        ends = np.array(self.moving.shape)[:, None] - 1
        # Points fade out at the edge of the field of view, so that the function has no steps.
        weights = np.clip(np.minimum(indices, ends - indices) + 1, 0, 1).prod(axis=0)
        if weights.mean() < _LEAST_OVERLAP:
            return 0.0
        share, lower = np.modf(sample_linear(self.moving, indices) * (_BINS - 1))
        cells, size = self.bins * (_BINS + 1) + lower.astype(np.intp), _BINS * (_BINS + 1)
        joint = np.bincount(cells, weights * (1 - share), size)
        joint += np.bincount(cells + 1, weights * share, size)
        joint = joint.reshape(_BINS, -1) / joint.sum()
        marginal = entr(joint.sum(axis=0)).sum() + entr(joint.sum(axis=1)).sum()
        return float(2 * (1 - entr(joint).sum() / marginal)) if marginal else 0.0

    def around(self, start: Matrix, at: NDArray[Any], step: float) -> NDArray[Any]:
        """The similarity one step forwards and one back along each parameter."""
        steps = np.eye(len(at)) * step
        return np.array(
            [[self(start @ self.motion(at + d)) for d in side] for side in (steps, -steps)]
        )

    def maximise(self, start: Matrix, step: float) -> Matrix:
        from scipy.optimize import minimize

        def loss(at: NDArray[Any]) -> tuple[float, NDArray[Any]]:
            announce("Aligning the contrasts")
            ahead, behind = self.around(start, at * step, step / 2)
            return -float(np.mean(ahead + behind) / 2), behind - ahead

        options = {"maxfun": 30, "ftol": 1e-5, "gtol": 1e-4}
        found = minimize(loss, self.origin, jac=True, method="L-BFGS-B", options=options)
        return start @ self.motion(found.x * step)


def seems_aligned(fixed: Pyramid, moving: Pyramid) -> bool:
    """Whether the images agree where they lie, and no small move helps. This takes milliseconds."""
    similarity, identity = _Similarity(fixed, moving, _CHECK_MM), np.eye(len(fixed.affine))
    moved = similarity.around(identity, similarity.origin, _CHECK_STEP_MM)
    return similarity(identity) >= max(moved.max(), LEAST_SIMILARITY)


def register_rigid(fixed: Pyramid, moving: Pyramid) -> RigidFit:
    """The best rigid motion. It is exactly the identity if moving gains too little."""
    identity = np.eye(len(fixed.affine))
    # Headers from two sessions can be far apart, so the heads' centres give a second start.
    motions = [identity, from_matvec(identity[:-1, :-1], moving.centre - fixed.centre)]
    for size in _SAMPLES:
        similarity = _Similarity(fixed, moving, size)
        motions = [max((similarity.maximise(at, size / 2) for at in motions), key=similarity)]
    (motion,) = motions
    moves = np.linalg.norm(apply_affine(motion, similarity.points) - similarity.points, axis=1)
    before, after = similarity(identity), similarity(motion)
    if moves.mean() < _LEAST_MOVE_MM or after < before * _LEAST_GAIN:
        return RigidFit(identity, 0.0, 0.0, before)
    shift = np.linalg.norm(apply_affine(motion, similarity.centre) - similarity.centre)
    cosine = (np.trace(motion) - len(motion) + 2) / 2
    return RigidFit(motion, float(shift), float(np.degrees(np.arccos(min(cosine, 1)))), after)


def coverage(fixed: Pyramid, moving: Pyramid, motion: Matrix) -> float:
    """The share of the fixed image's foreground that lies within the moving one's field of view."""
    image, affine = fixed.level(_CHECK_MM)
    inside = image > _FOREGROUND
    matrix = np.linalg.solve(moving.affine, motion @ affine)
    points = apply_affine(matrix, np.argwhere(inside | ~inside.any())).T
    return float(in_bounds(points, moving.image.shape).mean())
