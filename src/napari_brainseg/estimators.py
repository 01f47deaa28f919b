"""The clustering methods as scikit-learn estimators, for tables of samples.

Each runs the code behind `bs.cluster`, so it scales every feature to about 0 to 1, fits a summary
of a large table, and numbers its clusters by their centres in the first feature.
"""

import inspect
import warnings
from dataclasses import KW_ONLY, dataclass, replace
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import BaseEstimator, ClusterMixin
from sklearn.utils import check_random_state
from sklearn.utils.validation import check_is_fitted, validate_data

from napari_brainseg.core.cluster import METHODS, fitting
from napari_brainseg.core.cluster.adapters import Adapter
from napari_brainseg.core.cluster.model import ClusterModel
from napari_brainseg.core.cluster.problem import Clusters, Problem, Traits, traits_of
from napari_brainseg.core.cluster.registry import Supplied
from napari_brainseg.core.cluster.summary import Scaling
from napari_brainseg.core.errors import InputError
from napari_brainseg.core.threads import one_blas_thread

__all__ = [
    "AMSOM",
    "AMSOMFKM",
    "EM",
    "FCM",
    "FKM",
    "SOM",
    "SOMFKM",
    "AdaptiveKMeans",
    "FuzzyVGAPS",
    "HierarchicalKMeans",
    "KMeans",
    "MCMOClust",
    "OnlineKMeans",
    "SemiMriMOO",
]

_SECTIONS = """

Parameters
----------
n_clusters : int or "auto", optional
    As in `bs.cluster`.
random_state : int or RandomState, optional
    An integer is the `rng` of `bs.cluster`.
{options}
Attributes
----------
labels_ : (n_samples,) ndarray of int
cluster_centers_ : (n_clusters_, n_features) ndarray
n_clusters_ : int
details_ : dict
    The method's diagnostics, such as its prototypes or its Pareto archive.
notes_ : tuple of str
    What was assumed or went amiss, such as clusters that fell together.

Examples
--------
>>> X = [[0], [1], [2], [10], [11], [12]]
>>> {name}(2, random_state=0).fit(X{known}).labels_.tolist()
[0, 0, 0, 1, 1, 1]
"""


def _estimator(cls: type[Any]) -> Any:
    """Give a class its method's options, in its `__init__` and its docstring."""
    options = ""
    for name, option in METHODS.options(cls.method).items():
        cls.__annotations__[name] = option.kind
        setattr(cls, name, option.default)
        options += f"{name} : {option.kind.__name__}, default={option.default}\n"
        options += f"    {option.help} It must be {option.allowed}.\n"
    known = ", known=[0, 0, -1, -1, 1, 1]" * traits_of(METHODS[cls.method]).needs_known
    cls.__doc__ = inspect.cleandoc(cls.__doc__ or "") + _SECTIONS.format(
        name=cls.__name__, options=options, known=known
    )
    return dataclass(cls, repr=False, eq=False, kw_only=True)


@dataclass(repr=False, eq=False)
class _Clusterer(ClusterMixin, BaseEstimator):
    """What all the estimators share."""

    method: ClassVar[str]

    n_clusters: fitting.Count = None
    _: KW_ONLY
    random_state: int | np.random.RandomState | None = None

    @one_blas_thread()
    def fit(self, X: ArrayLike, y: Any = None, *, known: ArrayLike | None = None) -> Self:
        """Cluster the rows of `X`.

        Parameters
        ----------
        X : (n_samples, n_features) array_like
        y : ignored
        known : (n_samples,) array_like of int, optional
            Each sample's class, or -1 if it is unknown. These act as strokes do.
        """
        options = self._options()
        points = validate_data(self, X, dtype=np.float64)
        if isinstance(self.n_clusters, int | np.integer) and self.n_clusters == 1:
            scaling = Scaling.of(points)
            self._model = ClusterModel(
                Clusters(scaling.apply(points).mean(0, keepdims=True)), scaling
            )
        else:
            self._model = self._fitted(points, _marks(known, len(points)), options)
        self.cluster_centers_, self.details_ = self._model.centres, self._model.details
        self.n_clusters_, self.notes_ = len(self.cluster_centers_), self._model.notes
        self.labels_ = self._model.predict(points).astype(np.int64)
        return self

    def predict(self, X: ArrayLike) -> NDArray[np.int64]:
        """The cluster of each row of `X`."""
        points = self._points(X)
        return self._model.predict(points).astype(np.int64)

    @property
    def traits(self) -> Traits:
        """What the method declares of itself."""
        return traits_of(METHODS[self.method])

    def solve_problem(self, problem: Problem) -> Clusters:
        """Act as the method itself, which is how the estimator serves as a ``method=``."""
        if self.random_state is not None:
            problem = replace(problem, rng=np.random.default_rng(self._seed()))
        return METHODS[self.method](problem, **self._options())

    def _fitted(self, points: NDArray[Any], marks: Any, options: dict[str, Any]) -> ClusterModel:
        least = self.n_clusters if isinstance(self.n_clusters, int | np.integer) else 2
        if len(points) < least:
            raise InputError(f"n_samples={len(points)} is too few for {least} clusters.")
        method = self.method
        if marks is None and self.traits.needs_known:
            warnings.warn(
                f"{type(self).__name__} was given no known= classes, so it fits without examples.",
                stacklevel=4,
            )
            traits, declared = replace(self.traits, needs_known=False), METHODS.options(method)
            method = Supplied(method, Adapter(method, "", METHODS[method], traits, declared))
        return fitting.fit(
            points, method, self.n_clusters, known=marks, rng=self._seed(), **options
        )

    def _options(self) -> dict[str, Any]:
        given = {name: getattr(self, name) for name in METHODS.options(self.method)}
        return METHODS.settings(self.method, given)

    def _seed(self) -> int:
        generator = check_random_state(self.random_state)
        if isinstance(self.random_state, int | np.integer):
            return int(self.random_state)
        return int(generator.randint(2**31 - 1))

    def _points(self, X: ArrayLike) -> NDArray[np.float64]:
        check_is_fitted(self, "labels_")
        return validate_data(self, X, dtype=np.float64, reset=False)


def _marks(known: ArrayLike | None, count: int) -> NDArray[Any] | None:
    """scikit-learn marks an unknown class with -1, and strokes do with 0."""
    if known is None:
        return None
    classes = np.asarray(known)
    if classes.shape != (count,) or classes.dtype.kind not in "iu" or classes.min() < -1:
        raise InputError(
            f"known must hold a whole number for each of the {count} samples: "
            "its class from 0, or -1 if that is unknown."
        )
    return classes.astype(np.int64) + 1


class _SoftClusterer(_Clusterer):
    def predict_proba(self, X: ArrayLike) -> NDArray[np.float64]:
        """The (n_samples, n_clusters_) memberships, whose rows sum to 1."""
        points = self._points(X)
        shares = self._model.memberships(points)
        return np.ones((len(points), 1)) if shares is None else shares.T.astype(np.float64)


@_estimator
class KMeans(_Clusterer):
    """K-means: hard clusters with the least sum of squared distances to their centres."""

    method = "kmeans"


@_estimator
class AdaptiveKMeans(_Clusterer):
    """Adaptive k-means: peel off bands, which finds the number of clusters (Rao 2016)."""

    method = "adaptive-kmeans"


@_estimator
class OnlineKMeans(_Clusterer):
    """Online k-means: each sample in turn moves its nearest centre (MacQueen 1967)."""

    method = "online-kmeans"


@_estimator
class HierarchicalKMeans(_Clusterer):
    """Hierarchical k-means: split the most scattered cluster in two until there are enough."""

    method = "hierarchical-kmeans"


@_estimator
class FCM(_SoftClusterer):
    """Fuzzy c-means: memberships fall with a power of the distance (Bezdek 1981)."""

    method = "fcm"


@_estimator
class FKM(_SoftClusterer):
    """Fuzzy k-means: memberships fall exponentially with distance (Li and Mukaidono 1995)."""

    method = "fkm"


@_estimator
class EM(_SoftClusterer):
    """Gaussian mixture: each class has its own spread and prior, found by EM."""

    method = "em"


@_estimator
class SOM(_Clusterer):
    """Self-organising map: a fixed grid of prototypes, grouped by k-means."""

    method = "som"


@_estimator
class AMSOM(_Clusterer):
    """Adaptive moving map: prototypes that move, grow and are pruned, grouped by k-means."""

    method = "amsom"


@_estimator
class SOMFKM(_SoftClusterer):
    """Self-organising map whose prototypes are grouped by fuzzy k-means."""

    method = "som-fkm"


@_estimator
class AMSOMFKM(_SoftClusterer):
    """Adaptive moving map whose prototypes are grouped by fuzzy k-means."""

    method = "amsom-fkm"


@_estimator
class SemiMriMOO(_Clusterer):
    """Semi-MriMOO: trade symmetry and compactness against `known` examples (Saha 2016).

    Without examples it warns, searches on the other two objectives, and takes the highest I index.
    """

    method = "semi-mrimoo"


@_estimator
class MCMOClust(_Clusterer):
    """MCMOClust: trade symmetry against compactness (Saha and Bandyopadhyay 2011)."""

    method = "mcmoclust"


@_estimator
class FuzzyVGAPS(_SoftClusterer):
    """Fuzzy-VGAPS: a genetic search for point-symmetric clusters (Saha and Bandyopadhyay 2007)."""

    method = "fuzzy-vgaps"
