"""The tissue pipeline against ANTs, the brain mask against brainextractor, and their memory."""

import contextlib
import io
import sys
import tempfile
from collections.abc import Iterator
from importlib.util import find_spec
from pathlib import Path

import nibabel as nib
import numpy as np

import napari_brainseg as bs
from benchmarks.harness import Table, in_new_process, main, timed
from napari_brainseg.core.phantom.head import generate_head

NOISE = 0.03
GLIAL, WHITE = 8, 3


def whole_head(data: Path | None) -> tuple[str, np.ndarray, np.ndarray]:
    """The name, T1 and tissue truth of a head at 1 mm."""
    if data is None:
        head = generate_head(spacing=1.0, contrasts=["t1"], tumours=(), noise=NOISE, rng=7)
        return "generated head", head.images["t1"], head.tissue
    clean, truth = (
        nib.load(data / "brainweb" / f"{name}.nii.gz").get_fdata() for name in ("t1", "truth")
    )
    truth = truth.round().astype(np.uint8)
    truth[truth == GLIAL] = 2
    truth[truth > WHITE] = 0
    sigma = NOISE * np.median(clean[truth == WHITE])
    real, imaginary = np.random.default_rng(7).normal(0, sigma, (2, *clean.shape))
    return "BrainWeb", np.hypot(clean + real, imaginary).astype(np.float32), truth


def dice(found: np.ndarray, truth: np.ndarray) -> float:
    return float(2 * np.sum(found & truth) / (found.sum() + truth.sum()))


def scan_of(t1: np.ndarray) -> bs.Scan:
    """A new scan each time, so that no run reuses the last one's registration."""
    return bs.read(t1=t1, spacing=(1, 1, 1))


def atropos(t1: np.ndarray) -> np.ndarray:
    import ants

    image, mask = ants.from_numpy(t1), ants.from_numpy((t1 > 0).astype(np.float32))
    corrected = ants.n4_bias_field_correction(image, mask)
    return ants.atropos(corrected, mask, m="[0.2,1x1x1]")["segmentation"].numpy()


def brainextractor(t1: np.ndarray) -> np.ndarray:
    from brainextractor import BrainExtractor

    with contextlib.redirect_stdout(io.StringIO()):
        extractor = BrainExtractor(nib.Nifti1Image(t1, np.eye(4)))
        extractor.run()
        return extractor.compute_mask()


def race(ours, peer, package: str, score) -> dict:
    """Our time and score, and the peer's if it is installed."""
    mine = timed(ours, budget=5)
    row = {"first s": mine.first, "best s": mine.best, "Dice": score(mine.value)}
    if find_spec(package) is None:
        return row | {"peer s": "not installed"}
    theirs = timed(peer, repeats=1)
    speed = theirs.best / mine.best
    return row | {"peer s": theirs.best, "peer Dice": score(theirs.value), "times faster": speed}


def footprint(t1: np.ndarray, folder: Path) -> Iterator[dict]:
    """Each job in a process of its own, from reading a whole head to the labels."""
    flair = generate_head(spacing=1.0, contrasts=["flair"], tumours=(), lesions=20).images["flair"]
    for name, image in (("t1", t1), ("flair", flair)):
        nib.save(nib.Nifti1Image(image, np.eye(4)), folder / f"{name}.nii")
    for job, contrast, call in (
        ("brain_mask", "t1", "bs.brain_mask(scan)"),
        ("tissue", "t1", "bs.segment(scan, 'tissue').probabilities"),
        ("tissue and its volumes", "t1", "bs.measure(bs.segment(scan, 'tissue'))"),
        ("lesions", "flair", "bs.segment(scan, 'lesions').probabilities"),
    ):
        code = f"import sys, napari_brainseg as bs; scan = bs.read({contrast}=sys.argv[1]); {call}"
        run = in_new_process(sys.executable, "-c", code, folder / f"{contrast}.nii")
        yield {"job": job, "s with start-up": run.seconds, "peak MB": run.peak_mb}


def tables(data: Path | None) -> Iterator[Table]:
    name, t1, truth = whole_head(data)
    stripped = t1 * (truth > 0)
    tissue = race(
        lambda: bs.segment(scan_of(stripped), "tissue").labels,
        lambda: atropos(stripped),
        "ants",
        lambda labels: float(np.mean([dice(labels == k, truth == k) for k in (1, 2, 3)])),
    )
    mask = race(
        lambda: bs.brain_mask(scan_of(t1)).labels,
        lambda: brainextractor(t1),
        "brainextractor",
        lambda labels: dice(labels > 0, truth > 0),
    )
    yield Table(
        f"Tissues and brain mask: {name}, T1 at 1 mm, 3% noise",
        [
            {"job": "tissue", "peer": "ANTsPy N4 + Atropos", **tissue},
            {"job": "brain_mask", "peer": "brainextractor", **mask},
        ],
    )
    with tempfile.TemporaryDirectory() as folder:
        yield Table("A whole head at 1 mm, in a new process", list(footprint(t1, Path(folder))))


if __name__ == "__main__":
    main(tables)
