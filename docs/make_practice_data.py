"""Generate the files that the manual's tutorials use.

python make_practice_data.py FOLDER
"""

import sys
from pathlib import Path

import nibabel as nib
import numpy as np
from PIL import Image
from scipy import ndimage

from napari_brainseg.core.phantom.disease import Tumour
from napari_brainseg.core.phantom.head import GeneratedHead, generate_head

# Where each patient's tumour lies in the template, in mm.
CENTRES = (30, 10, 25), (-32, -40, 22), (-28, 18, 20), (34, -30, 24), (28, -6, 30), (-30, -12, 26)
CLINICAL = """subject,arm,age,days,died
1,A,61,410,1
2,B,48,790,1
3,B,55,300,1
4,A,70,520,0
5,A,66,240,1
6,B,52,660,1
"""
# The intensities of a resection cavity and of an enhancing nodule.
FLUID, NODULE = {"flair": 70, "t1ce": 130}, {"flair": 720, "t1ce": 900}


def save(folder: Path, head: GeneratedHead, **files: np.ndarray) -> None:
    folder.mkdir(parents=True)
    for name, array in files.items():
        nib.save(nib.Nifti1Image(array, head.affine), folder / f"{name}.nii.gz")


def one_patient(folder: Path, spacing: float) -> None:
    head = generate_head(spacing=spacing)
    save(folder / "patient", head, **head.images, truth=head.tumour)
    largest = np.count_nonzero(head.tumour, axis=(0, 1)).argmax()
    plane = head.images["t1ce"][::-1, ::-1, largest].T
    picture = Image.fromarray((plane * (255 / plane.max())).astype(np.uint8))
    picture.resize((360, 440), Image.Resampling.BICUBIC).save(folder / "slice.png")


def rescanned(images: dict[str, np.ndarray], seed: int) -> dict[str, np.ndarray]:
    """The images with new noise, and the head moved by a voxel."""
    rng = np.random.default_rng(seed)
    return {
        name: np.abs(np.roll(image, seed % 2, 1) + rng.normal(0, 10, image.shape), dtype="f4")
        for name, image in images.items()
    }


def treated_patient(folder: Path, spacing: float) -> None:
    """A tumour, then its cavity with a nodule left at the back, which later grows."""
    head = generate_head(spacing=spacing, contrasts=list(FLUID))
    save(folder / "preop", head, **head.images)
    head = generate_head(spacing=spacing, contrasts=list(FLUID), tumours=[Tumour(oedema=6)])
    core = head.tumour % 2 > 0
    cavity = ndimage.distance_transform_edt(~core, spacing) <= 2
    back = np.array(ndimage.center_of_mass(core)) * spacing - (0, 20, 0)
    distance = np.linalg.norm(np.indices(core.shape).T * spacing - back, axis=-1).T
    for seed, (visit, radius) in enumerate({"postop": 7, "month6": 11}.items(), 1):
        images = {
            name: np.select([distance < radius, cavity], [NODULE[name], FLUID[name]], image)
            for name, image in head.images.items()
        }
        save(folder / visit, head, **rescanned(images, seed))


def ms_study(folder: Path, spacing: float) -> None:
    """The first patient gains two lesions, and the second none."""
    for seed, (name, counts) in enumerate({"p01": (8, 10), "p02": (6, 6)}.items()):
        for year, count in enumerate(counts, 2023):
            head = generate_head(
                spacing=spacing, contrasts=["flair", "t1"], tumours=[], lesions=count, rng=seed
            )
            save(folder / name / str(year), head, **rescanned(head.images, year))


def glioma_study(folder: Path, spacing: float) -> None:
    """Six patients in BIDS. The first three also have a truth, and a lab's own outline."""
    for number, centre in enumerate(CENTRES, 1):
        tumours = [Tumour(centre, radius=12 + number)]
        head = generate_head(
            spacing=spacing, contrasts=["flair", "t1ce"], tumours=tumours, rng=number
        )
        subject = f"sub-0{number}"
        names = {f"{subject}_FLAIR": "flair", f"{subject}_ce-gd_T1w": "t1ce"}
        images = {name: head.images[contrast] for name, contrast in names.items()}
        save(folder / "bids" / subject / "anat", head, **images)
        if number <= 3:
            target = ndimage.distance_transform_edt(head.tumour % 2 == 0, spacing) <= 4
            save(folder / "lab" / subject, head, **head.images, seg=target.astype(np.uint8))
            save(folder / "gliomas" / subject, head, **head.images, truth=head.tumour)
    (folder / "clinical.csv").write_text(CLINICAL)


def make(folder: Path, spacing: float = 1.5) -> None:
    one_patient(folder, spacing)
    treated_patient(folder / "treated", spacing)
    ms_study(folder / "ms", spacing)
    glioma_study(folder, spacing)


if __name__ == "__main__":
    if len(sys.argv) != 2 or Path(sys.argv[1]).exists():
        sys.exit("Name one folder, which must not exist yet.")
    make(Path(sys.argv[1]))
