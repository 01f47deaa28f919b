"""The accuracy of every clustering method."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.clustering_cases import Case, brainweb_slice, brainweb_volume, lesion_cases
from benchmarks.harness import Table, main
from napari_brainseg.core.cluster import METHODS
from napari_brainseg.core.cluster.fitting import needs_known
from napari_brainseg.core.evaluate.overlap import Contingency, minkowski
from napari_brainseg.core.evaluate.validity import PEAK, mse, psnr

SEEDS = range(3)
TISSUES = {"CSF": [1], "grey": [2], "white": [3]}
LESION = {"lesion": [2]}
LESION_K = 4  # the three tissues and the lesions
SMOOTHING_MM = 0.75

Scores = dict[str, float]


def with_noise(case: Case, percent: float) -> Case:
    """Add Rician noise, as a share of the white-matter signal."""
    (image,) = case.images
    sigma = np.float32(percent / 100 * np.median(image[case.truth == 3]))
    noise = sigma * np.random.default_rng(0).standard_normal((2, *image.shape), np.float32)
    return replace(case, images=[np.hypot(image + noise[0], noise[1])])


def score(case: Case, method: str, regions: Mapping[str, list[int]], k: int, **how: Any) -> Scores:
    """The mean over seeds, on the voxels whose class no method was shown."""
    hidden = case.mask & (case.revealed == 0)
    truth, values = case.truth[hidden], case.images[0][hidden].astype(float)
    values = (values - values.min()) * PEAK / np.ptp(values)
    runs = []
    for seed in SEEDS:
        labels = case.cluster(method, k, rng=seed, **how).labels[hidden]
        table = Contingency.of(labels, truth)
        matched = table.match(regions)
        pairs = [table.confusion(matched[name], true) for name, true in regions.items()]
        dice = [pair.scores()["dice"] for pair in pairs]
        runs.append([np.mean(dice), minkowski(table.counts), psnr(mse(values, labels))])
    means = dict(zip(("Dice", "Minkowski", "PSNR"), np.mean(runs, axis=0), strict=True))
    return means | {"worst Dice": np.min(runs, axis=0)[0]}


def lesion_score(cases: list[Case], method: str) -> Scores:
    """The mean over cases. A method that is shown the two classes looks for two clusters."""
    k = 2 if needs_known(method) else LESION_K
    scores = [score(case, method, LESION, k) for case in cases]
    return {key: np.mean([each[key] for each in scores]) for key in scores[0]}


def by_method(title: str, scores: Mapping[str, Mapping[str, Scores]], measure: str) -> Table:
    digits = 2 if measure == "PSNR" else 3
    rows = [
        {"method": f"`{method}`"}
        | {name: f"{each[method][measure]:.{digits}f}" for name, each in scores.items()}
        for method in METHODS
    ]
    return Table(title, rows)


def tables(data: Path | None) -> Iterator[Table]:
    volume, lesions = brainweb_volume(data), lesion_cases(data)
    noisy = with_noise(volume, 9)
    cases = {
        "slice T1": brainweb_slice(data),
        "slice T1 + PD": brainweb_slice(data, ("t1", "pd")),
        "volume, 3% noise": with_noise(volume, 3),
        "volume, 9% noise": noisy,
    }
    scores = {
        name: {method: score(case, method, TISSUES, 3) for method in METHODS}
        for name, case in cases.items()
    }
    scores["MS lesions"] = {method: lesion_score(lesions, method) for method in METHODS}
    yield by_method("Clustering methods: mean Dice", scores, "Dice")
    yield by_method("Clustering methods: Dice of the worst seed", scores, "worst Dice")
    yield by_method("Clustering methods: Minkowski score (low is good)", scores, "Minkowski")
    yield by_method("Clustering methods: PSNR in dB", scores, "PSNR")
    yield Table(
        "Smoothing at 9% noise: mean Dice",
        [
            {
                "method": f"`{method}`",
                "none": scores["volume, 9% noise"][method]["Dice"],
                f"{SMOOTHING_MM} mm": score(noisy, method, TISSUES, 3, smoothing=SMOOTHING_MM)[
                    "Dice"
                ],
            }
            for method in ("fcm", "fkm", "em", "amsom-fkm")
        ],
    )
    yield Table(
        'The number of clusters that "auto" finds, where there are three tissues',
        [
            {"method": f"`{method}`"}
            | {name: len(cases[name].cluster(method, "auto").names) for name in list(cases)[:3]}
            for method in METHODS
        ],
    )


if __name__ == "__main__":
    main(tables)
