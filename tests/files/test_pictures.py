import struct
import zlib
from concurrent.futures import ThreadPoolExecutor

import imagecodecs
import numpy as np
import pytest
import tifffile
from PIL import Image

import napari_brainseg as bs
from napari_brainseg.files.scans.labels import read_labels

BANDS = np.tile(np.repeat([50, 120, 200], [10, 11, 11]).astype(np.uint8), (32, 1))
CLASSES = np.repeat([[0, 1, 2, 4]], 4, axis=0).astype(np.uint8)


def shown(path):
    (image,) = bs.read(path).images.values()
    return image


@pytest.mark.parametrize("ending", [".png", ".tif"])
def test_sixteen_bits_are_kept(tmp_path, ending):
    values = np.array([[0, 255], [256, 65535]], np.uint16)
    Image.fromarray(values).save(tmp_path / f"a{ending}")
    np.testing.assert_array_equal(shown(tmp_path / f"a{ending}"), values)


@pytest.mark.parametrize(
    "name",
    [
        "L.png",
        "LA.png",
        "RGB.png",
        "RGBA.png",
        "P.png",
        "CMYK.tif",
        "LA.tif",
        "RGB.tif",
        "P.bmp",
        "P.gif",
    ],
)
def test_every_mode_of_a_grey_picture_is_the_same(tmp_path, name):
    Image.fromarray(BANDS).convert(name.split(".")[0]).save(tmp_path / name)
    np.testing.assert_array_equal(shown(tmp_path / name), BANDS)
    np.testing.assert_array_equal(bs.cluster(tmp_path / name).labels, bs.cluster(BANDS).labels)


@pytest.mark.parametrize("mode", ["L", "RGB", "CMYK"])
def test_jpeg_under_any_name(tmp_path, mode):
    for name in ("SLICE.JPEG", "wrong.png", "wrong.dcm", "bare"):
        Image.fromarray(BANDS).convert(mode).save(tmp_path / name, "JPEG", quality=100)
        np.testing.assert_allclose(shown(tmp_path / name), BANDS, atol=3)


@pytest.mark.parametrize("ending", [".jpg", ".png", ".tif"])
@pytest.mark.parametrize(("code", "turns"), [(3, 2), (6, -1), (8, 1)])
def test_exif_rotation(tmp_path, ending, code, turns):
    exif = Image.Exif()
    exif[0x0112] = code
    Image.fromarray(BANDS[:16]).save(tmp_path / f"a{ending}", exif=exif, quality=100)
    np.testing.assert_allclose(shown(tmp_path / f"a{ending}"), np.rot90(BANDS[:16], turns), atol=3)


@pytest.mark.parametrize("samples", [2, 3, 4])
def test_sixteen_bit_colour_is_kept(tmp_path, samples):
    grey = BANDS.astype(np.uint16) + 300
    layers = [grey] * (1 if samples == 2 else 3) + [np.full_like(grey, 65535)] * (samples != 3)
    (tmp_path / "a.png").write_bytes(imagecodecs.png_encode(np.dstack(layers)))
    tifffile.imwrite(tmp_path / "a.tif", np.dstack([grey] * 3), photometric="rgb")
    for path in tmp_path.iterdir():
        np.testing.assert_array_equal(shown(path), grey)


def test_what_is_transparent_is_dark(tmp_path):
    Image.fromarray(np.array([[[255, 0], [200, 255]]] * 2, np.uint8)).save(tmp_path / "a.png")
    assert shown(tmp_path / "a.png")[0].tolist() == [0, 200]


def test_white_is_zero_tiff(tmp_path):
    tifffile.imwrite(tmp_path / "a.tif", 255 - BANDS, photometric="miniswhite")
    np.testing.assert_array_equal(shown(tmp_path / "a.tif"), BANDS)


@pytest.mark.parametrize("kind", [np.int16, np.int64, np.float64])
@pytest.mark.parametrize("compression", [None, "lzw"])
def test_tiff_stacks(tmp_path, kind, compression):
    stack = (np.arange(60).reshape(3, 5, 4) - 9).astype(kind)
    tifffile.imwrite(tmp_path / "a.tif", stack, photometric="minisblack", compression=compression)
    np.testing.assert_array_equal(shown(tmp_path / "a.tif"), stack)


def palette_picture(indices, colours):
    picture = Image.fromarray(indices)
    picture.putpalette(np.ravel(colours).tolist())
    return picture


@pytest.mark.parametrize(
    "picture",
    [
        Image.fromarray(CLASSES),
        Image.fromarray(CLASSES).convert("RGBA"),
        Image.fromarray(CLASSES.astype(np.uint16)),
        palette_picture(CLASSES, [(0, 0, 0), (255, 0, 0), (0, 255, 0), (9, 9, 9), (0, 0, 255)]),
        palette_picture(CLASSES, np.repeat([0, 60, 120, 180, 240], 3)),
        palette_picture(
            np.repeat([[3, 2, 1, 0]], 4, 0).astype(np.uint8), np.repeat([4, 2, 1, 0], 3)
        ),
    ],
)
def test_a_mask_keeps_its_class_numbers(tmp_path, picture):
    picture.save(tmp_path / "a.png")
    np.testing.assert_array_equal(read_labels(tmp_path / "a.png")[0], CLASSES)


def test_two_tone_masks(tmp_path):
    inside = np.hypot(*np.ogrid[-32:32, -32:32]) < 20
    Image.fromarray(inside).save(tmp_path / "bits.png")
    Image.fromarray(inside).convert("L").save(tmp_path / "lossy.jpg")
    Image.fromarray((inside[..., None] * [255, 0, 0]).astype(np.uint8)).save(tmp_path / "red.png")
    for path in tmp_path.iterdir():
        np.testing.assert_array_equal(read_labels(path)[0], inside)


def test_masks_that_have_lost_their_numbers(tmp_path):
    Image.fromarray(BANDS).save(tmp_path / "a.jpg")
    Image.fromarray(np.eye(3, dtype=np.uint8)[CLASSES % 3] * 255).save(tmp_path / "b.png")
    for path in tmp_path.iterdir():
        with pytest.raises(bs.InputError, match="Save the mask as"):
            read_labels(path)


def test_numbered_slices(tmp_path):
    for number in range(8, 13):
        Image.fromarray(BANDS + number).save(tmp_path / f"case7_{number}.png")
        Image.fromarray(BANDS // 100).save(tmp_path / f"case7_{number}_mask.png")
    assert (shown(tmp_path)[:, 0, 0] - 50).tolist() == [8, 9, 10, 11, 12]
    assert read_labels(tmp_path)[0].max() == 2
    (tmp_path / "case7_10.png").unlink()
    with pytest.raises(bs.InputError, match="Slice 10 is missing"):
        bs.read(tmp_path)
    Image.fromarray(BANDS[1:]).save(tmp_path / "case7_10.png")
    with pytest.raises(bs.InputError, match="differ in size"):
        bs.read(tmp_path)


@pytest.mark.parametrize("names", [(), ("cat", "dog"), ("a1_1", "a1_2", "a2_1")])
def test_other_folders_are_not_stacked(tmp_path, names):
    for name in names:
        Image.fromarray(BANDS).save(tmp_path / f"{name}.png")
    with pytest.raises(bs.InputError, match="Choose"):
        bs.read(tmp_path)


@pytest.mark.filterwarnings("ignore::PIL.Image.DecompressionBombWarning")
@pytest.mark.parametrize("side", [10_000, 50_000])
def test_a_huge_picture_is_refused_from_its_header(tmp_path, side):
    Image.fromarray(BANDS).save(tmp_path / "a.png")
    content = bytearray((tmp_path / "a.png").read_bytes())
    content[16:24] = struct.pack(">2I", side, side)
    content[29:33] = struct.pack(">I", zlib.crc32(content[12:29]))
    (tmp_path / "a.png").write_bytes(content)
    with pytest.raises(bs.InputError, match="too large"):
        bs.read(tmp_path / "a.png")


@pytest.mark.parametrize("writer", ["tifffile", "pillow"])
def test_a_stack_that_is_cut_between_pages_is_refused(tmp_path, writer):
    path, pages = tmp_path / "a.tif", [Image.fromarray(BANDS)] * 6
    if writer == "pillow":
        pages[0].save(path, save_all=True, append_images=pages[1:])
    else:
        tifffile.imwrite(path, np.array(pages), compression="zlib")
    assert shown(path).shape == (6, 32, 32)
    with tifffile.TiffFile(path) as file:
        cut = file.pages[4].offset
    path.write_bytes(path.read_bytes()[:cut])
    with pytest.raises(bs.InputError, match="truncated"):
        bs.read(path)


def test_black_paint_on_a_transparent_sheet(tmp_path):
    sheet = np.zeros((*BANDS.shape, 4), np.uint8)
    sheet[BANDS == 120, 3] = 255
    Image.fromarray(sheet).save(tmp_path / "a.png")
    np.testing.assert_array_equal(read_labels(tmp_path / "a.png")[0], BANDS == 120)


def test_a_folder_of_one_picture_and_its_truth(tmp_path):
    Image.fromarray(BANDS).save(tmp_path / "t1ce.png")
    Image.fromarray(BANDS // 100).save(tmp_path / "truth.png")
    np.testing.assert_array_equal(bs.read(tmp_path).images["t1ce"], BANDS)
    np.testing.assert_array_equal(read_labels(tmp_path)[0], BANDS // 100)


def test_a_fault_in_another_threads_tiff_is_not_taken_for_ours(tmp_path, monkeypatch):
    asarray = tifffile.TiffPageSeries.asarray

    def meanwhile(series):
        with ThreadPoolExecutor(1) as pool:
            pool.submit(tifffile.logger().error, "invalid page offset")
        return asarray(series)

    tifffile.imwrite(tmp_path / "a.tif", BANDS)
    monkeypatch.setattr(tifffile.TiffPageSeries, "asarray", meanwhile)
    np.testing.assert_array_equal(shown(tmp_path / "a.tif"), BANDS)
