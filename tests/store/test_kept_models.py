"""Files that released versions wrote. Add to them, and never write one again."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from benchmarks.defects.rope import render
from jaxfew import store
from tests.pictures import bolt, cloth

KEPT = Path(__file__).parent / "models"
RECORD = json.loads((KEPT / "expected.json").read_text("utf-8"))


def queries_for(name, model):
    pictures = [cloth(np.random.default_rng(9), (60, 60), flaw) for flaw in (None, (20, 20))]
    if "motion" in name:
        return [[np.roll(pictures[1], round(8 * np.sin(t / 2)), 1) for t in range(30)]]
    if "rope" in name:
        return [render(800, 3, flaws)[0] for flaws in (0, 2)]
    if "bolts" in name:
        return [bolt(np.random.default_rng(9), 70, dent) for dent in (False, True)]
    if "dino" in name:
        return [*pictures, cloth(np.random.default_rng(9), (40, 110), (10, 50))]
    return pictures if hasattr(model, "extensions") else pd.DataFrame(RECORD["queries"])


def is_reordered(model):
    """The upgrade step for `TransferGP`, whose `classes_` are now sorted."""
    return model.estimator_name == "TransferGP" and model.classes_[0] == model.target_


@pytest.mark.parametrize("name", RECORD["expected"])
def test_a_kept_model_keeps_its_scores_when_loaded_and_saved_again(name, tmp_path):
    store.save(store.load(KEPT / name), tmp_path / name)
    for model in (store.load(KEPT / name), store.load(tmp_path / name)):
        for method, expected in RECORD["expected"][name].items():
            found = getattr(model, method)(queries_for(name, model))
            if name.endswith("_transfer.model") and name < "format5" and is_reordered(model):
                found = {"predict_proba": np.flip(found, -1), "decision_function": -found}.get(
                    method, found
                )
            np.testing.assert_allclose(found, expected, atol=1e-3)


def test_every_estimator_and_format_has_a_kept_model():
    kinds = {store.load(KEPT / name).estimator_name for name in RECORD["expected"]}
    formats = {int(name.split("_")[0].removeprefix("format")) for name in RECORD["expected"]}
    assert kinds == set(store.schema.models())
    assert formats == set(range(1, store.FORMAT_VERSION + 1))


def test_the_roles_of_a_model_from_the_command_line_move_to_its_columns():
    assert store.load(KEPT / "format3_one_class.model").roles_["serial"] == "identifier"


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:the model now has the learned default kernel")
@pytest.mark.parametrize(
    "name",
    [
        n
        for n, methods in RECORD["expected"].items()
        if n < "format3" and "transform" not in methods
    ],
)
def test_a_model_of_the_first_releases_takes_more_examples(name):
    model = store.load(KEPT / name)
    known, queries = model.list_examples(), queries_for(name, model)[:1]
    model.partial_fit(queries, *([] if known.labels is None else [known.labels[:1]]))
    assert len(model.list_examples().names) == len(known.names) + 1
    assert len(model.predict(queries)) == 1
