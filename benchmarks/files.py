"""Each reader and writer against the bare library call, and their growth with the voxel count."""

import tempfile
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import nibabel as nib
import nrrd
import numpy as np
import pydicom
import SimpleITK as sitk
import tifffile
from PIL import Image
from scipy import ndimage as ndi
from scipy.spatial.transform import Rotation

import napari_brainseg as bs
from benchmarks.harness import Table, main, peak_mb, timed
from napari_brainseg.core.ndimage.smoothing import resample
from napari_brainseg.files.writing import write_labels

SHAPE = (240, 240, 155)


def head(images: dict[str, Any], name: str, shape: tuple[int, ...] = SHAPE) -> nib.Nifti1Image:
    """One of the sample's contrasts as a scanner stores it: 16 bits, with noise in every voxel."""
    voxels = np.asfortranarray(resample(images[name], shape))
    voxels *= 1000 / voxels.max()
    noise = np.random.default_rng(0).integers(0, 20, shape[::-1], dtype=np.int16).T
    return nib.Nifti1Image(voxels.astype(np.int16) + noise, np.diag([*np.divide(SHAPE, shape), 1]))


def write_dicom(voxels: Any, folder: Path, syntax: str | None = None, **tags: Any) -> Path:
    folder.mkdir()
    series, study = pydicom.uid.generate_uid(), pydicom.uid.generate_uid()
    for number, plane in enumerate(voxels.T):
        file = pydicom.Dataset()
        file.file_meta = pydicom.dataset.FileMetaDataset()
        file.SOPClassUID, file.Modality = pydicom.uid.MRImageStorage, "MR"
        file.SeriesInstanceUID, file.StudyInstanceUID = series, study
        file.ImagePositionPatient, file.PixelSpacing = [0, 0, number], [1, 1]
        file.ImageOrientationPatient, file.InstanceNumber = [1, 0, 0, 0, 1, 0], number + 1
        file.update(tags)
        file.set_pixel_data(np.ascontiguousarray(plane), "MONOCHROME2", 16)
        if syntax:
            file.compress(syntax)
        file.save_as(folder / f"{number:04}.dcm", enforce_file_format=True)
    return folder


def with_nibabel(path: Path) -> Any:
    return np.asarray(nib.load(path, mmap=False).dataobj)


def with_itk(path: Path) -> Any:
    files = sitk.ImageSeriesReader.GetGDCMSeriesFileNames(str(path)) if path.is_dir() else path
    return sitk.GetArrayFromImage(sitk.ReadImage(files)).T


def with_pydicom(folder: Path) -> Any:
    return np.stack([pydicom.dcmread(path).pixel_array for path in sorted(folder.iterdir())]).T


def with_pillow(path: Path) -> Any:
    with Image.open(path) as picture:
        return np.asarray(picture.convert("L"))


def row(job: str, peer: str, ours: Callable[[], Any], theirs: Callable[[], Any]) -> dict[str, Any]:
    mine, bare = (timed(call, repeats=20, budget=0.5) for call in (ours, theirs))
    if isinstance(mine.value, bs.Scan):
        bares = bare.value if isinstance(bare.value, list) else [bare.value]
        for found, expected in zip(mine.value.images.values(), bares, strict=True):
            assert np.array_equal(found, expected), f"{job} differs from {peer}"
    times = {"ours (ms)": mine.best * 1e3, "library (ms)": bare.best * 1e3}
    return {"job": job, "library": peer, **times, "ours ÷ library": mine.best / bare.best}


def readers(images: dict[str, Any], folder: Path) -> Iterator[dict[str, Any]]:
    image = head(images, "flair")
    voxels = np.asarray(image.dataobj)
    for name in ("a.nii.gz", "a.nii", "a.hdr", "a.mgz"):
        nib.save(image, path := folder / name)
        yield row(name[1:], "nibabel", partial(bs.read, path), partial(with_nibabel, path))
    files = {name: folder / f"{name}.nii.gz" for name in ("flair", "t2", "t1", "t1ce")}
    for name, path in files.items():
        nib.save(head(images, name), path)
    yield row(
        "four .nii.gz, checked for motion",
        "nibabel",
        partial(bs.read, **files),
        lambda: [with_nibabel(path) for path in files.values()],
    )
    for name in ("a.nrrd", "a.mha"):
        sitk.WriteImage(sitk.GetImageFromArray(voxels.T), path := folder / name)
        yield row(name[1:], "SimpleITK", partial(bs.read, path), partial(with_itk, path))
    plain = write_dicom(voxels, folder / "plain")
    packed = write_dicom(voxels[..., 60:100], folder / "packed", pydicom.uid.JPEGLSLossless)
    for job, path in (("DICOM, 155 files", plain), ("DICOM, 40 JPEG-LS files", packed)):
        for peer, bare in (("pydicom", with_pydicom), ("SimpleITK", with_itk)):
            yield row(job, peer, partial(bs.read, path), partial(bare, path))
    picture = Image.fromarray((voxels[..., 80] // 4).astype(np.uint8)).resize((512, 512))
    for name in ("a.png", "a.jpg", "a.bmp"):
        picture.convert("RGB").save(path := folder / name)
        yield row(f"{name[1:]}, 512²", "Pillow", partial(bs.read, path), partial(with_pillow, path))
    tifffile.imwrite(path := folder / "a.tif", voxels)
    yield row(".tif", "tifffile", partial(bs.read, path), partial(tifffile.imread, path))


def writers(folder: Path) -> Iterator[dict[str, Any]]:
    scan, series = bs.read(folder / "a.nii"), bs.read(folder / "plain")
    voxels, grid = scan.images["image"], scan.grid
    labels = np.digitize(ndi.uniform_filter(voxels), [200, 400, 600]).astype(np.uint8)
    ours = partial(write_labels, labels=labels, grid=grid, overwrite=True)
    peers: dict[str, tuple[str, Callable[[Path], Any]]] = {
        ".nii.gz": ("nibabel", partial(nib.save, nib.Nifti1Image(labels, grid.affine))),
        ".nrrd": ("pynrrd", lambda path: nrrd.write(str(path), labels)),
        ".tif": ("tifffile", partial(tifffile.imwrite, data=labels, compression="zlib")),
    }
    for ending, (peer, bare) in peers.items():
        path = folder / f"out{ending}"
        yield row(f"labels, {ending}", peer, partial(ours, path), partial(bare, path))
    path, image = folder / "out.nii.gz", nib.Nifti1Image(voxels, grid.affine)
    save = partial(scan.save, path, overwrite=True)
    yield row("scan, .nii.gz", "nibabel", save, partial(nib.save, image, path))
    path, plane = folder / "out.png", labels[..., 80]
    save = partial(ours, path, labels=plane, grid=bs.read(plane).grid)
    yield row("labels, .png", "Pillow", save, lambda: Image.fromarray(plane).save(path))
    seg = timed(partial(ours, folder / "out.dcm", grid=series.grid), repeats=2)
    yield {"job": "labels, DICOM SEG", "ours (ms)": seg.best * 1e3}


def growth(images: dict[str, Any], folder: Path) -> Iterator[dict[str, Any]]:
    for times in (1, 3, 10):
        shape = tuple(round(side * times ** (1 / 3)) for side in SHAPE)
        flair, t1, path = (
            head(images, "flair", shape),
            head(images, "t1", shape),
            folder / "big.nii.gz",
        )
        dicom = write_dicom(np.asarray(flair.dataobj), folder / f"dicom{times}")
        moved = nib.affines.from_matvec(Rotation.from_rotvec([0, 0, 0.08]).as_matrix(), [9, -6, 3])
        jobs = {
            "write .nii.gz": partial(bs.read(flair).save, path, overwrite=True),
            "read .nii.gz": partial(bs.read, path),
            "read DICOM": partial(bs.read, dicom),
            "register a contrast": partial(
                bs.read, flair=flair, t1=nib.Nifti1Image(t1.dataobj, moved @ t1.affine)
            ),
        }
        for job, call in jobs.items():
            memory, seconds = peak_mb(call), timed(call, budget=0.5).best
            millions = np.prod(shape) / 1e6
            yield {
                "job": job,
                "million voxels": millions,
                "seconds": seconds,
                "peak MB": memory,
                "ns per voxel": seconds / millions * 1e3,
                "bytes per voxel": memory / millions,
            }


def motion(data: Path) -> Iterator[dict[str, Any]]:
    """The cost in Dice of moving one contrast by 5 mm and 5°, with its header unchanged."""
    names, rng = ("flair", "t2", "t1", "t1ce"), np.random.default_rng(0)
    for number, case in enumerate(sorted((data / "glioma").iterdir())[:6]):
        files: dict[str, Any] = {name: case / f"{name}.nii.gz" for name in names}
        name, (axis, way) = names[1 + number % 3], Rotation.random(rng=rng).as_matrix()[:2]
        image, turn = (
            nib.load(files[name]),
            Rotation.from_rotvec(axis * 5, degrees=True).as_matrix(),
        )
        centre = np.divide(image.shape, 2)
        voxels = ndi.affine_transform(
            image.get_fdata(), turn, centre - turn @ centre + way * 5, order=1
        )
        scans = {"still": files, "moved": files | {name: nib.Nifti1Image(voxels, image.affine)}}
        dice = {
            f"Dice, {state}": bs.evaluate(bs.segment(bs.read(**each)), case / "truth.nii.gz").dice[
                0
            ]
            for state, each in scans.items()
        }
        yield {"case": case.name, "contrast": name, **dice}


def tables(data: Path | None) -> Iterator[Table]:
    images = dict(bs.sample(spacing=2.0).scan.images)
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        yield Table("Reading a 1 mm scan", list(readers(images, folder)))
        yield Table("Writing a 1 mm scan, flushed to disk", list(writers(folder)))
        rows = sorted(growth(images, folder), key=lambda each: each["job"])
        yield Table("Files: growth up to ten times a 1 mm scan", rows)
    if data:
        yield Table("Whole-tumour Dice with one contrast moved by 5 mm and 5°", list(motion(data)))


if __name__ == "__main__":
    main(tables)
