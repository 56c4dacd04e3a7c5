"""Print Markdown tables of speed ratios or of quality. Run it on an idle machine."""

import argparse
import importlib
import platform

import jax
import joblib

from benchmarks import timing
from benchmarks.report import print_header

SPEED = ["core_speed", "novelty_speed", "classifier_speed", "transfer_speed"]
QUALITY = ["novelty_quality", "classifier_quality", "transfer_quality"]


def cases(modules):
    found = [importlib.import_module(f"benchmarks.{module}").CASES for module in modules]
    return {case.__name__: case for group in found for case in group}


def main():
    speed, quality = cases(SPEED), cases(QUALITY)
    groups = {"speed": speed, "quality": quality}
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    known = [*groups, *speed, *quality]
    parser.add_argument("names", nargs="*", default=["speed"], help=", ".join(known))
    names = [n for name in parser.parse_args().names for n in groups.get(name, [name])]
    if unknown := set(names) - set(known):
        parser.error(f"unknown benchmarks: {', '.join(sorted(unknown))}")
    device, cores = jax.devices()[0].device_kind, joblib.cpu_count()
    print(f"Python {platform.python_version()}, JAX {jax.__version__}, {device}, {cores} cores")
    if speed.keys() & names:
        print_header(*timing.HEADER)
    for name, case in (speed | quality).items():
        if name in names:
            case()


main()
