"""Run benchmarks, on an idle machine, and print their tables or write the results pages."""

import argparse
import subprocess
import sys

from benchmarks import page


def run(name):
    """In a process of its own, so that no benchmark finds another's compiled code."""
    script = f"from benchmarks import page; page.run({name!r})"
    lines = []
    with subprocess.Popen(
        [sys.executable, "-u", "-c", script], stdout=subprocess.PIPE, encoding="utf-8"
    ) as process:
        for line in process.stdout:
            print(line, end="", flush=True)
            lines.append(line)
    if process.returncode:
        raise SystemExit(f"{name} failed")
    return "".join(lines)


def main():
    everything = page.names()
    speed = page.names("Speed")
    groups = {"all": everything, "speed": speed, "quality": everything[len(speed) :]}
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("names", nargs="*", help=", ".join([*groups, *everything]))
    parser.add_argument(
        "--write", action="store_true", help="record the output, and write the pages"
    )
    parser.add_argument("--pages", action="store_true", help="run nothing, and write the pages")
    arguments = parser.parse_args()
    if arguments.pages:
        return page.write()
    names = [each for name in arguments.names or ["speed"] for each in groups.get(name, [name])]
    if unknown := set(names) - set(everything):
        parser.error(f"unknown benchmarks: {', '.join(sorted(unknown))}")
    for name in names:
        tables = run(name)
        if arguments.write:
            page.record(name, tables)
            page.write()


main()
