import numpy as np
import pytest
from scipy import ndimage
from sklearn.base import clone
from sklearn.metrics import roc_auc_score, roc_curve

from benchmarks.defects.rope import LAY, render
from jaxfew import store
from jaxfew.estimators import DefectDetector
from jaxfew.estimators.defects import leaving_out
from jaxfew.estimators.defects.localisation import PixelCounts
from jaxfew.estimators.inspection import Inspection
from tests.pictures import cloth
from tests.weights import save_tiny_dino


def detector(**options):
    return DefectDetector(
        **{"false_alarm_rate": 0.1, "features": "hog", "max_patches": 256} | options
    )


def test_a_flaw_is_flagged_boxed_and_mapped_at_any_size(rng, tmp_path):
    model = clone(detector()).fit([cloth(rng) for _ in range(30)])
    assert len(model.state.memory.owners) == 256 and model.parts_.max() > 20
    assert 0.01 < np.mean(model.predict([cloth(rng) for _ in range(150)]) < 0) < 0.25
    large = cloth(rng, (400, 700), flaw=(330, 350))
    found = model.inspect(large)
    left, top, right, bottom = found.boxes[0]
    assert left <= 350 <= right < left + 130 and top <= 330 <= bottom < top + 130
    assert (
        abs(np.subtract(np.unravel_index(found.heat_map().argmax(), (400, 700)), (340, 360))).max()
        < 40
    )
    store.save(model, tmp_path / "model")
    assert store.load(tmp_path / "model").score_samples([cloth(rng), large])[1] == -found.novelty


def test_shots_of_one_part_are_left_out_together(rng):
    parts = [cloth(rng) for _ in range(10)]
    model = detector().fit([part * gain for part in parts for gain in (1, 0.9, 0.8)])
    assert model.parts_.tolist() == np.repeat(np.arange(10), 3).tolist()
    assert (
        model.promised_rate_ == 0.1
        and np.mean(model.predict([cloth(rng) for _ in range(60)]) < 0) < 0.35
    )
    assert detector().fit(parts, groups=[0, 1] * 5).promised_rate_ == pytest.approx(1 / 3)
    alone = detector().fit(parts[:1] * 2)
    scores = alone.score_samples([parts[0], parts[1], cloth(rng, flaw=(40, 40))])
    assert scores[0] > scores[1] > scores[2] > alone.offset_


def test_adding_takes_back_a_false_alarm_and_learns_a_flaw(rng):
    good, stamped = [cloth(rng) for _ in range(12)], cloth(rng, flaw=(40, 40))
    model = detector().fit(good)
    before, offset = model.score_samples([stamped])[0], model.offset_
    assert before < offset and model.calibrate([stamped]).score_samples([stamped])[0] < 1.5 * before
    assert model.offset_ == pytest.approx(offset, rel=0.1)
    grown = detector().fit(good[:1]).partial_fit(good[1:6]).partial_fit(good[6:])
    assert grown.offset_ == pytest.approx(offset, rel=0.15)
    with pytest.raises(ValueError, match="missing"):
        grown.partial_fit([stamped, "missing.png"])
    assert len(grown.parts_) == 12
    assert grown.partial_fit([stamped], confirmed=True).predict([stamped]) == 1


def test_a_crop_hides_the_conveyor(rng, tmp_path):
    model = DefectDetector(
        crop=(0, 0, 60, 100), size=56, weights=save_tiny_dino(tmp_path / "weights")
    )
    clean = cloth(rng)
    dirty = np.hstack([clean[:, :60], rng.random((100, 40))])
    first, second = model.fit([cloth(rng) for _ in range(3)]).heat_maps([clean, dirty])
    assert (first == second).all() and first[:, :60].any() and not first[:, 60:].any()
    with pytest.raises(ValueError, match="does not lie within its 50 x 100"):
        model.predict([clean[:, :50]])


@pytest.mark.slow
def test_a_rope_is_recognised_streamed_and_known_by_its_phase(tmp_path):
    good, (scan, flawed) = (
        [render(3000, seed)[0] for seed in range(2)],
        render(4510, 5, 6, slip=True),
    )
    np.save(tmp_path / "scan.npy", scan.T)
    areas = []
    for period in (None, LAY):
        model = detector(period=period).fit(good)
        along = model.inspect(scan).patches[0]
        assert (
            model.state.patcher.cells == 4
            and (model.inspect(tmp_path / "scan.npy").patches[:, 0] == along).all()
        )
        areas.append(roc_auc_score(flawed[::20], along))
    assert areas[0] < 0.8 < 0.95 < areas[1]


def test_pixel_measures_equal_their_definitions(rng):
    flawed = ndimage.gaussian_filter(rng.normal(size=(2, 40, 40)), (0, 2, 2)) > 0.15
    heat, counts = rng.random(flawed.shape) + 0.5 * flawed * np.linspace(0, 1, 40), PixelCounts()
    for pair in zip(heat, flawed, strict=True):
        counts.add(*pair)
    assert counts.auc == pytest.approx(roc_auc_score(flawed.ravel(), heat.ravel()), abs=1e-4)
    regions = ndimage.label(flawed, np.pad(np.ones((1, 3, 3)), ((1, 1), (0, 0), (0, 0))))[0]
    alarms, _, levels = roc_curve(flawed.ravel(), heat.ravel(), drop_intermediate=False)
    overlap = np.mean(
        [(heat[regions == k][:, None] >= levels).mean(axis=0) for k in range(1, regions.max() + 1)],
        axis=0,
    )
    assert counts.region_overlap == pytest.approx(
        np.trapezoid(overlap[alarms <= 0.3], alarms[alarms <= 0.3]) / 0.3, abs=2e-3
    )


def test_a_map_exceeds_the_threshold_only_at_flagged_patches_and_shows_faint_flaws(rng):
    patches = rng.random((20, 20))
    patches[12:, 12:] += 0.3
    patches[3, 3] = 9
    heat = Inspection(patches, (0, 0, 20, 20), (20, 20), 1.5, novelty=9).heat_map()
    assert np.argwhere(heat > 1.5).tolist() == [[3, 3]] and heat[3, 3] == 9
    faint = np.pad(np.ones((8, 8)), ((4, 0), (4, 0))).ravel()
    areas = [roc_auc_score(faint, each[8:, 8:].ravel()) for each in (patches, heat)]
    assert areas[1] > areas[0] + 0.05


def shots(rng, part, count):
    return [part * rng.uniform(0.8, 1) + 0.004 * rng.normal(size=part.shape) for _ in range(count)]


@pytest.mark.parametrize("counts", [[10, 10, 10], [20, 1, 1, 1, 1, 1, 3], [12, 12]])
def test_any_number_of_shots_is_one_part(rng, counts):
    model = detector().fit([shot for count in counts for shot in shots(rng, cloth(rng), count)])
    assert np.bincount(model.parts_).tolist() == counts
    trusted = set(np.delete(model.parts_, model.suspects_))
    assert len(trusted) >= len(counts) - 1
    assert model.promised_rate_ == pytest.approx(1 / (len(trusted) + 1))


@pytest.mark.parametrize("place", [0, 12])
def test_a_flawed_photo_among_the_good_ones_is_suspect_and_shapes_nothing(rng, place, tmp_path):
    good, stamped = [cloth(rng) for _ in range(12)], cloth(rng, flaw=(40, 40))
    queries = [cloth(rng), *(cloth(rng, flaw=(10 * each, 30)) for each in range(1, 6))]
    clean, model = detector().fit(good), detector().fit([*good[:place], stamped, *good[place:]])
    assert model.suspects_.tolist() == [place] and place not in model.state.memory.owners
    assert model.example_scores_.argmin() == place
    np.testing.assert_allclose(model.score_samples(queries), clean.score_samples(queries), 1e-4)
    assert model.offset_ == pytest.approx(clean.offset_, rel=1e-3)
    store.save(model, tmp_path / "model")
    moved = store.load(tmp_path / "model").calibrate([stamped])
    assert (len(moved.parts_), moved.n_anomalies_, len(moved.suspects_)) == (12, 1, 0)
    assert (moved.predict(queries[1:]) == -1).all()
    moved.partial_fit([stamped], confirmed=True)
    assert moved.n_anomalies_ == 0 and moved.predict([stamped]) == 1
    assert moved.offset_ == pytest.approx(clean.offset_, rel=0.1)
    assert not len(moved.partial_fit([cloth(rng)]).remove([0]).suspects_)


def test_a_flawed_photo_is_found_among_more_images_than_set_the_threshold(rng, monkeypatch):
    monkeypatch.setattr(leaving_out, "MOST_CALIBRATING", 10)
    photos = [cloth(rng, flaw=(40, 40) if index == 7 else None) for index in range(28)]
    model = detector().fit(photos)
    assert model.suspects_.tolist() == [7] and model.left_out_weights_.sum() <= 10
    assert model.partial_fit([cloth(rng)]).suspects_.tolist() == [7]


def test_a_removed_image_leaves_the_file(rng, tmp_path):
    good = [cloth(rng) for _ in range(8)]
    model = detector().fit(good, groups=[*"abcdefg", "secret"])
    patches = [
        *model.state.memory.patches[model.state.memory.owners == 7],
        *model.state.calibration.patches[7],
    ]
    traces = [model.thumbnails_.jpeg(7), model.state.signatures[7], b"secret", *patches]
    for expected in (all, lambda found: not any(found)):
        store.save(model, tmp_path / "model")
        assert expected(bytes(trace) in (tmp_path / "model").read_bytes() for trace in traces)
        model.remove([-1])
    assert model.promised_rate_ == pytest.approx(1 / 7)
    assert model.offset_ == pytest.approx(detector().fit(good[:6]).offset_, rel=0.1)


def test_a_photo_added_alone_cannot_raise_the_threshold_far(rng):
    good, plain = [cloth(rng) for _ in range(10)], cloth(rng)
    model, stamped = detector().fit(good), plain.copy()
    stamped[40:60:5, 40:60] = 0
    blends = [plain + share * (stamped - plain) for share in np.linspace(0, 1, 40)]
    faint = blends[np.argmax(model.score_samples(blends) < 1.1 * model.offset_)]
    assert 10 not in detector().fit([*good, faint]).suspects_
    before = model.offset_
    assert 10 in model.partial_fit([faint]).suspects_ and model.offset_ == pytest.approx(
        before, 0.02
    )
    assert 10 in model.remove([]).suspects_
