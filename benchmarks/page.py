"""The results page. A benchmark's docstring is its title and method, and its output follows."""

import ast
import importlib
import platform
import re
from pathlib import Path

HERE = Path(__file__).parent
PAGE = HERE.parent / "docs" / "results.md"
CHAPTERS = {
    "Speed": [
        "core.waiting.estimators",
        "core.waiting.commands",
        "core.reading.table_reading",
        "core.speed.core_speed",
        "core.sweeps.small_sweeps",
        "novelty.speed.novelty_speed",
        "novelty.speed.warm_fits",
        "classification.speed.classifier_speed",
        "labelling.speed.suggestion_speed",
        "regression.speed.regression_speed",
        "transfer.speed.transfer_speed",
        "forests.speed.forest_speed",
        "images.speed.image_speed",
        "defects.speed.defect_speed",
        "serving.serving",
        "core.functions.every_function",
    ],
    "Novelty detection": [
        "novelty.quality.oddbench",
        "novelty.quality.adbench",
        "novelty.quality.handwriting",
    ],
    "The false-alarm promise": [
        "novelty.promise.untidy_tables",
        "novelty.promise.autoregressive_logs",
        "novelty.promise.skab",
        "novelty.promise.corrected_products",
        "novelty.speed.large_fits",
    ],
    "Classification": [
        "classification.unseen.unseen_tables",
        "classification.unseen.hard_tables",
        "classification.quality.few_shot",
        "classification.quality.usps_three_against_five",
    ],
    "Labelling": [
        "labelling.choosing.labels_saved",
        "labelling.choosing.classes_met",
        "labelling.other_jobs.other_suggestions",
        "labelling.answers.prediction_sets",
        "labelling.answers.unseen_classes",
    ],
    "Regression": ["regression.quality.uci_regression", "regression.quality.untidy_regression"],
    "Transfer": [
        "transfer.caltech.caltech_transfer",
        "transfer.caltech.transfer_studies",
        "transfer.caltech.laplace_and_meaning",
        "transfer.quality.transfer_quality",
        "transfer.caltech.okapi",
    ],
    "Forests": ["forests.quality.forest_accuracy", "forests.quality.rare_letter"],
    "Images": [
        "images.caltech.poster",
        "images.caltech.poster_studies",
        "images.caltech.all_classes",
        "images.speed.folder_memory",
    ],
    "Defects": [
        "defects.products.product_accuracy",
        "defects.pieces.missing_pieces",
        "defects.products.larger_backbones",
        "defects.tiles.magnetic_tiles",
        "defects.tiles.many_good_images",
        "defects.rope.synthetic_rope",
    ],
    "Actions and depth": ["images.actions.action_recognition", "images.actions.colour_with_depth"],
    "Scale": [
        "core.scale.forest_cover",
        "core.scale.large_novelty",
        "core.scale.all_letters",
        "core.scale.intersection_without_gram",
        "core.scale.million_tasks",
    ],
    "Accelerators": ["accelerator.accelerator", "accelerator.forest_strategies"],
}
MODULES = dict(each.rsplit(".", 1)[::-1] for chapter in CHAPTERS.values() for each in chapter)


def names(chapter=None):
    return [each.split(".")[-1] for each in CHAPTERS[chapter]] if chapter else list(MODULES)


def run(name):
    getattr(importlib.import_module(f"benchmarks.{MODULES[name]}"), name)()
    print(f"\n{_hardware()}")


def _hardware():
    import cpuinfo
    import jax
    import joblib

    device, cores = jax.devices()[0], joblib.cpu_count()
    processor = f"{cores} core{'s' * (cores > 1)} of {cpuinfo.get_cpu_info()['brand_raw']}"
    card = "" if device.platform == "cpu" else f"{device.device_kind} and "
    return f"*{card}{processor}, Python {platform.python_version()}, JAX {jax.__version__}.*"


def _section(name, tables):
    """The docstring is parsed, so that writing the page imports no peer."""
    module = ast.parse((HERE / f"{MODULES[name].replace('.', '/')}.py").read_text("utf-8"))
    (function,) = (node for node in module.body if getattr(node, "name", None) == name)
    title, method = ast.get_docstring(function).split("\n\n", 1)
    figures = f"<!-- {name} -->\n\n{tables.strip()}\n\n<!-- end -->"
    return f"### {title}\n\n`python -m benchmarks {name}`\n\n{method}\n\n{figures}"


def render(new):
    """The page with these tables, and the others as they stand."""
    old = PAGE.read_text("utf-8") if PAGE.exists() else ""
    tables = dict(re.findall(r"<!-- (\w+) -->(.*?)<!-- end -->", old, re.DOTALL)) | new
    parts = []
    for chapter in CHAPTERS:
        sections = (_section(name, tables.get(name, "Not run yet.")) for name in names(chapter))
        parts += [f"## {chapter}", *sections]
    return (HERE / "page.md").read_text("utf-8").replace("{chapters}", "\n\n".join(parts))


def write(new):
    PAGE.write_text(render(new), "utf-8")
