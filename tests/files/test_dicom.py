import shutil
import struct

import imagecodecs
import nibabel as nib
import numpy as np
import pydicom
import pytest
import SimpleITK as sitk
from dicom_files import decimals, enhanced, image, item, save, write_series
from hypothesis import given
from hypothesis import strategies as st
from pydicom import uid
from pydicom.encaps import encapsulate
from scipy.spatial.transform import Rotation

import napari_brainseg as bs
from napari_brainseg.files.formats import holds_dicom
from napari_brainseg.files.scans.assembling import read_all
from napari_brainseg.files.scans.labels import labels_on
from napari_brainseg.files.writing import write_labels

RAMP = np.arange(64, dtype=np.uint16).reshape(8, 8)


def filled(*values):
    return [np.full((8, 8), value, np.uint16) for value in values]


def only(scan):
    (voxels,) = scan.images.values()
    return voxels


def noise(shape=(4, 6, 8)):
    return np.random.default_rng(0).integers(0, 1000, shape).astype(np.uint16)


@pytest.mark.parametrize("instance", [1, None])
def test_slices_are_ordered_by_position(tmp_path, instance):
    write_series(tmp_path, filled(30, 10, 20), [4, 0, 2], InstanceNumber=instance)
    scan = bs.read(tmp_path)
    assert only(scan)[0, 0].tolist() == [10, 20, 30]
    np.testing.assert_allclose(scan.grid.affine[:3, 2], [0, 0, 2])


@given(st.integers(0, 1000))
def test_any_orientation_agrees_with_itk(tmp_path_factory, seed):
    folder = tmp_path_factory.mktemp("series")
    orientation = Rotation.random(rng=seed).as_matrix()[:2].ravel()
    options = {"PixelSpacing": [0.5, 1.25], "RescaleSlope": 2, "RescaleIntercept": -30}
    write_series(folder, noise(), [9, 3, 0, 6], orientation=orientation, **options)
    theirs = sitk.ReadImage(sitk.ImageSeriesReader.GetGDCMSeriesFileNames(str(folder)))
    sitk.WriteImage(theirs, folder / "itk.nii")
    scan, reference = bs.read(folder), nib.load(folder / "itk.nii")
    np.testing.assert_array_equal(only(scan), reference.get_fdata())
    np.testing.assert_allclose(scan.grid.affine, reference.affine, atol=1e-3)


def test_gantry_tilt_is_kept_as_shear(tmp_path):
    for at, plane in enumerate(noise()):
        own = {"SeriesInstanceUID": "1.2", "ImagePositionPatient": [0, at * 0.5, at * 2]}
        save(image(plane, **own), tmp_path / f"{at}.dcm")
    result = bs.cluster(tmp_path)
    np.testing.assert_allclose(result.grid.affine[:3, 2], [0, -0.5, 2])
    result.save(tmp_path / "seg.dcm")
    np.testing.assert_array_equal(labels_on(tmp_path / "seg.dcm", result.grid), result.labels)


def test_two_series_are_never_stacked(tmp_path):
    write_series(tmp_path, filled(10, 10, 10), prefix="a", SeriesNumber=3)
    write_series(tmp_path, filled(20, 20, 20, 20), prefix="b", SeriesNumber=7)
    assert [only(scan).shape for scan in read_all(tmp_path)] == [(8, 8, 3), (8, 8, 4)]
    with pytest.raises(bs.InputError, match=r"(?s)3: .*3 slices.*7: .*4 slices.*--series"):
        bs.read(tmp_path)
    assert (only(bs.read(tmp_path, series=7)) == 20).all()
    assert only(bs.read(tmp_path / "a2")).shape == (8, 8, 3)
    with pytest.raises(bs.InputError, match="no number 5"):
        bs.read(tmp_path, series=5)
    with pytest.raises(bs.InputError, match="not understood"):
        bs.read(tmp_path, series="flare=3")


@pytest.fixture
def study(tmp_path):
    series = {
        1: {"SeriesDescription": "t2 localizer"},
        2: {"SeriesDescription": "Ax T2 FLAIR"},
        3: {"SeriesDescription": "t1_mprage_sag"},
        4: {"SeriesDescription": "t1_mprage_sag", "ContrastBolusAgent": "Gadovist"},
        5: {"RepetitionTime": 4000, "EchoTime": 100, "ScanningSequence": "SE"},
        6: {"SeriesDescription": "FLAIR cor", "ImageType": ["DERIVED", "SECONDARY"]},
        7: {"SeriesDescription": "t2 flair", "ImageType": ["ORIGINAL", "PRIMARY", "LOCALIZER"]},
    }
    for number, elements in series.items():
        planes = filled(*[number] * 4)
        write_series(tmp_path / "a" / f"S{number}", planes, SeriesNumber=number, **elements)
    (tmp_path / "README.txt").write_text("not an image")
    (tmp_path / "a" / "S2" / "._IM1").write_bytes(b"\0" * 200)
    report = image(RAMP, SOPClassUID=uid.BasicTextSRStorage, Modality="SR")
    del report.PixelData
    save(report, tmp_path / "report")
    return tmp_path


def test_a_study_gives_its_contrasts_and_says_which(study):
    scan = bs.read(study)
    taken = {name: int(voxels.max()) for name, voxels in scan.images.items()}
    assert taken == {"flair": 2, "t1": 3, "t1ce": 4, "t2": 5}
    assert all(f"series {number} " in " ".join(scan.notes) for number in taken.values())
    assert [int(only(scan).max()) for scan in read_all(study)] == [2, 3, 4, 5, 6]
    assert only(bs.read(t2=study)).max() == 5
    assert bs.read(study, series="flair=6, t1ce=3").images["t1ce"].max() == 3
    assert holds_dicom(study)


def test_a_repeated_contrast_is_for_the_user_to_choose(study):
    write_series(study / "again", filled(8, 8, 8, 8), SeriesNumber=8, SeriesDescription="FLAIR")
    with pytest.raises(bs.InputError, match="2 series that may be the FLAIR"):
        bs.read(study)


def test_two_patients_are_not_mixed(tmp_path):
    write_series(tmp_path / "a", filled(1, 1), SeriesDescription="FLAIR", PatientID="A")
    write_series(tmp_path / "b", filled(2, 2), SeriesDescription="T2", PatientID="B")
    with pytest.raises(bs.InputError, match="more than one patient"):
        bs.read(tmp_path)


def test_a_dual_echo_series_is_a_pd_and_a_t2(tmp_path):
    shared = {"SeriesInstanceUID": "1.2", "RepetitionTime": 3000, "SeriesDescription": "pd+t2"}
    write_series(tmp_path, filled(1, 1, 1), prefix="a", EchoTime=15, **shared)
    write_series(tmp_path, filled(2, 2, 2), prefix="b", EchoTime=100, **shared)
    assert {name: each.max() for name, each in bs.read(tmp_path).images.items()} == {
        "t2": 2,
        "pd": 1,
    }


def test_repeated_positions_are_volumes_in_order(tmp_path):
    write_series(tmp_path, filled(1, 2, 3, 4, 5, 6), [0, 2] * 3)
    bs.read(tmp_path).save(tmp_path / "all.nii")
    assert nib.load(tmp_path / "all.nii").get_fdata()[0, 0].tolist() == [[1, 3, 5], [2, 4, 6]]
    (tmp_path / "IM6").unlink()
    with pytest.raises(bs.InputError, match="missing"):
        bs.read(tmp_path)


def test_copies_and_a_scout_within_the_series_are_dropped(tmp_path):
    paths = write_series(tmp_path, filled(1, 2, 3, 4), SeriesInstanceUID="1.2")
    shutil.copy(paths[0], tmp_path / "IM1 (copy)")
    write_series(tmp_path, filled(2), [2], prefix="again", SeriesInstanceUID="1.2")
    sagittal = {"orientation": (0, 1, 0, 0, 0, -1), "SeriesInstanceUID": "1.2"}
    write_series(tmp_path, filled(9), prefix="scout", **sagittal)
    assert only(bs.read(tmp_path))[0, 0].tolist() == [1, 2, 3, 4]


@pytest.mark.parametrize(
    ("heights", "said"),
    [
        ([0, 2, 6, 8], "2 mm gaps there is a 4 mm gap between IM2 and IM3, with 1 missing at 4 mm"),
        ([0, 2, 8], "2 missing at 4, 6 mm"),
        ([0, 2, 4, 7], "a 3 mm gap between IM3 and IM4"),
    ],
)
def test_missing_and_uneven_slices_are_named(tmp_path, heights, said):
    write_series(tmp_path, filled(*heights), heights)
    for opener in (bs.read, read_all):
        with pytest.raises(bs.InputError, match=said):
            opener(tmp_path)


def test_rounded_positions_are_even(tmp_path):
    write_series(tmp_path, filled(*range(9)), np.round(np.arange(9) * 0.9375, 1))
    assert bs.read(tmp_path).grid.spacing[2] == pytest.approx(0.9375)


def test_one_faulty_series_does_not_hide_the_others(tmp_path):
    write_series(tmp_path / "a", filled(1, 1, 1, 1), [0, 2, 6, 8])
    write_series(tmp_path / "b", filled(2, 2))
    (scan,) = read_all(tmp_path)
    assert "missing" in scan.notes[0]


@pytest.mark.parametrize("kept", [0, 100, 140, 400, -130, -10])
def test_a_truncated_end_slice_is_not_dropped(tmp_path, kept):
    last = write_series(tmp_path, filled(1, 2, 3))[-1].rename(tmp_path / "IM3.dcm")
    last.write_bytes(last.read_bytes()[:kept])
    with pytest.raises(bs.InputError, match="IM3"):
        bs.read(tmp_path)


@pytest.mark.parametrize("kind", [np.uint8, np.int16])
def test_monochrome1_is_inverted_once(tmp_path, kind):
    low, high = np.iinfo(kind).min, np.iinfo(kind).max
    dark_left = np.tile(np.repeat([low, high], 4).astype(kind), (8, 1))
    first = save(image(dark_left, PhotometricInterpretation="MONOCHROME1"), tmp_path / "a.dcm")
    second = save(image(dark_left[:, ::-1]), tmp_path / "b.dcm")
    np.testing.assert_array_equal(only(bs.read(first)), dark_left[:, ::-1])
    found = [bs.cluster(path, n_clusters=2).labels for path in (first, second)]
    np.testing.assert_array_equal(*found)


ENCODERS = {
    uid.JPEGLosslessSV1: lambda pixels: imagecodecs.jpeg8_encode(
        pixels, lossless=True, bitspersample=16
    ),
    uid.JPEGLSLossless: imagecodecs.jpegls_encode,
    uid.JPEG2000Lossless: lambda pixels: imagecodecs.jpeg2k_encode(pixels, 0, codecformat="j2k"),
}


@pytest.mark.parametrize("syntax", ENCODERS)
@pytest.mark.parametrize("kind", [np.uint16, np.int16])
def test_lossless_compressions(tmp_path, syntax, kind):
    pixels = (noise((2, 32, 32)).astype(int) - 500 * (kind == np.int16)).astype(kind)
    file = image(pixels, SpacingBetweenSlices=2)
    file.PixelData = encapsulate([ENCODERS[syntax](plane.view(np.uint16)) for plane in pixels])
    file.file_meta.TransferSyntaxUID = syntax
    np.testing.assert_array_equal(only(bs.read(save(file, tmp_path / "a"))), pixels.T)


def test_rle_is_read_and_mpeg_is_named(tmp_path):
    file = image(RAMP)
    file.compress(uid.RLELossless)
    save(file, tmp_path / "rle.dcm")
    file.file_meta.TransferSyntaxUID = uid.MPEG2MPML
    save(file, tmp_path / "film.dcm")
    np.testing.assert_array_equal(only(bs.read(tmp_path / "rle.dcm")), RAMP)
    with pytest.raises(bs.InputError, match=r"film\.dcm.*MPEG2"):
        bs.read(tmp_path / "film.dcm")


@pytest.mark.parametrize(
    "syntax",
    [uid.ImplicitVRLittleEndian, uid.DeflatedExplicitVRLittleEndian, uid.ExplicitVRBigEndian, None],
)
def test_uncompressed_encodings(tmp_path, syntax):
    pixels = noise((40, 50))
    file = image(pixels)
    if syntax is None:  # neither preamble nor meta information
        del file.file_meta
        file.save_as(tmp_path / "a", implicit_vr=True)
    else:
        file.file_meta.TransferSyntaxUID = syntax
        file.PixelData = pixels.astype("<u2" if syntax.is_little_endian else ">u2").tobytes()
        pydicom.dcmwrite(tmp_path / "a", file, enforce_file_format=True)
    np.testing.assert_array_equal(only(bs.read(tmp_path / "a")), pixels)


@pytest.mark.parametrize(("signed", "expected"), [(0, [4095, 5]), (1, [-1, 5])])
def test_unused_high_bits_are_ignored(tmp_path, signed, expected):
    pixels = np.array([[0x0FFF, 0x8005]] * 2, np.uint16)
    file = image(pixels, BitsStored=12, HighBit=11, PixelRepresentation=signed)
    assert only(bs.read(save(file, tmp_path / "a")))[0].tolist() == expected


def test_enhanced_frames_have_their_own_place_and_slope(tmp_path):
    scan = bs.read(
        save(enhanced(np.array(filled(1, 2, 3)), [4, 0, 2], [10, 0.5, 1]), tmp_path / "a")
    )
    assert only(scan)[0, 0].tolist() == [0, 2, 9]
    expected = [[-0.75, 0, 0, -5], [0, -0.5, 0, -6], [0, 0, 2, 0]]
    np.testing.assert_allclose(scan.grid.affine[:3], expected)


def test_a_mosaic_is_unpacked(tmp_path):
    def entry(name, vr, *values):
        items = b"".join(struct.pack("<4i8s", 8, 8, 77, 8, str(each).encode()) for each in values)
        return struct.pack("<64si4s3i", name, len(values), vr, 0, len(values), 77) + items

    planes = noise((4, 6, 8))
    file = image(np.block([[*planes[:2]], [*planes[2:]]]), ImageType=["ORIGINAL", "MOSAIC"])
    header = entry(b"NumberOfImagesInMosaic", b"US", 3) + entry(
        b"SliceNormalVector", b"FD", 0, 0, 1
    )
    block = file.private_block(0x29, "SIEMENS CSA HEADER", create=True)
    block.add_new(0x10, "OB", b"SV10\4\3\2\1" + struct.pack("<2I", 2, 77) + header)
    scan = bs.read(save(file, tmp_path / "a"))
    np.testing.assert_array_equal(only(scan), planes[:3].T)
    np.testing.assert_allclose(scan.grid.affine[:3, 3], [-4, -3, 0])


def test_names_do_not_matter(tmp_path):
    paths = write_series(tmp_path / "Schädel 脑", noise((3, 8, 8)))
    for source in (tmp_path, paths[0].parent, paths[1], paths):
        np.testing.assert_array_equal(only(bs.read(source)), noise((3, 8, 8)).T)


def test_slices_without_geometry_get_no_millimetres(tmp_path):
    absent = dict.fromkeys(("ImagePositionPatient", "ImageOrientationPatient", "PixelSpacing"))
    write_series(tmp_path, filled(*range(11)), **absent)
    scan = bs.read(tmp_path)
    assert only(scan)[0, 0].tolist() == list(range(11))
    assert not scan.grid.sized


def test_a_huge_header_is_refused(tmp_path):
    save(image(RAMP, Rows=60000, Columns=60000), tmp_path / "a")
    with pytest.raises(bs.InputError, match="too large"):
        bs.read(tmp_path)


PATIENT = {"PatientName": "Zebediah", "PatientID": "QX77123", "PatientBirthDate": "19310204"}


def sources(folder):
    oblique = Rotation.from_euler("xz", [20, 100], degrees=True).as_matrix()[:2].ravel()
    write_series(folder / "classic", noise(), [6, 4, 2, 0], orientation=oblique, **PATIENT)
    write_series(folder / "slice", noise()[:1], PixelSpacing=decimals([0.5, 2]), **PATIENT)
    save(enhanced(noise(), [4, 0, 2, 6], [1] * 4, **PATIENT), folder / "enhanced" / "a")
    save(enhanced(noise(), [0, 2, 0, 2], [1] * 4, [1, 1, 2, 2], **PATIENT), folder / "timed" / "a")


@pytest.mark.parametrize("kind", ["classic", "slice", "enhanced", "timed"])
def test_seg_lies_on_its_source_and_carries_the_patient(tmp_path, kind):
    sources(tmp_path)
    scan = bs.read(tmp_path / kind, series=2 if kind == "timed" else None)
    labels = np.digitize(only(scan), [400, 700]) * 3 // 2  # 0, 1 and 3
    write_labels(tmp_path / "seg.dcm", labels, scan.grid, names={1: "core", 3: "rim"})

    seg = pydicom.dcmread(tmp_path / "seg.dcm")
    assert {key: seg[key].value for key in PATIENT} == PATIENT
    assert [each.SegmentLabel for each in seg.SegmentSequence] == ["core", "label 2", "rim"]
    shared, found = seg.SharedFunctionalGroupsSequence[0], np.zeros_like(np.atleast_3d(labels))
    across, down = np.reshape(shared.PlaneOrientationSequence[0].ImageOrientationPatient, (2, 3))
    steps = np.array([down, across]) * np.c_[shared.PixelMeasuresSequence[0].PixelSpacing]
    for plane, own in zip(seg.pixel_array, seg.PerFrameFunctionalGroupsSequence, strict=True):
        world = np.argwhere(plane) @ steps + own.PlanePositionSequence[0].ImagePositionPatient
        at = nib.affines.apply_affine(np.linalg.inv(scan.grid.affine), world * [-1, -1, 1])
        found[tuple(at.round().astype(int).T)] = own.SegmentIdentificationSequence[0][
            0x62000B
        ].value
    np.testing.assert_array_equal(found.reshape(labels.shape), labels)
    np.testing.assert_array_equal(labels_on(tmp_path / "seg.dcm", scan.grid), labels)


def test_a_seg_without_its_empty_slices_is_padded(tmp_path):
    write_series(tmp_path, filled(*range(6)))
    ones = np.ones((2, 8, 8), np.uint8)
    seg = enhanced(ones, [2, 6], [1, 1], Modality="SEG", SegmentationType="BINARY")
    for own, height in zip(seg.PerFrameFunctionalGroupsSequence, [2, 6], strict=True):
        own.PlanePositionSequence = [item(ImagePositionPatient=[0, 0, height])]
        own.PixelMeasuresSequence = [item(PixelSpacing=[1, 1], SpacingBetweenSlices=2)]
        del own.PixelValueTransformationSequence
    save(seg, tmp_path / "seg.dcm")
    assert labels_on(tmp_path / "seg.dcm", bs.read(tmp_path).grid)[0, 0].tolist() == [
        0,
        1,
        0,
        1,
        0,
        0,
    ]


def test_even_an_empty_seg_refers_to_each_source_slice(tmp_path):
    write_series(tmp_path, noise())
    grid = bs.read(tmp_path).grid
    write_labels(tmp_path / "seg.dcm", np.zeros(grid.shape, np.uint8), grid)
    seg = pydicom.dcmread(tmp_path / "seg.dcm")
    assert not seg.pixel_array.any()
    derived = [frame.DerivationImageSequence[0] for frame in seg.PerFrameFunctionalGroupsSequence]
    referred = {each.SourceImageSequence[0].ReferencedSOPInstanceUID for each in derived}
    assert referred == {pydicom.dcmread(path).SOPInstanceUID for path in tmp_path.glob("IM*")}


def test_seg_needs_dicom_and_never_replaces_it(tmp_path):
    paths = write_series(tmp_path, noise())
    with pytest.raises(bs.InputError, match="read from DICOM"):
        bs.cluster(noise()).save(tmp_path / "seg.dcm")
    sibling = paths[1].rename(tmp_path / "b.dcm")
    with pytest.raises(bs.InputError, match="is an input"):
        bs.cluster(paths[0]).save(sibling, overwrite=True)


def test_the_patient_is_named_in_no_other_output(tmp_path, recwarn, caplog, capfd):
    described = {"SeriesDescription": "FLAIR Zebediah QX77123 19310204", **PATIENT}
    write_series(tmp_path / "study" / "a", noise(), **described)
    scan = bs.read(tmp_path / "study")
    result = bs.cluster(scan)
    said = [repr(scan), repr(result), repr(vars(result)), repr(scan.grid.source)]
    for ending in (".nii", ".nrrd", ".tif"):
        for each in (scan, result):
            each.save(tmp_path / f"out{ending}", overwrite=True)
            said.append((tmp_path / f"out{ending}").read_bytes().decode("latin-1"))
    result.save(tmp_path / "seg.dcm")
    write_series(tmp_path / "study" / "b", noise(), **described)
    with pytest.raises(bs.InputError) as refusal:
        bs.read(tmp_path / "study")
    said += [
        str(refusal.value),
        repr(read_all(tmp_path / "study")),
        caplog.text,
        *capfd.readouterr(),
    ]
    said += [str(warning.message) for warning in recwarn]
    assert not [secret for secret in PATIENT.values() if secret.lower() in " ".join(said).lower()]


def test_placed_slices_without_a_pixel_size(tmp_path):
    write_series(tmp_path, filled(10, 20, 30), PixelSpacing=None)
    result = bs.cluster(tmp_path)
    assert result.labels[0, 0].tolist() == [1, 2, 3]
    assert "volume_px" in bs.measure(result)
    with pytest.raises(bs.InputError, match="pixel size"):
        result.save(tmp_path / "seg.dcm")


def test_a_listing_tells_apart_series_in_folders_of_one_name(tmp_path):
    for visit in ("before", "after"):
        write_series(tmp_path / visit / "flair", filled(1, 2))
    with pytest.raises(bs.InputError, match=r"(?s)after.flair.IM1.*before.flair.IM1"):
        bs.read(tmp_path)


def test_twelve_bit_jpeg_is_read_quietly(tmp_path, capfd):
    pixels = RAMP * 60
    file = image(pixels, BitsStored=12, HighBit=11)
    file.file_meta.TransferSyntaxUID = uid.JPEGExtended12Bit
    file.PixelData = encapsulate([imagecodecs.jpeg8_encode(pixels, 100, bitspersample=12)])
    file["PixelData"].VR = "OB"
    np.testing.assert_allclose(only(bs.read(save(file, tmp_path / "a"))), pixels, atol=2)
    assert capfd.readouterr().err == ""
