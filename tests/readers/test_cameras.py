"""Files as cameras and scanners write them."""

import struct
import zlib

import imagecodecs
import numpy as np
import pytest
import tifffile
from PIL import Image, ImageOps

from jaxfew.errors import UnreadableError
from jaxfew.readers import find_images, read_image
from jaxfew.readers.images import extent_of, read_mask
from jaxfew.readers.tones import AS_STORED, Tones

PHOTO = np.random.default_rng(0).random((12, 18, 3)) * [1, 0.8, 0.6]
GREY = PHOTO[..., 0]


def deep(pixels, bits):
    return np.round(pixels * (2**bits - 1)).astype("uint16")


def png(path, values, **chunks):
    content = imagecodecs.png_encode(np.ascontiguousarray(values))
    for name, data in chunks.items():
        body = name.encode() + data
        chunk = struct.pack(">I", len(data)) + body + struct.pack(">I", zlib.crc32(body))
        content = content[:33] + chunk + content[33:]
    path.write_bytes(content)


def tiff(path, values, **options):
    tifffile.imwrite(path, values, **{"photometric": 2 if values.ndim == 3 else 1} | options)


def assert_shows(source, pixels, tones=None, atol=1 / 255):
    found = read_image(source, tones=tones or Tones.of([extent_of(source)]))
    np.testing.assert_allclose(found, np.atleast_3d(pixels) * np.ones(3), atol=atol)


@pytest.mark.parametrize("bits", range(8, 17))
@pytest.mark.parametrize("pixels", [PHOTO, GREY], ids=["colour", "grey"])
def test_every_depth_shows_the_photo(bits, pixels, tmp_path):
    for values in (deep(pixels, bits), deep(pixels, bits) << 16 - bits):
        png(tmp_path / "a.png", values)
        tiff(tmp_path / "b.tif", values, compression="lzw", predictor=True, byteorder=">")
        for source in (tmp_path / "a.png", tmp_path / "b.tif", values, values.astype(">u2")):
            assert_shows(source, pixels, atol=2 / 255)


def test_dark_photos_stay_dark():
    bright, dark = deep(PHOTO, 12), deep(PHOTO / 20, 12)
    assert_shows(dark, PHOTO / 20, Tones.of(map(extent_of, [dark, bright])))
    assert_shows(deep(PHOTO / 3, 12), PHOTO / 3)
    assert_shows(deep(PHOTO / 10, 12) << 4, PHOTO / 10)


def test_the_models_of_older_versions_see_what_pillow_gives(tmp_path):
    png(tmp_path / "a.png", deep(PHOTO, 12))
    assert_shows(tmp_path / "a.png", (deep(PHOTO, 12) >> 8) / 255, AS_STORED, atol=1e-6)
    tiff(tmp_path / "a.tif", deep(GREY, 16), photometric="miniswhite")
    assert_shows(tmp_path / "a.tif", GREY, AS_STORED)


def test_a_packed_depth_needs_no_training_images(tmp_path):
    tiff(tmp_path / "packed.tif", deep(PHOTO / 20, 12), bitspersample=12)
    assert_shows(tmp_path / "packed.tif", PHOTO / 20, Tones(None))


def test_values_that_do_not_fit_the_range_are_refused_but_a_glint_saturates():
    with pytest.raises(UnreadableError, match="beyond the 10 bits"):
        read_image(deep(PHOTO, 12), tones=Tones(10))
    with pytest.raises(UnreadableError, match="may have fewer bits"):
        read_image(deep(PHOTO, 12), tones=Tones(None))
    assert_shows(deep(PHOTO, 16), PHOTO, Tones(None))
    glinting = GREY.copy()
    glinting[:4, :6] = 3
    assert_shows(deep(glinting, 10), glinting.clip(0, 1), Tones(10))
    glinting = GREY.copy()
    glinting[0, 0] = 64
    assert_shows(deep(glinting, 10), glinting.clip(0, 1))


def test_layouts_of_deep_files(tmp_path):
    path, values = tmp_path / "a.tif", deep(PHOTO, 12)
    tiff(path, np.moveaxis(values, 2, 0), planarconfig="separate", tile=(16, 16))
    assert_shows(path, PHOTO)
    tiff(path, np.rot90(values), extratags=[(274, "H", 1, 6)])
    assert_shows(path, PHOTO)
    tiff(path, PHOTO.astype("float32"))
    assert_shows(path, PHOTO)
    half = np.full_like(GREY, 0.5)
    tiff(path, deep(np.dstack([PHOTO, half]), 16), extrasamples=["unassalpha"])
    assert_shows(path, (PHOTO + 1) / 2, Tones())
    png(tmp_path / "a.png", np.dstack([deep(GREY, 12), deep(half, 16)]))
    assert_shows(tmp_path / "a.png", (GREY + 1) / 2)


@pytest.mark.parametrize(
    "values",
    [deep(1 - GREY, 16), deep(1 - GREY, 12), ~deep(GREY, 12), deep(1 - GREY, 8).astype("uint8")],
)
def test_white_is_zero(values, tmp_path):
    tiff(tmp_path / "a.tif", values, photometric="miniswhite")
    assert_shows(tmp_path / "a.tif", GREY)


def test_colour_profiles_are_applied_unless_damaged_or_the_model_is_older(tmp_path):
    light = 0.1 + 0.9 * PHOTO
    shown = 1.055 * light ** (1 / 2.4) - 0.055
    primaries = [0.64, 0.33, 0.3, 0.6, 0.15, 0.06]
    colour = imagecodecs.cms_profile(
        "rgb", whitepoint=[0.3127, 0.329], primaries=primaries, gamma=1
    )
    grey, eight = imagecodecs.cms_profile("gray", gamma=1), deep(light, 8).astype("uint8")
    for profile, channels in ((colour, slice(None)), (grey, 0)):
        Image.fromarray(eight[..., channels]).save(tmp_path / "a.png", icc_profile=profile)
        tiff(tmp_path / "b.tif", deep(light[..., channels], 12), iccprofile=profile)
        png(
            tmp_path / "c.png",
            deep(light[..., channels], 16),
            iCCP=b"p\0\0" + zlib.compress(profile),
        )
        for path in find_images(tmp_path):
            assert_shows(path, shown[..., channels], atol=2 / 255)
        assert_shows(tmp_path / "a.png", light[..., channels], AS_STORED)
    for profile in (grey, b"no profile"):
        Image.fromarray(eight).save(tmp_path / "a.png", icc_profile=profile)
        assert_shows(tmp_path / "a.png", light)


@pytest.mark.parametrize(
    "tag",
    [(0x010F, 2, 50, 60000), (0x011A, 2, 4, 0x61626300), (0x010F, 5, 1, 8), (0x8769, 4, 1, 60000)],
)
@pytest.mark.filterwarnings("ignore:::PIL")
def test_a_malformed_exif_tag_does_not_undo_the_rotation(tag, tmp_path):
    entries = sorted([tag, (0x0112, 3, 1, 6 << 16)])
    exif = b"Exif\0\0MM\0*\0\0\0\x08\0\2" + b"".join(struct.pack(">HHII", *e) for e in entries)
    ramp = np.add.outer(np.arange(16), np.arange(24) * 4) / 255
    stored = Image.fromarray(np.rot90(deep(ramp, 8)).astype("uint8"))
    stored.save(tmp_path / "a.jpg", exif=exif + bytes(4), quality=98)
    assert_shows(tmp_path / "a.jpg", ramp, atol=3 / 255)


@pytest.mark.parametrize("orientation", range(1, 9))
def test_every_orientation_is_undone_as_pillow_does(orientation, tmp_path):
    (exif := Image.Exif())[0x0112] = orientation
    Image.fromarray(deep(PHOTO, 8).astype("uint8")).save(tmp_path / "a.png", exif=exif)
    png(tmp_path / "b.png", deep(PHOTO, 12), eXIf=exif.tobytes()[6:])
    with Image.open(tmp_path / "a.png") as image:
        for path in find_images(tmp_path):
            assert_shows(path, np.asarray(ImageOps.exif_transpose(image)) / 255)


@pytest.mark.parametrize(("bits", "dtype"), [(8, "uint8"), (16, "uint16")])
def test_pages_are_items_and_thumbnails_are_not(bits, dtype, tmp_path):
    path, pages = tmp_path / "a.TIF", [GREY, 1 - GREY.T]
    with tifffile.TiffWriter(path) as file:
        for pixels, kind in [(GREY[::2], 1), (pages[0], 0), (pages[1], 0)]:
            file.write(deep(pixels, bits).astype(dtype), subfiletype=kind)
    assert [each.name for each in find_images(tmp_path)] == ["a.TIF#1", "a.TIF#2"]
    for page, pixels in zip(find_images(tmp_path), pages, strict=True):
        assert_shows(page, pixels)
    for name in (path, f"{path}#3"):
        with pytest.raises(UnreadableError, match="it has 2 pages"):
            read_image(name)
    with tifffile.TiffFile(path) as file:
        last = file.pages[-1].offset
    path.write_bytes(path.read_bytes()[:last])
    with pytest.raises(UnreadableError, match="truncated"):
        read_image(*find_images(tmp_path))


@pytest.mark.parametrize("options", [{}, {"compression": "lzw"}, {"bitspersample": 12}], ids=str)
def test_a_deep_file_that_is_cut_short_is_refused(options, tmp_path):
    tiff(tmp_path / "a.tif", deep(PHOTO, 12), **options)
    png(tmp_path / "b.png", deep(PHOTO, 12))
    for path in find_images(tmp_path):
        path.write_bytes(path.read_bytes()[:-200])
        with pytest.raises(UnreadableError):
            read_image(path)


def test_any_value_but_zero_marks_a_flaw(tmp_path):
    regions = np.diag([1, 2, 0, 255]).astype("uint8")
    Image.fromarray(regions).save(tmp_path / "a.png")
    Image.fromarray(np.dstack([0 * regions, 0 * regions, regions])).save(tmp_path / "b.bmp")
    Image.fromarray(np.dstack([regions | 1] * 3 + [regions])).save(tmp_path / "c.png")
    numbered = Image.fromarray(regions)
    numbered.putpalette(bytes(768))
    numbered.save(tmp_path / "d.png")
    for dtype in ("uint16", "int32", "float32"):
        tiff(tmp_path / f"{dtype}.tif", regions.astype(dtype))
    for path in find_images(tmp_path):
        assert (read_mask(path) == (regions > 0)).all(), path


def test_a_stack_behind_one_page_header_is_not_read_as_its_first_image(tmp_path, rng):
    stack = rng.integers(0, 255, (2, 20, 20), np.uint8)
    tifffile.imwrite(tmp_path / "stack.tif", stack, imagej=True, truncate=True)
    with pytest.raises(ValueError, match="only one page header"):
        read_image(tmp_path / "stack.tif")
