"""Speed and quality beside peers. Run `python -m benchmarks --help`."""
