"""Deep, blank, many-paged and masked photos, through the estimators and commands."""

import io
from pathlib import Path

import imagecodecs
import numpy as np
import pandas as pd
import pytest
import tifffile

from jaxfew import estimators, store
from jaxfew.readers import read_image
from tests.pictures import cloth, save, stripes

HOG, PIXELS = ("--features", "hog"), ("--features", "pixels")


def table(result):
    return pd.read_csv(io.StringIO(result.stdout), keep_default_na=False)


def twelve_bits(pixels):
    return np.round(np.uint8(255 * pixels) * (4095 / 255)).astype("uint16")


@pytest.mark.parametrize(("job", "features"), [("defects", HOG), ("novelty", PIXELS)])
def test_twelve_bit_colour_gives_the_results_of_eight_bits(job, features, run, rng):
    photos = {f"good/{index}": cloth(rng) for index in range(8)}
    photos |= {"more/0": cloth(rng), "new/flawed": cloth(rng, flaw=(40, 40))}
    for name, grey in (photos | {"new/dark": cloth(rng) / 5}).items():
        save(f"8/{name}.png", pixels := grey[..., None] * [1, 0.9, 0.7])
        Path(f"12/{name}").parent.mkdir(parents=True, exist_ok=True)
        Path(f"12/{name}.png").write_bytes(imagecodecs.png_encode(twelve_bits(pixels)))
    scores, thumbnails = [], []
    for bits in ("8", "12"):
        said = run("fit", job, f"{bits}/good", *features, "-o", model := f"{bits}.model").stderr
        run("add", model, f"{bits}/more")
        told = ("12-bit photos" in text for text in (said, run("info", model).stdout))
        assert [*told] == [bits == "12"] * 2
        scores.append(table(run("predict", model, f"{bits}/new", "--report", "r.html")).novelty)
        Path("last.jpg").write_bytes(store.load(model).thumbnails_.jpeg(8))
        thumbnails.append(read_image("last.jpg"))
    np.testing.assert_allclose(*scores, rtol=0.03)
    assert abs(thumbnails[0] - thumbnails[1]).mean() < 0.02
    np.testing.assert_allclose(table(run("predict", model, "8/new")).novelty, scores[0], rtol=0.03)
    assert "fewer bits" in table(run("predict", "8.model", "12/new", status=1)).error[1]


def test_transformers_keep_their_range_and_depths_their_millimetres(run, rng, tmp_path):
    photo = cloth(rng, (64, 64))
    store.save(estimators.PixelFeatures().fit([twelve_bits(photo)]), tmp_path / "model")
    rows = store.load(tmp_path / "model").transform([twelve_bits(photo / 8), photo / 8])
    np.testing.assert_allclose(*rows, atol=1 / 255)
    store.save(estimators.HogFeatures().fit([twelve_bits(photo)]), tmp_path / "model")
    assert "12-bit photos" in run("info", tmp_path / "model").stdout
    depths = estimators.DepthWords(4).fit([millimetres := twelve_bits(photo)])
    np.testing.assert_allclose(65535 * depths.read(millimetres)[..., 0], millimetres, rtol=1e-5)


@pytest.mark.parametrize("dtype", ["uint8", "uint16"])
def test_each_page_is_an_example_and_gets_a_row(dtype, run, rng):
    def write(name, pages):
        values = np.array(pages) * np.iinfo(dtype).max
        tifffile.imwrite(name, values.astype(dtype), photometric="minisblack")

    write("good.tif", [cloth(rng) for _ in range(10)])
    write("new.tif", [cloth(rng), cloth(rng, flaw=(40, 40))])
    assert "Good images: 10" in run("fit", "defects", "good.tif", *HOG, "-o", "model").stderr
    rows = table(run("predict", "model", "new.tif", "--maps", "maps", "--report", "r.html"))
    assert rows.item.tolist() == ["new.tif#1", "new.tif#2"] and rows.label[1] == "novel"
    assert len(list(Path("maps").iterdir())) == 2
    assert table(run("predict", "model", "-", stdin="new.tif\n")).equals(rows)
    assert len(store.load("model").predict("new.tif")) == 2
    assert "is an input" in run("predict", "model", ".", "-o", "new.tif", status=1).stderr
    assert "Good images: 9" in run("remove", "model", "good.tif#3").stderr


@pytest.mark.parametrize(("job", "features"), [("defects", HOG), ("novelty", PIXELS)])
def test_a_blank_photo_is_named_and_no_file_ends_a_run(job, features, run, rng):
    for index in range(6):
        save(f"good/{index}.png", cloth(rng))
    run("fit", job, "good", *features, "-o", "model")
    save("new/black.jpg", np.zeros((100, 100)))
    save("new/blue.png", np.ones((100, 100, 3)) * [0, 0, 1])
    tifffile.imwrite("new/cut.tif", twelve_bits(cloth(rng)), compression="zlib")
    Path("new/cut.tif").write_bytes(Path("new/cut.tif").read_bytes()[:-999])
    save("new/good.png", cloth(rng))
    rows = table(run("predict", "model", "new", "--report", "r.html", status=1))
    assert (rows.label == "error").tolist() == [True, True, True, False]
    assert "blank, all black" in rows.error[0] and "blank, one flat colour" in rows.error[1]
    Path("new/black.jpg").rename("good/black.jpg")
    for command in ("add model good/black.jpg", f"fit {job} good {' '.join(features)} -o model"):
        lines = run(*command.split(), status=int(job == "defects")).stderr.splitlines()
        assert any("black.jpg" in line and "blank" in line.casefold() for line in lines)


@pytest.mark.parametrize("place", ["mask/{}.png", "NG/Masks/{}_gt.bmp", "NG/{}_mask.png"])
def test_masks_beside_the_photos_are_ground_truth(place, run, rng):
    for index in range(8):
        save(f"parts/good/{index}.png", cloth(rng))
    regions = np.zeros((100, 100))
    regions[40:60, 40:60], regions[:4, :4] = 1.5 / 255, 1
    for index in range(2):
        save(f"parts/NG/{index}.png", cloth(rng, flaw=(40, 40)))
        save(f"parts/{place.format(index)}", regions)
    run("fit", "defects", "parts", *HOG, "-o", "model")
    result = run("evaluate", "model", "parts")
    lines = dict(line.split(": ", 1) for line in result.stdout.splitlines())
    assert lines["Defects caught"].startswith("2 of 2") and float(lines["Pixel AUC"]) > 0.9
    assert "for masks" in result.stderr and len(table(run("predict", "model", "parts"))) == 10


@pytest.mark.slow
def test_photos_of_masks_are_a_class(run, rng):
    for folder, kind in (("mask", "red"), ("no_mask", "blue")):
        for index in range(2):
            save(f"faces/{folder}/{index}.png", stripes(kind, rng) / 255)
    assert "Classes (2)" in run("fit", "classifier", "faces", *PIXELS, "-o", "model").stderr
