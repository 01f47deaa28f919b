"""The fitted models: a few small networks each, stored as plain arrays."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import IO, Any, TypeAlias

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit

from napari_brainseg.core.arrays import Image, Index
from napari_brainseg.core.learning.features import Features
from napari_brainseg.core.threads import in_parallel

_CHUNK = 8192  # voxels at a time, which stay in the processor's cache


@dataclass(frozen=True, eq=False)
class Network:
    """A perceptron with rectified layers, from named features to log odds.

    `typical` holds the features' means, which the first layer takes off. Each of the `layers` is
    an (outputs, inputs + 1) matrix, with the bias last.
    """

    names: tuple[str, ...]
    typical: Image
    layers: tuple[Image, ...]

    def __call__(self, features: Features) -> Image:
        """The (outputs, n) log odds."""
        values: list[Any] = [features.get(name, 0.0) for name in self.names]
        varies = np.array([isinstance(value, np.ndarray) for value in values])
        columns = [value for value in values if isinstance(value, np.ndarray)]
        fixed = np.array([0 if isinstance(value, np.ndarray) else value for value in values])
        weights, bias = self.layers[0][:, :-1], self.layers[0][:, -1]
        bias = (bias + weights @ (fixed - self.typical)).astype(np.float32)[:, None]
        weights = weights[:, varies]
        count = len(columns[0]) if columns else 1

        def score(start: int) -> Image:
            part = [column[start : start + _CHUNK] for column in columns]
            signal = weights @ np.array(part, np.float32, ndmin=2) + bias if part else bias
            for layer in self.layers[1:]:
                signal = layer[:, :-1] @ np.maximum(signal, 0, out=signal)
                signal += layer[:, -1:]
            return signal

        return np.hstack(in_parallel(score, range(0, max(count, 1), _CHUNK)))

    def probabilities(self, features: Features, index: Index, shape: tuple[int, ...]) -> Image:
        """The (outputs, *shape) maps of the voxels at a flat `index`, with 0 elsewhere."""
        odds = self(features)
        maps = np.zeros((len(odds), *shape), np.float32)
        for each, values in zip(maps, expit(odds), strict=True):
            each.put(index, values)
        return maps


Networks: TypeAlias = Mapping[str, Network]


def write_model(networks: Networks, file: IO[bytes]) -> None:
    """Store each network's arrays under its name, in NumPy's ``.npz`` format."""
    arrays: dict[str, Any] = {}
    for name, network in networks.items():
        arrays |= {f"{name}/names": np.array(network.names), f"{name}/typical": network.typical}
        arrays |= {f"{name}/layer {number}": each for number, each in enumerate(network.layers)}
    np.savez_compressed(file, **arrays)


def read_model(file: IO[bytes]) -> Networks:
    """Undo `write_model`."""
    stored: dict[str, list[NDArray[Any]]] = {}
    with np.load(file, allow_pickle=False) as arrays:
        for key in arrays:
            stored.setdefault(key.partition("/")[0], []).append(arrays[key])
    return {
        name: Network(tuple(names.tolist()), typical, tuple(layers))
        for name, (names, typical, *layers) in stored.items()
    }
