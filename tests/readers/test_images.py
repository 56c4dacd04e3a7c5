import struct
import zlib

import numpy as np
import pytest
from PIL import Image

from jaxfew.errors import UnreadableError
from jaxfew.readers import find_images, read_image
from jaxfew.readers.images import within

BLOCKS = np.array(
    [[[255, 0, 0], [255, 255, 255], [0, 0, 0]], [[0, 0, 255], [0, 255, 0], [255, 255, 0]]]
)
PICTURE = Image.fromarray(BLOCKS.repeat(32, 0).repeat(32, 1).astype("uint8"))


def colours(path, **options):
    pixels = read_image(path, **options)
    assert pixels.dtype == np.float32 and 3 * pixels.shape[0] == 2 * pixels.shape[1]
    step = len(pixels) // 2
    return 255 * pixels[step // 2 :: step, step // 2 :: step]


@pytest.mark.parametrize(
    ("name", "mode"),
    [
        ("a.JPG", "RGB"),
        ("b.jpeg", "CMYK"),
        ("c.PNG", "P"),
        ("d.TIF", "CMYK"),
        ("e.bmp", "P"),
        ("f.webp", "RGBA"),
    ],
)
def test_formats_and_modes_give_the_same_colours(name, mode, tmp_path):
    PICTURE.convert(mode).save(tmp_path / name, lossless=True)
    np.testing.assert_allclose(colours(tmp_path / name), BLOCKS, atol=4)
    np.testing.assert_allclose(colours(tmp_path / name, shape=within(24)), BLOCKS, atol=12)


@pytest.mark.parametrize("name", ["a.jpg", "a.png", "a.tif", "a.webp"])
def test_exif_rotation_is_applied_before_resizing(name, tmp_path):
    exif = Image.Exif()
    exif[0x0112] = 6
    PICTURE.rotate(90, expand=True).save(tmp_path / name, exif=exif, lossless=True)
    np.testing.assert_allclose(colours(tmp_path / name, shape=within(48)), BLOCKS, atol=6)


def test_what_is_transparent_is_white_whatever_lies_below(tmp_path):
    hidden = Image.fromarray(np.dstack([np.zeros((4, 4, 3)), np.eye(4) * 255]).astype("uint8"))
    for mode in ("RGBA", "LA", "P"):
        hidden.convert(mode).save(tmp_path / "a.png")
        assert (read_image(tmp_path / "a.png")[..., 1] == 1 - np.eye(4)).all()
    Image.fromarray(np.eye(4) > 0).save(tmp_path / "a.tif", compression="group4")
    assert (read_image(tmp_path / "a.tif")[..., 0] == np.eye(4)).all()


@pytest.mark.parametrize(("name", "dtype"), [("a.png", "<u2"), ("a.tif", "<u2"), ("a.tif", ">u2")])
def test_sixteen_bits_survive(name, dtype, tmp_path):
    for value in (1000, 1020, 60000):
        Image.fromarray(np.full((8, 8), value, dtype)).save(tmp_path / name)
        np.testing.assert_allclose(read_image(tmp_path / name, within(4)), value / 65535, rtol=1e-5)


def test_damage_excess_and_unknown_ranges_are_named(tmp_path):
    path = tmp_path / "a.png"
    PICTURE.save(path)
    whole = path.read_bytes()
    # Only the header claims so many pixels, so decoding would fail in another way.
    header = b"IHDR" + struct.pack(">II", 9000, 9000) + whole[24:29]
    huge = whole[:12] + header + struct.pack(">I", zlib.crc32(header)) + whole[33:]
    for content, cause in [
        (b"", "damaged"),
        (whole[:-90], "truncated"),
        (huge, "limit of 80,000,000"),
    ]:
        path.write_bytes(content)
        with pytest.raises(UnreadableError, match=f"a.png.*{cause}"):
            read_image(path)
    with pytest.raises(UnreadableError, match="from 0 to 255"):
        read_image(np.asarray(PICTURE, float))


def test_folders_as_people_keep_them(tmp_path):
    wanted = ["a.JPG", "deep/er/é b.PNG", "deep/z.TIF"]
    for name in [
        *wanted,
        ".hidden.png",
        "._a.JPG",
        ".git/b.png",
        "__MACOSX/a.JPG",
        "Thumbs.db",
        "notes.txt",
    ]:
        (tmp_path / "photos" / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / "photos" / name).touch()
    (tmp_path / "photos/deep/loop").symlink_to(tmp_path / "photos")
    (tmp_path / "photos/link").symlink_to(tmp_path / "photos/deep/er")
    found = [
        path.relative_to(tmp_path / "photos").as_posix()
        for path in find_images(tmp_path / "photos")
    ]
    assert found == [*wanted, "link/é b.PNG"]
