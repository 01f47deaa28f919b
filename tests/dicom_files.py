"""Small DICOM files, made to order."""

import numpy as np
from pydicom import Dataset, uid
from pydicom.dataset import FileMetaDataset

AXIAL = (1, 0, 0, 0, 1, 0)
STUDY, FRAME_OF_REFERENCE = uid.generate_uid(), uid.generate_uid()


def item(**elements):
    dataset = Dataset()
    for keyword, value in elements.items():
        setattr(dataset, keyword, value)
    return dataset


def image(pixels, **elements):
    """An MR image of `pixels`, which are (row, column) or (frame, row, column)."""
    file = item(
        SOPClassUID=uid.MRImageStorage,
        StudyInstanceUID=STUDY,
        FrameOfReferenceUID=FRAME_OF_REFERENCE,
        SeriesInstanceUID=uid.generate_uid(),
        Modality="MR",
        ImageType=["ORIGINAL", "PRIMARY"],
        ImagePositionPatient=[0, 0, 0],
        ImageOrientationPatient=list(AXIAL),
        PixelSpacing=[1, 1],
        SliceThickness=1,
    )
    file.file_meta = FileMetaDataset()
    file.set_pixel_data(np.ascontiguousarray(pixels), "MONOCHROME2", 8 * pixels.dtype.itemsize)
    file.update(item(**elements))
    return file


def save(file, path):
    path.parent.mkdir(parents=True, exist_ok=True)
    file.save_as(path, enforce_file_format=True)
    return path


def decimals(values):
    return [f"{value:.6f}" for value in values]


def write_series(folder, planes, heights=None, *, prefix="IM", orientation=AXIAL, **elements):
    """One file per (row, column) plane, at `heights` along the normal (by default 2 mm apart)."""
    normal = np.cross(orientation[:3], orientation[3:])
    heights = 2.0 * np.arange(len(planes)) if heights is None else heights
    shared = {
        "SeriesInstanceUID": uid.generate_uid(),
        "ImageOrientationPatient": decimals(orientation),
    }
    paths = []
    for number, (plane, height) in enumerate(zip(planes, heights, strict=True), 1):
        own = {"ImagePositionPatient": decimals(normal * height), "InstanceNumber": number}
        paths.append(save(image(plane, **shared | own | elements), folder / f"{prefix}{number}"))
    return paths


def enhanced(planes, heights, slopes, times=None, **elements):
    """An enhanced MR image whose frames each have their own position and slope."""
    file = image(planes, SOPClassUID=uid.EnhancedMRImageStorage, **elements)
    del file.ImagePositionPatient, file.ImageOrientationPatient, file.PixelSpacing
    orientation = item(ImageOrientationPatient=list(AXIAL))
    file.SharedFunctionalGroupsSequence = [item(PlaneOrientationSequence=[orientation])]
    file.PerFrameFunctionalGroupsSequence = [
        item(
            PlanePositionSequence=[item(ImagePositionPatient=[5, 6, height])],
            PixelMeasuresSequence=[item(PixelSpacing=[0.5, 0.75], SliceThickness=2)],
            PixelValueTransformationSequence=[item(RescaleSlope=slope, RescaleIntercept=-1)],
            FrameContentSequence=[item(TemporalPositionIndex=time)],
        )
        for height, slope, time in zip(heights, slopes, times or [1] * len(planes), strict=True)
    ]
    return file
