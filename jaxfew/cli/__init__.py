"""The `jaxfew` command."""

import gc
import os
import signal
import sys


def main() -> None:
    # Importing JAX and scikit-learn makes no garbage, and collecting it doubles the time.
    gc.set_threshold(200_000, 50, 1000)
    os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")  # XLA's own log is not for users.
    # As an exception, a request to stop lets a half-written file be removed.
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    from jaxfew.cli.app import app

    try:
        app(prog_name="jaxfew")
    except SystemExit as stop:
        if stop.code in (128 + signal.SIGINT, 128 + signal.SIGTERM):
            os._exit(int(stop.code))  # An orderly exit would wait for XLA to finish its work.
        raise
    finally:
        gc.freeze()  # Spares the collection at exit.
