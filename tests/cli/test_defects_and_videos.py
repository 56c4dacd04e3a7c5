import io
from pathlib import Path

import av
import numpy as np
import pandas as pd
import pytest
from PIL import Image

from jaxfew.readers import videos
from tests.pictures import cloth, save


def test_defects_in_the_mvtec_layout(run, rng):
    for index in range(10):
        save(f"cloth/train/good/{index}.png", cloth(rng))
    for index in range(3):
        save(f"cloth/test/good/{index}.png", cloth(rng))
        save(f"cloth/test/cut/{index}.png", cloth(rng, (100, 160), (40, 100)))
        save(
            f"cloth/ground_truth/cut/{index}_mask.png",
            np.pad(np.ones((20, 20)), ((40, 40), (100, 40))),
        )
    assert (
        "Good images: 10"
        in run("fit", "defects", "cloth", "--features", "hog", "-o", "model").stderr
    )
    lines = dict(
        line.split(": ", 1) for line in run("evaluate", "model", "cloth").stdout.splitlines()
    )
    assert (
        float(lines["ROC AUC"]) == 1
        and float(lines["Pixel AUC"]) > 0.9
        and float(lines["Per-region overlap (AUPRO)"]) > 0.8
    )
    rows = pd.read_csv(
        io.StringIO(
            run("predict", "model", "cloth/test", "--maps", "maps", "--report", "r.html").stdout
        )
    )
    left, top, right, bottom = map(int, rows.boxes[0].split(";")[0].split())
    assert left <= 100 < 120 <= right and top <= 40 < 60 <= bottom
    heat = np.asarray(Image.open("maps/cut/0.png.map.png"))
    assert heat.shape == (100, 160) and heat[50, 110] > 127 > heat[50, 20]
    page = Path("r.html").read_text("utf-8")
    assert page.count(">this item<") == page.count(">its map<") == 6
    assert page.count(">flaw ") == page.count(">nearest good patch: good/") >= 3
    assert "Flawed images: 3" in run("add", "model", "cloth/test", "--novel").stderr
    assert "Good images: 11" in run("add", "model", "cloth/test/good/0.png").stderr
    assert "distinct parts" in run("info", "model").stdout
    one = run("fit", "defects", "cloth/train/good/0.png", "--features", "hog", "-o", "one").stderr
    assert "nothing is flagged" in one


def test_a_mask_hides_flaws_and_a_report_shows_every_flagged_part(run, rng):
    for index in range(22):
        save(f"good/{index}.png", cloth(rng))
        save(f"cut/{index}.png", cloth(rng, flaw=(20, 10)))
    save("hidden.png", cloth(rng, flaw=(60, 75)))
    save("belt.png", np.pad(np.ones((100, 40)), ((0, 0), (60, 0))))
    fit = "fit", "defects", "good", "--features", "hog", "-o", "model"
    run(*fit, "--ignore-mask", "belt.png")
    Path("belt.png").unlink()
    assert ",normal," in run("predict", "model", "hidden.png").stdout
    assert run("predict", "model", "cut", "--report", "r.html").stdout.count(",novel,") == 22
    assert Path("r.html").read_text("utf-8").count(">its map<") == 22


def test_paths_that_come_one_by_one_never_share_a_map(run, rng):
    for line in "ab":
        save(f"{line}/cam/1.png", cloth(rng))
    run("fit", "defects", "a", "--features", "hog", "-o", "model")
    run("predict", "model", "-", "--maps", "maps", stdin=f"a/cam/1.png\n{Path.cwd()}/b/cam/1.png\n")
    maps = sorted(path.as_posix() for path in Path("maps").rglob("*.png"))
    assert maps == ["maps/a/cam/1.png.map.png", "maps/b/cam/1.png.map.png"]


def film(path, moves, rate=25):
    """A square that swings across (1), up and down (2) or not at all (0), a second for each."""
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    with av.open(path, "w") as video:
        stream = video.add_stream("mpeg4", rate, width=160, height=120)
        for time, move in enumerate(np.repeat(moves, rate)):
            swing, pixels = (
                round(12 * np.sin(12 * time / rate + len(path))),
                np.zeros((120, 160), "uint8"),
            )
            pixels[50 + swing * (move == 2) :, 70 + swing * (move == 1) :][:14, :14] = 255
            video.mux(stream.encode(av.VideoFrame.from_ndarray(pixels, "gray")))
        video.mux(stream.encode())


@pytest.mark.slow
def test_videos_are_classified_whole_and_in_windows(run):
    for name, move in {
        "wave/a.mp4": 1,
        "wave/bb.AVI": 1,
        "jump/a.mp4": 2,
        "jump/bb.mkv": 2,
    }.items():
        film(f"train/{name}", [move] * 2)
    film("long.mp4", [1, 1, 2, 2, 1], rate=50)
    assert sum(1 for _ in videos.read_frames("long.mp4", lambda own: own)) == 125
    assert "Features: motion" in run("fit", "classifier", "train", "-o", "model").stderr
    rows = pd.read_csv(io.StringIO(run("predict", "model", "long.mp4", "--window", "2").stdout))
    assert rows[["label", "start", "end"]].values.tolist() == [
        ["wave", 0, 2],
        ["jump", 2, 4],
        ["wave", 4, 5],
    ]
    run("fit", "novelty", "train/wave", "-o", "novelty")
    Path("train/wave/c.mp4").write_text("not a video")
    rows = pd.read_csv(io.StringIO(run("predict", "novelty", "train", status=1).stdout))
    assert rows.novelty[:2].min() > rows.novelty[2:4].max() and rows.label[4] == "error"
