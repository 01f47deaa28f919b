"""The speed and memory of `bs.cluster`, and its speed and agreement against its peers."""

from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import skfuzzy
from minisom import MiniSom
from scipy.cluster.vq import vq
from sklearn.cluster import KMeans
from sklearn.mixture import GaussianMixture

import napari_brainseg as bs
from benchmarks.clustering_cases import Case, brainweb_slice, brainweb_volume, four_contrasts
from benchmarks.harness import Table, Timing, main, peak_mb, timed
from napari_brainseg.core.cluster import METHODS
from napari_brainseg.core.cluster.summary import ONE_CHANNEL_SIZE, SCALE_PERCENTILES

K = 3
MAIN_METHODS = ("fcm", "kmeans", "em", "som")
SOM_SAMPLES = 30 * ONE_CHANNEL_SIZE  # as many as our map sees; MiniSom has no default


class Race(NamedTuple):
    """Our result on a list of voxels, and our timings on that list and on the masked volume."""

    voxels: np.ndarray
    result: Any
    listed: Timing
    masked: Timing

    def row(self, job: str, name: str, peer: Timing, agreement: str) -> dict[str, Any]:
        return {
            "job": job,
            "voxels": f"{len(self.voxels):,}",
            "peer": name,
            "peer s": peer.best,
            "ours s": self.listed.best,
            "faster": peer.best / self.listed.best,
            "faster, first call": peer.first / self.listed.first,
            "faster, from volume and mask": peer.best / self.masked.best,
            "agreement": agreement,
        }

    def same_labels(self, labels: np.ndarray, centres: np.ndarray) -> str:
        ranks = centres[:, 0].argsort().argsort() + 1
        return f"{np.mean(ranks[labels] == self.result.labels.ravel()):.2%} same labels"


def race(case: Case, method: str) -> Race:
    voxels = np.stack([image[case.mask] for image in case.images], axis=1)
    # `cluster` weighs the channels alike, so the peers get them weighed alike too.
    low, high = np.percentile(voxels, SCALE_PERCENTILES, axis=0).astype(np.float32)
    voxels = (voxels - low) / (high - low)
    listed = timed(partial(bs.cluster, voxels[:, None], method, K, spacing=(1, 1), channel_axis=-1))
    masked = timed(partial(case.cluster, method, K))
    return Race(voxels, listed.value, listed, masked)


def against_cmeans(case: Case, job: str) -> dict[str, Any]:
    ours = race(case, "fcm")

    def cmeans() -> tuple[np.ndarray, np.ndarray]:
        centres, shares, *_ = skfuzzy.cmeans(ours.voxels.T, K, 2, 0.005, 300, seed=0)
        return shares.argmax(axis=0), centres

    peer = timed(cmeans)
    return ours.row(job, "skfuzzy.cmeans", peer, ours.same_labels(*peer.value))


def against_kmeans(case: Case) -> dict[str, Any]:
    ours = race(case, "kmeans")
    peer = timed(lambda: KMeans(K, random_state=0).fit(ours.voxels))

    def inertia(labels: np.ndarray) -> float:
        groups = [ours.voxels[labels == label].astype(float) for label in np.unique(labels)]
        return sum(len(group) * group.var() for group in groups)

    excess = inertia(ours.result.labels.ravel()) / inertia(peer.value.labels_) - 1
    return ours.row("kmeans", "KMeans", peer, f"inertia {excess:+.3%}")


def against_mixture(case: Case) -> dict[str, Any]:
    ours, mixture = race(case, "em"), GaussianMixture(K, random_state=0)
    peer = timed(lambda: mixture.fit_predict(ours.voxels))
    return ours.row("em", "GaussianMixture", peer, ours.same_labels(peer.value, mixture.means_))


def against_minisom(case: Case) -> dict[str, Any]:
    ours = race(case, "som")

    def minisom() -> np.ndarray:
        som = MiniSom(6, 6, 1, random_seed=0)
        som.random_weights_init(ours.voxels)
        som.train_random(ours.voxels, SOM_SAMPLES)
        som.quantization(ours.voxels)  # finds every voxel's unit, as labelling must
        return som.get_weights().reshape(-1, 1)

    peer = timed(minisom)
    mine, theirs = (
        vq(ours.voxels, prototypes)[1].mean()
        for prototypes in (ours.result.details["prototypes"], peer.value)
    )
    return ours.row("som", "MiniSom", peer, f"quantisation error {mine:.5f} against {theirs:.5f}")


def cost(call: Callable[[], Any], name: str) -> dict[str, float]:
    return {f"{name} s": timed(call, repeats=1).first, f"{name} MB": peak_mb(call)}


def tables(data: Path | None) -> Iterator[Table]:
    picture, volume, contrasts = brainweb_slice(data), brainweb_volume(data), four_contrasts(data)
    yield Table(
        "Clustering against its peers, k=3",
        [
            against_cmeans(volume, "fcm"),
            against_cmeans(contrasts, "fcm, four contrasts"),
            against_kmeans(volume),
            against_mixture(volume),
            against_minisom(volume),
        ],
    )
    yield Table(
        "Every clustering method inside the brain, k=3 unless auto",
        [
            {
                "method": method,
                "slice s": timed(partial(picture.cluster, method, K), repeats=1).first,
                "slice, auto s": timed(partial(picture.cluster, method, "auto"), repeats=1).first,
                **cost(partial(volume.cluster, method, K), "volume"),
                "four contrasts s": timed(partial(contrasts.cluster, method, K), repeats=1).first,
            }
            for method in METHODS
        ],
    )
    tenfold = volume.tiled(10)
    yield Table(
        f"Clustering ten volumes as one: {np.count_nonzero(tenfold.mask):,} brain voxels",
        [
            {"method": method, **cost(partial(tenfold.cluster, method, K), "tenfold")}
            for method in MAIN_METHODS
        ],
    )


if __name__ == "__main__":
    main(tables)
