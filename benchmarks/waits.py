"""The whole wait for an outline, beside the least that another route would take."""

import subprocess
import sys
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import chdir
from dataclasses import replace
from pathlib import Path
from typing import Any

import nibabel as nib
import numpy as np
import pydicom
from PIL import Image
from scipy import ndimage as ndi
from scipy.spatial.transform import Rotation

import napari_brainseg as bs
from benchmarks.files import write_dicom
from benchmarks.harness import Table, in_new_process, main, timed
from benchmarks.tumour import scans_of
from napari_brainseg.core.phantom.head import generate_head

CONTRASTS = ("flair", "t2", "t1", "t1ce")
READ_AND_WRITE = """
import sys, nibabel as nib, numpy as np
images = [nib.load(name + ".nii.gz") for name in sys.argv[1:]]
arrays = [np.asarray(image.dataobj) for image in images]
nib.save(nib.Nifti1Image((arrays[0] > 0).astype(np.uint8), images[0].affine), "mask.nii.gz")
"""
ONLY_CMEANS = """
import sys, numpy as np, skfuzzy
from PIL import Image
pixels = np.asarray(Image.open(sys.argv[1]).convert("L"), float)
skfuzzy.cmeans(pixels.reshape(1, -1), 4, 2, 0.005, 300, seed=0)
"""
SEGMENT = (sys.executable, "-m", "napari_brainseg", "segment", "--overwrite")


def in_turn(*commands: Sequence[str]) -> list[float]:
    """Each command's best seconds in five rounds, so that all meet the same load."""
    runs = [[in_new_process(*command).seconds for command in commands] for _ in range(5)]
    return np.min(runs, axis=0).tolist()


def whole_process(name: str, scan: bs.Scan) -> dict[str, Any]:
    flags = [f"--{each}={each}.nii.gz" for each in CONTRASTS]
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        for each in CONTRASTS:
            nib.save(scan.to_nibabel(each), f"{each}.nii.gz")
        command, bare = in_turn(
            [*SEGMENT, *flags, "-o", "out.nii.gz"],
            [sys.executable, "-c", READ_AND_WRITE, *CONTRASTS],
        )
    return {"scan": name, "command s": command, "nibabel s": bare, "ratio": command / bare}


def pictures_of(data: Path | None) -> dict[str, Image.Image]:
    """Whole heads of 512 × 512 pixels: a generated one, and three from `data`."""
    sample = bs.sample(spacing=1)
    at = np.count_nonzero(sample.truth.labels, axis=(0, 1)).argmax()
    plane = np.rot90(sample.scan.images["t1ce"][..., at])
    pictures = {"generated": Image.fromarray((plane * (255 / plane.max())).astype(np.uint8))}
    if data is not None:
        paths = sorted(data.glob("slice/*/t1ce.png"))
        pictures |= {path.parent.name: Image.open(path) for path in paths[:: len(paths) // 3 + 1]}
    return {name: picture.resize((512, 512)) for name, picture in pictures.items()}


def one_picture(name: str, picture: Image.Image) -> dict[str, Any]:
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        picture.save("picture.png")
        ours, peer = in_turn(
            [*SEGMENT, "picture.png", "-o", "out.png"],
            [sys.executable, "-c", ONLY_CMEANS, "picture.png"],
        )
    return {"picture": name, "command s": ours, "cmeans s": peer, "times faster": peer / ours}


def strokes(name: str, scan: bs.Scan) -> dict[str, Any]:
    """Lines of 15 mm beside the outline and just inside it, and one on empty labels."""
    first = timed(lambda: bs.segment(replace(scan)), budget=5).best
    result = bs.segment(scan)
    box = ndi.find_objects(result.lesions)[0]
    box = tuple(slice(max(side.start - 8, 0), side.stop + 8) for side in box)
    inside = result.labels[box] > 0
    depth = ndi.distance_transform_edt(inside) - ndi.distance_transform_edt(~inside)
    depth[scan.images["flair"][box] == 0] = -99
    rng, seconds = np.random.default_rng(0), []
    for labels, value, level in [(result, 1, -4), (result, 2, 3)] * 5 + [(0 * result.labels, 1, 8)]:
        painted = np.zeros_like(result.labels)
        i, j, k = rng.choice(np.argwhere(np.abs(depth - level) < 0.5))
        painted[box][max(i - 7, 0) : i + 8, j, k] = value
        seconds.append(timed(lambda: bs.refine(labels, scan, painted), repeats=1).best)  # noqa: B023
    return {
        "scan": name,
        "segment s": first,
        "median stroke s": float(np.median(seconds)),
        "times faster": first / float(np.median(seconds)),
        "first stroke s": seconds[0],
        "slowest s": max(seconds),
        "from nothing s": seconds[-1],
    }


def write_study(folder: Path) -> None:
    """A whole head in four series, which moved by a few mm and degrees between them."""
    rng, study = np.random.default_rng(0), pydicom.uid.generate_uid()
    head = generate_head(spacing=1.0, tilt=(5, -3, 4), rng=11)
    for number, name in enumerate(CONTRASTS):
        image = head.images[name][::-1, ::-1]  # DICOM's axes run to the left and the back.
        if number:
            turn = Rotation.from_rotvec(rng.normal(0, 2.5, 3), degrees=True).as_matrix()
            middle = np.divide(image.shape, 2)
            image = ndi.affine_transform(
                image, turn, middle - turn @ middle + rng.normal(0, 3, 3), order=1
            )
        voxels = (image.clip(0) * (2000 / image.max())).astype(np.uint16)
        tags = {"StudyInstanceUID": study, "SeriesDescription": name, "SeriesNumber": number + 1}
        write_dicom(voxels, folder / name, SliceThickness=1, **tags)


def dicom_study() -> dict[str, Any]:
    import ants

    def theirs() -> None:
        command = ["dcm2niix", "-w", "1", "-z", "n", "-f", "%d", "-o", ".", "study"]
        subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
        fixed, *others = (ants.image_read(f"{name}.nii") for name in CONTRASTS)
        for moving in others:
            ants.registration(fixed, moving, "Rigid")

    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        Path("study").mkdir()
        write_study(Path("study"))
        ours, peer = timed(lambda: bs.segment(bs.read("study")), budget=9), timed(theirs, repeats=1)
    moved = sum("was registered" in note for note in ours.value.notes)
    return {
        "contrasts registered": moved,
        "first s": ours.first,
        "best s": ours.best,
        "dcm2niix and ANTs s": peer.best,
        "times faster": peer.best / ours.best,
    }


def tables(data: Path | None) -> Iterator[Table]:
    scans = scans_of(data)
    yield Table(
        "`brainseg segment` on four `.nii.gz`, against reading them and writing a mask; best of 5",
        [whole_process(*each) for each in scans.items()],
    )
    yield Table(
        "`brainseg segment` on one picture, against a program that only runs `cmeans`; best of 5",
        [one_picture(*each) for each in pictures_of(data).items()],
    )
    yield Table("`refine` after `segment`, at 1 mm", [strokes(*each) for each in scans.items()])
    yield Table("A DICOM study of four unaligned contrasts to labels", [dicom_study()])


if __name__ == "__main__":
    main(tables)
