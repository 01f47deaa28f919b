"""Redraw the tutorials' pictures of results, in docs/images.

python docs/make_practice_data.py practice
python docs/make_pictures.py practice
"""

import os
import sys
import tempfile
from io import BytesIO
from pathlib import Path

from PIL import Image

import napari_brainseg as bs
from napari_brainseg.cli import brainseg

IMAGES = Path(__file__).resolve().parent / "images"


def publish(picture: Image.Image, name: str, size: tuple[int, int] = (1366, 768)) -> None:
    picture = picture.convert("RGB")
    picture.thumbnail(size, Image.Resampling.LANCZOS)
    # A palette keeps the files small, and this way of choosing one keeps the labels' colours.
    picture.quantize(256, Image.Quantize.MAXCOVERAGE, kmeans=2).save(
        IMAGES / f"{name}.png", optimize=True
    )


def main(scratch: Path) -> None:
    bs.teach("lab", names={1: "target"}).save(model := scratch / "target.model")
    outlines = {"single-picture": ["slice.png"], "teaching": ["patient", "--model", str(model)]}
    for name, arguments in outlines.items():
        path = scratch / f"{name}.png"
        brainseg(["segment", *arguments, "--picture", str(path)], standalone_mode=False)
        publish(Image.open(path), name, (400, 400))

    visits = "treated/preop", "treated/postop", "treated/month6"
    dates = ["2024-01-08", "2024-01-11", "2024-07-09"]
    changes = {
        "treated-patient": bs.follow(*visits, dates=dates, baseline=1),
        "ms-study": bs.follow("ms/p01/2023", "ms/p01/2024", pipeline="lesions"),
    }
    for name, change in changes.items():
        bs.write_report(change, path := scratch / f"{name}.png")
        publish(Image.open(path), name, (1120, 630))

    bs.batch("bids", scratch / "results", clinical="clinical.csv")
    found = bs.lesion_map(scratch / "results", by="arm")
    publish(Image.open(BytesIO(found.picture())), "study", (900, 630))


if __name__ == "__main__":
    os.chdir(sys.argv[1])
    with tempfile.TemporaryDirectory() as folder:
        main(Path(folder))
