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
        "waiting.estimators",
        "waiting.commands",
        "core_speed.core_speed",
        "novelty_speed.novelty_speed",
        "classifier_speed.classifier_speed",
        "transfer_speed.transfer_speed",
        "forest_speed.forest_speed",
        "image_speed.image_speed",
        "functions.every_function",
    ],
    "Novelty detection": ["novelty_quality.adbench"],
    "The false-alarm promise": [
        "promise.untidy_tables",
        "promise.autoregressive_logs",
        "promise.skab",
        "promise.corrected_products",
        "novelty_speed.large_fits",
    ],
    "Classification": ["classifier_quality.few_shot", "classifier_quality.usps_three_against_five"],
    "Transfer": [
        "caltech_transfer.caltech_transfer",
        "caltech_transfer.transfer_studies",
        "caltech_transfer.laplace_and_meaning",
        "transfer_quality.transfer_quality",
        "caltech_transfer.okapi",
    ],
    "Forests": ["forest_quality.forest_accuracy", "forest_quality.rare_letter"],
    "Images": [
        "caltech.poster",
        "caltech.poster_studies",
        "caltech.all_classes",
        "image_speed.folder_memory",
    ],
    "Defects": [
        "defects.all_tiles",
        "defects.magnetic_tiles",
        "defects.tile_false_alarms",
        "defects.many_good_images",
        "rope.synthetic_rope",
    ],
    "Actions and depth": ["actions.action_recognition", "actions.colour_with_depth"],
    "Scale": [
        "scale.forest_cover",
        "scale.large_novelty",
        "scale.all_letters",
        "scale.intersection_without_gram",
        "scale.million_tasks",
    ],
    "Accelerators": ["accelerator.accelerator", "accelerator.forest_strategies"],
}
MODULES = dict(each.split(".")[::-1] for chapter in CHAPTERS.values() for each in chapter)


def names(chapter=None):
    return [each.split(".")[1] for each in CHAPTERS[chapter]] if chapter else list(MODULES)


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
    module = ast.parse((HERE / f"{MODULES[name]}.py").read_text("utf-8"))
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
