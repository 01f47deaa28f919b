"""Fitting one network to a table of features."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.exceptions import ConvergenceWarning
from sklearn.neural_network import MLPClassifier

from napari_brainseg.core.arrays import Image, Index, Mask
from napari_brainseg.core.evaluate.overlap import pieces_of
from napari_brainseg.core.learning.features import Features
from napari_brainseg.core.learning.networks import Network
from napari_brainseg.core.quiet import filters_lock, ignoring

_MOST_EPOCHS = 2000
_LEARNING_RATES = {3e-3: 0.6, 8e-4: 0.25, 1.5e-4: 0.15}  # with their shares of the steps; by hand


@dataclass(frozen=True, eq=False)
class Samples:
    """Rows from one scan: their features, and their (n_outputs, n) targets from 0 to 1."""

    features: Features
    targets: NDArray[np.floating]

    @classmethod
    def compact(cls, features: Features, targets: NDArray[np.generic]) -> "Samples":
        """Stored as float16, to halve the memory."""
        halves: Features = {
            n: np.asarray(v, np.float16) if np.ndim(v) else v for n, v in features.items()
        }
        return cls(halves, targets.astype(np.float16))


@dataclass(frozen=True)
class Hyperparameters:
    """`samples_seen` counts rows over all epochs. `features` is a pattern for the names to use."""

    hidden: tuple[int, ...]
    samples_seen: float
    weight_decay: float
    batch: int = 512
    features: str = ".*"


class _Classifier(MLPClassifier):
    """scikit-learn checks its input under `catch_warnings`, which two threads must not overlap."""

    def _validate_input(self, *args: Any, **keywords: Any) -> Any:
        with filters_lock:
            return super()._validate_input(*args, **keywords)


def draw_rows(rng: np.random.Generator, weights: Image, count: float) -> Index:
    """The indices of about `count` rows, each drawn in proportion to its weight."""
    return np.flatnonzero(rng.random(len(weights)) * weights.sum() < count * weights)


def component_weights(mask: Mask, index: Index) -> Image:
    """For the flat `index`, sample weights that fall with the size of a component of `mask`."""
    piece = pieces_of(mask)[0].take(index)
    return (piece > 0) / np.sqrt(np.bincount(piece, minlength=1)[piece])


def fit_network(tables: Sequence[Samples], hyper: Hyperparameters, seed: int = 0) -> Network:
    """Minimise the cross-entropy. A target between 0 and 1 is a soft label."""
    names = sorted({name for table in tables for name in table.features})
    names = [name for name in names if re.fullmatch(hyper.features, name)]
    targets = np.hstack([table.targets for table in tables]).T
    columns, start = np.zeros((len(names), len(targets)), np.float32), 0
    for table in tables:
        stop = start + table.targets.shape[1]
        for column, name in zip(columns, names, strict=True):
            column[start:stop] = table.features.get(name, 0)
        start = stop
    typical = columns.mean(axis=1, dtype=np.float64).astype(np.float32)
    columns -= typical[:, None]
    scale = np.sqrt(np.einsum("fn,fn->f", columns, columns) / len(targets)) + np.float32(1e-3)
    rows = np.ascontiguousarray(columns.T)
    del columns
    rows /= scale
    weights = None
    if not np.isin(targets, (0, 1)).all():
        weights = np.append(targets, 1 - targets).astype(np.float32)
        rows, targets = np.vstack([rows, rows]), np.repeat([1, 0], len(rows))
        rows, targets, weights = (each[weights > 0] for each in (rows, targets, weights))
    mlp = _Classifier(
        hyper.hidden,
        alpha=hyper.weight_decay * hyper.batch,
        batch_size=min(hyper.batch, len(rows)),
        warm_start=True,
        n_iter_no_change=10**9,
        random_state=np.random.RandomState(seed),
    )
    for rate, share in _LEARNING_RATES.items():
        epochs = min(max(1, round(share * hyper.samples_seen / len(rows))), _MOST_EPOCHS)
        mlp.set_params(learning_rate_init=rate, max_iter=epochs)
        with ignoring(ConvergenceWarning):  # The number of steps is fixed on purpose.
            mlp.fit(rows, np.squeeze(targets).astype(np.uint8), sample_weight=weights)
        if mlp.n_iter_ < epochs:  # scikit-learn catches Ctrl-C, and returns what it has.
            raise KeyboardInterrupt
    layers = [np.column_stack([w.T, b]) for w, b in zip(mlp.coefs_, mlp.intercepts_, strict=True)]
    layers[0][:, :-1] /= scale
    # Decay leaves dead weights so small that multiplying by them is slow.
    return Network(tuple(names), typical, tuple(x * (np.abs(x) > 1e-12) for x in layers))
