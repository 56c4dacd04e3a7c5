"""Print Markdown tables of speed ratios or of quality. Run it on an idle machine."""

import argparse
import importlib
import pkgutil
import platform

import jax
import joblib

import benchmarks
from benchmarks import timing
from benchmarks.report import print_header


def cases(kind):
    """What the modules beside this one list as their SPEED or QUALITY."""
    names = (module.name for module in pkgutil.iter_modules(benchmarks.__path__))
    modules = [importlib.import_module(f"benchmarks.{name}") for name in names if name[0] != "_"]
    return {case.__name__: case for module in modules for case in getattr(module, kind, [])}


def main():
    speed, quality = cases("SPEED"), cases("QUALITY")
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
