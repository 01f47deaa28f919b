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
# The intensity of the fluid in a resection cavity.
FLUID = {"flair": 70, "t1ce": 130}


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


def treated_patient(folder: Path, spacing: float) -> None:
    """A tumour, its cavity with a small remnant at the back, and that remnant grown again."""
    visits = {
        "preop": [Tumour()],
        "postop": [Tumour(oedema=4), Tumour((31, -33, 27), radius=8, oedema=4)],
        "month6": [Tumour(oedema=4), Tumour((31, -38, 27), radius=13)],
    }
    for number, (visit, tumours) in enumerate(visits.items()):
        settings = {"spacing": spacing, "tilt": (2 * number, 0, 0), "contrasts": list(FLUID)}
        head = generate_head(tumours=tumours, **settings)
        if number:
            first = generate_head(**settings).tumour % 2 > 0
            cavity = ndimage.gaussian_filter(first.astype(np.float32), 1 / spacing)
            for name, image in head.images.items():
                image += np.clip(4 * cavity - 0.5, 0, 1) * (FLUID[name] - image)
        save(folder / visit, head, **head.images)


def ms_study(folder: Path, spacing: float) -> None:
    """Anna gains two lesions, and Ben none."""
    for seed, (name, counts) in enumerate({"anna": (8, 10), "ben": (6, 6)}.items()):
        for tilt, (year, count) in enumerate(zip(("2023", "2024"), counts, strict=True)):
            head = generate_head(
                spacing=spacing,
                contrasts=["flair", "t1"],
                tumours=[],
                lesions=count,
                tilt=(3 * tilt, 0, 0),
                rng=seed,
            )
            save(folder / name / year, head, **head.images)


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
