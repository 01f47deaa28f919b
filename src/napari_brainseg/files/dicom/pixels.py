"""From a file's pixel data to intensities (PS3.5 section 8, PS3.3 C.7.6.3 and C.11.1)."""

import math
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from pydicom import Dataset, uid
from pydicom.encaps import generate_frames
from pydicom.pixels import apply_color_lut, apply_modality_lut, pixel_array

from napari_brainseg.core.errors import InputError
from napari_brainseg.core.progress import announce
from napari_brainseg.files.dicom.frames import DicomFrame, shape_of, short_of, tag_of, text_of
from napari_brainseg.files.loading import grey_of, reading

# pydicom decodes lossless JPEG only through a GPL library, so imagecodecs does this family.
_CODECS = {
    **dict.fromkeys(uid.JPEGTransferSyntaxes, "jpeg_decode"),
    **dict.fromkeys(uid.JPEGLSTransferSyntaxes, "jpegls_decode"),
    **dict.fromkeys(uid.JPEG2000TransferSyntaxes, "jpeg2k_decode"),
}
_LITTLE_ENDIAN = (uid.ImplicitVRLittleEndian, uid.ExplicitVRLittleEndian)
_READABLE = {*_CODECS, *uid.UncompressedTransferSyntaxes, uid.RLELossless}


def intensities(frames: Sequence[DicomFrame], *, labels: bool = False) -> NDArray[Any]:
    """The frames as (frame, row, column), rescaled, with higher values brighter."""
    by_file = defaultdict(list)
    for at, frame in enumerate(frames):
        by_file[frame.path].append((at, frame))
    rescaled = any((frame.slope, frame.intercept) != (1, 0) for frame in frames)
    stack = np.empty(0, np.float32 if rescaled else np.uint8)
    for path, members in by_file.items():
        announce("Reading DICOM")
        with reading(path, "DICOM"):
            planes = _planes(path, members[0][1].file, labels)
            if not stack.size:
                kind = planes.dtype if not rescaled else np.result_type(planes, stack)
                stack = np.empty((len(frames), *frames[0].shape), kind.newbyteorder("="))
            stack = stack.astype(np.result_type(stack, planes), copy=False)
            for at, frame in members:
                plane = _tile(planes[frame.index], frame)
                stack[at] = plane * frame.slope + frame.intercept if rescaled else plane
    return stack


def _tile(plane: NDArray[Any], frame: DicomFrame) -> NDArray[Any]:
    if frame.tile is None:
        return plane
    number, side = frame.tile
    top, left = np.multiply(divmod(number, side), frame.shape)
    return plane[top : top + frame.shape[0], left : left + frame.shape[1]]


def _syntax(path: Path, file: Dataset) -> uid.UID:
    syntax = file.file_meta.get("TransferSyntaxUID")
    if not syntax:  # A file without meta information is never compressed.
        implicit, little = file.original_encoding
        syntax = _LITTLE_ENDIAN[not implicit] if little else uid.ExplicitVRBigEndian
        file.file_meta.TransferSyntaxUID = syntax
    if syntax not in _READABLE:
        raise InputError(
            f"{path} has the transfer syntax {syntax.name} ({syntax}), which cannot be decoded. "
            "Export it uncompressed, or as RLE, JPEG, JPEG-LS or JPEG 2000."
        )
    return syntax


def _planes(path: Path, file: Dataset, labels: bool) -> NDArray[Any]:
    """All of a file's planes in grey, before rescaling."""
    syntax, photometric = _syntax(path, file), text_of(file, "PhotometricInterpretation")
    shape = shape_of(file)
    grey = photometric.startswith("MONOCHROME") or not photometric
    byte_aligned = tag_of("PixelData") in file and short_of(file, "BitsAllocated") in (8, 16, 32)
    if grey and byte_aligned and (syntax in _LITTLE_ENDIAN or syntax in _CODECS):
        planes = _integers(path, file, syntax, shape)
    elif photometric == "RGB" and syntax in (uid.JPEGLossless, uid.JPEGLosslessSV1):
        planes = grey_of(_integers(path, file, syntax, (*shape, 3)))
    else:
        planes = pixel_array(file)
        if photometric == "PALETTE COLOR" and not labels:
            planes = apply_color_lut(planes, file)
        planes = planes.reshape(*shape, -1)
        planes = planes[..., 0] if planes.shape[-1] == 1 else grey_of(planes)
    if photometric == "MONOCHROME1" and not labels:
        unsigned = planes.dtype.kind == "u"
        planes = (2**file.BitsStored - 1 if unsigned else -1) - planes
    if tag_of("ModalityLUTSequence") in file:
        planes = apply_modality_lut(planes, file)
    return planes


def _integers(path: Path, file: Dataset, syntax: uid.UID, shape: tuple[int, ...]) -> NDArray[Any]:
    allocated = short_of(file, "BitsAllocated")
    kind = np.dtype(f"<{'i' if short_of(file, 'PixelRepresentation') else 'u'}{allocated // 8}")
    element: Any = file.get_item(tag_of("PixelData"), keep_deferred=True)
    if syntax in _LITTLE_ENDIAN:
        if element.length < math.prod(shape) * kind.itemsize:
            raise ValueError("The pixel data is shorter than the image.")
        planes = np.fromfile(path, kind, math.prod(shape), offset=element.value_tell).reshape(shape)
    else:
        import imagecodecs

        decode = getattr(imagecodecs, _CODECS[syntax])
        planes = np.empty(shape, kind)
        with path.open("rb") as stream:
            stream.seek(element.value_tell)
            encoded = generate_frames(stream, number_of_frames=shape[0])
            for plane, data in zip(planes, encoded, strict=True):
                plane[:] = decode(data).reshape(plane.shape)
    # Shifting up and back drops the unused high bits, or extends the sign into them.
    if unused := allocated - (short_of(file, "BitsStored") or allocated):
        planes <<= unused
        planes >>= unused
    return planes
