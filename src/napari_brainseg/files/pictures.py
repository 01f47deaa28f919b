"""PNG, JPEG, TIFF and BMP, alone or as a folder of numbered slices."""

import logging
import re
import struct
import threading
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from itertools import pairwise
from pathlib import Path
from typing import IO, Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageOps
from PIL.PngImagePlugin import PngInfo

from napari_brainseg.core.errors import InputError
from napari_brainseg.core.grid import PICTURE_TO_RAS, STACK_TO_RAS, Grid
from napari_brainseg.core.progress import announce
from napari_brainseg.files.legend import PROGRAM, Legend
from napari_brainseg.files.loading import (
    MOST_PIXELS,
    ImageData,
    as_numbers,
    check_size,
    grey_of,
    reading,
)
from napari_brainseg.files.names import stem

_DECODERS = ("PNG", "JPEG", "TIFF", "BMP", "GIF", "WEBP")
_TIFF_STARTS = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")
_PNG_HEADER = struct.Struct(">4s12xIIBB")  # signature, width, height, bit depth, colour type
_DARKEST_VISIBLE_GREY = 32  # of 255. Darker greys in a mask are class numbers. Set by hand.
_LEGEND_TAG = 65000  # TIFF leaves the tags from here on to private use.
# The share of a binary JPEG mask that compression may turn mid-grey. Set by hand.
_MOST_BLURRED = 0.005


def read_picture(path: Path, *, labels: bool = False) -> ImageData:
    """Read a picture in grey, as a viewer shows it, or as the class numbers of a mask."""
    with reading(path, "a picture or scan"), path.open("rb") as file:
        start = file.read(_PNG_HEADER.size)
        images = _numeric_tiff(path) if start[:4] in _TIFF_STARTS else _png_16_bit(start, path)
        images = images or [_read_with_pillow(file, path, labels)]
        legend = _legend_of(file, start)
    images = [as_numbers(image, path) for image in images]
    return ImageData(images, _grid_of(images[0].shape), stem(path), legend=legend)


def _legend_of(file: IO[bytes], start: bytes) -> Legend | None:
    file.seek(0)
    if start[:4] in _TIFF_STARTS:
        import tifffile

        with tifffile.TiffFile(file, name="picture") as tiff:
            return Legend.from_json(str(tiff.pages.first.tags.valueof(_LEGEND_TAG, "")))
    with Image.open(file, formats=_DECODERS) as picture:
        return Legend.from_json(picture.info.get(PROGRAM, ""))


def _grid_of(shape: tuple[int, ...]) -> Grid:
    return Grid(shape, frame=PICTURE_TO_RAS if len(shape) == 2 else STACK_TO_RAS)


def _png_16_bit(start: bytes, path: Path) -> list[NDArray[Any]]:
    """A 16-bit PNG with colour or alpha, of which Pillow would keep only the top 8 bits."""
    signature, width, height, depth, colour_type = _PNG_HEADER.unpack(start)
    if (signature, depth) != (b"\x89PNG", 16) or not colour_type:
        return []
    import imagecodecs

    check_size((width, height), path)
    samples = imagecodecs.png_decode(path.read_bytes())
    grey = samples[..., 0] if samples.shape[-1] == 2 else grey_of(samples)
    opacity = 1 if samples.shape[-1] == 3 else samples[..., -1] / np.iinfo(np.uint16).max
    return [np.round(grey * opacity).astype(np.uint16)]


@contextmanager
def _raising_logged_errors(logger: logging.Logger) -> Iterator[None]:
    """Raise if an error is logged: tifffile only logs a cut-off stack, and gives what is left."""
    records: list[logging.LogRecord] = []
    reader = threading.get_ident()

    def keep(record: logging.LogRecord) -> bool:
        if threading.get_ident() != reader:  # It is about another thread's file.
            return True
        records.append(record)
        return False

    logger.addFilter(keep)
    try:
        yield
    finally:
        logger.removeFilter(keep)
    for record in records:
        if record.levelno >= logging.ERROR and re.search("page|IFD|series", record.getMessage()):
            raise ValueError(record.getMessage())


def _numeric_tiff(path: Path) -> list[NDArray[Any]]:
    """The arrays of a TIFF that holds plain numbers, many types of which Pillow does not know."""
    import tifffile

    with _raising_logged_errors(tifffile.logger()), tifffile.TiffFile(path) as file:
        page = file.pages.first
        deep = page.photometric == tifffile.PHOTOMETRIC.RGB and page.bitspersample > 8
        if (
            (page.photometric != tifffile.PHOTOMETRIC.MINISBLACK and not deep)
            or tifffile.EXTRASAMPLE.UNASSALPHA in page.extrasamples
            or page.tags.valueof("Orientation", 1) != 1
            or page.compression not in tifffile.TIFF.DECOMPRESSORS
            or (len(file.series) > 1 and {each.shape for each in file.series} == {page.shape})
        ):
            return []
        series = file.series[0]
        channel = series.axes.find("S" if deep else "C")
        channel = 0 if channel < 0 and series.ndim == 4 else channel
        shape = [side for axis, side in enumerate(series.shape) if axis != channel]
        if len(shape) not in (2, 3):
            raise InputError(f"{path} has the axes {series.axes}. Save one slice or volume of it.")
        check_size(shape, path, 1 if channel < 0 else series.shape[channel])
        array = series.asarray()
    if deep:
        return [grey_of(np.moveaxis(array, channel, -1))]
    return [array] if channel < 0 else list(np.moveaxis(array, channel, 0))


def _read_with_pillow(file: IO[bytes], path: Path, labels: bool) -> NDArray[Any]:
    try:
        # Given a name, Pillow maps an uncompressed TIFF and scrambles it if it is rotated.
        picture = Image.open(file, formats=_DECODERS)
    except Image.DecompressionBombError as error:
        raise InputError(
            f"{path} is too large. The limit is {MOST_PIXELS:,} pixels. Crop or downsample it."
        ) from error
    with picture:
        # The further frames of a JPEG are previews.
        pages = 1 if picture.format == "MPO" else getattr(picture, "n_frames", 1)
        check_size(picture.size, path)
        check_size((pages, *picture.size), path)
        planes = []
        for page in range(pages):
            picture.seek(page)
            check_size(picture.size, path)
            ImageOps.exif_transpose(picture, in_place=True)
            planes.append(_labels_of(picture, path) if labels else np.asarray(_grey(picture)))
    return _stack_slices(planes, path) if pages > 1 else planes[0]


def _on_black(picture: Image.Image) -> Image.Image:
    """The picture in RGB, with what is transparent as dark as the air around a head."""
    if not picture.has_transparency_data:
        return picture.convert("RGB")
    black = Image.new("RGBA", picture.size, "black")
    return Image.alpha_composite(black, picture.convert("RGBA")).convert("RGB")


def _is_over_8_bits(picture: Image.Image) -> bool:
    return picture.mode.startswith(("I", "F"))


def _grey(picture: Image.Image) -> Image.Image:
    if _is_over_8_bits(picture) or (picture.mode == "L" and not picture.has_transparency_data):
        return picture
    opaque = picture.mode == "RGBA" and picture.getchannel("A").getextrema()[0] == 255
    plain = opaque or (picture.mode == "RGB" and not picture.has_transparency_data)
    return (picture if plain else _on_black(picture)).convert("L")


def _labels_of(picture: Image.Image, path: Path) -> NDArray[Any]:
    if picture.format in ("JPEG", "MPO"):
        return _binary_jpeg(np.asarray(_grey(picture)), path)
    if _is_over_8_bits(picture) or picture.mode in ("1", "L"):
        return np.asarray(picture).astype(np.uint8) if picture.mode == "1" else np.asarray(picture)
    if picture.mode == "P":
        return _palette_labels(picture)
    colours = np.asarray(picture.convert("RGBA"))
    opaque = colours[..., 3] > 0
    colours = colours[..., :3] * opaque[..., None]
    if not colours.any() and not opaque.all():  # The mask is black on a transparent background.
        return opaque.astype(np.uint8)
    if (colours == colours[..., :1]).all():
        return colours[..., 0]
    painted = colours.any(axis=-1)
    if np.ptp(colours[painted], axis=0).any():
        raise InputError(
            f"{path} has several colours, which do not say their class numbers. "
            "Save the mask as a grey or palette PNG."
        )
    return painted.astype(np.uint8)


def _palette_labels(picture: Image.Image) -> NDArray[Any]:
    """A palette's indices, unless it only packs the values of a grey mask, as optimisers do."""
    indices, colours = np.asarray(picture), np.asarray(picture.convert("RGB"))
    grey = colours[..., 0]
    if (colours == grey[..., None]).all():
        reordered = (indices[grey == 0] != 0).any()
        if reordered or 0 < grey.max() < _DARKEST_VISIBLE_GREY:
            return grey
    return indices


def _binary_jpeg(grey: NDArray[Any], path: Path) -> NDArray[Any]:
    top = int(grey.max())
    blurred = np.mean((grey > top / 4) & (grey < top * 3 / 4))
    if top and (top < 4 * _DARKEST_VISIBLE_GREY or blurred > _MOST_BLURRED):
        raise InputError(
            f"{path} is a JPEG, whose compression changes class numbers, and it is not plain "
            "black and white. Save the mask as PNG."
        )
    return (grey > top / 2).astype(np.uint8)


def _stack_slices(planes: Sequence[NDArray[Any]], path: Path) -> NDArray[Any]:
    if len(shapes := {plane.shape for plane in planes}) > 1:
        sizes = " and ".join(" × ".join(map(str, shape)) for shape in sorted(shapes)[:2])
        raise InputError(f"The slices of {path} differ in size: {sizes}. Open them one by one.")
    return np.stack(planes)


def _as_picture(image: NDArray[Any], grid: Grid) -> NDArray[Any]:
    """A slice in its own axis order, unless ITK made it from a picture and so swapped the axes."""
    plane = image.reshape(grid.slice_shape or ())
    swapped = grid.rearrange(image, _grid_of(plane.shape[::-1]))
    return plane if swapped is None else swapped


def write_png(
    path: Path, images: Mapping[str, NDArray[Any]], grid: Grid, legend: Legend | None = None
) -> None:
    """Write one slice. Values that 16 bits cannot hold are stretched to fill them."""
    (plane,) = (_as_picture(image, grid) for image in images.values())
    if plane.dtype not in (np.uint8, np.uint16):
        finite = np.isfinite(plane)
        low, high = (
            (float(plane[finite].min()), float(plane[finite].max())) if finite.any() else (0, 0)
        )
        values, top = np.where(finite, plane, low), np.iinfo(np.uint16).max
        if low < 0 or high > top or (values % 1).any():
            values = np.round((values - low) * (top / (high - low or 1)))
        plane = values.astype(np.uint16)
    text = PngInfo()
    if legend is not None:
        text.add_text(PROGRAM, legend.to_json())
    Image.fromarray(plane).save(path, format="PNG", compress_level=3, pnginfo=text)


def write_tiff(
    path: Path, images: Mapping[str, NDArray[Any]], grid: Grid, legend: Legend | None = None
) -> None:
    """Write the arrays exactly, with one page per index of the first axis."""
    import tifffile

    arrays = [_as_picture(image, grid) if image.ndim == 2 else image for image in images.values()]
    axes = "ZYX"[-len(grid.shape) :]
    voxels, axes = (np.stack(arrays), "C" + axes) if len(arrays) > 1 else (arrays[0], axes)
    tifffile.imwrite(
        path,
        voxels,
        photometric="minisblack",
        compression="zlib",
        compressionargs={"level": 1},
        metadata={"axes": axes},
        extratags=[(_LEGEND_TAG, "s", 0, legend.to_json(), True)] if legend else [],
    )


def read_slices(folder: Path, files: Sequence[Path], *, labels: bool = False) -> ImageData:
    """Stack a folder's pictures in the order of their numbers, as (slice, row, column)."""
    planes: list[NDArray[Any]] = []
    for file in _in_order(folder, files):
        announce("Reading slices")
        picture = read_picture(file, labels=labels)
        if len(picture.images) > 1 or len(picture.grid.shape) > 2:
            raise InputError(f"{file} holds more than one slice. Open it by itself.")
        check_size((len(files), *picture.grid.shape), folder)
        planes += picture.images
    volume = _stack_slices(planes, folder)
    return ImageData([volume], _grid_of(volume.shape), folder.resolve().name)


def _in_order(folder: Path, files: Sequence[Path]) -> list[Path]:
    parts = [re.split(r"(\d+)", stem(file).lower()) for file in files]
    varying = [at for at, column in enumerate(zip(*parts, strict=False)) if len(set(column)) > 1]
    # Numbers are at the odd places of a split name.
    if len(set(map(len, parts))) > 1 or len(varying) != 1 or varying[0] % 2 == 0:
        raise InputError(
            f"The pictures in {folder} are not one run of numbered slices ({files[0].name}, "
            f"{files[-1].name}). Choose one picture, or put each run in its own folder."
        )
    numbered = sorted(
        (int(each[varying[0]]), file) for each, file in zip(parts, files, strict=True)
    )
    step = min(after[0] - before[0] for before, after in pairwise(numbered))
    for (before, first), (after, second) in pairwise(numbered):
        if step == 0 and before == after:
            raise InputError(f"{first} and {second.name} are both slice {after}. Remove one.")
        if step and after - before > step:
            span = " to ".join(map(str, sorted({before + step, max(after - step, before + step)})))
            raise InputError(
                f"Slice {span} is missing from {folder}, between {first.name} and {second.name}. "
                "Add it, or open one picture."
            )
    return [file for _, file in numbered]
