import subprocess
import sys

import pytest


@pytest.mark.parametrize(
    ("module", "absent"),
    [
        ("cli.app", "jax"),
        ("oneclass", "sklearn"),
        ("store", "optax"),
        ("service", "sklearn"),
        ("service", "jinja2"),
        ("service.predicting", "scipy.ndimage"),
    ],
)
def test_imports_are_lazy(module, absent):
    script = f"import sys, jaxfew.{module}; sys.exit({absent!r} in sys.modules)"
    assert subprocess.run([sys.executable, "-c", script]).returncode == 0


def test_importing_changes_no_jax_setting():
    script = (
        "import jax; before = dict(jax.config.values); import jaxfew.store, jaxfew.service;"
        "assert all(jax.config.values[name] == before[name] for name in before)"
    )
    assert subprocess.run([sys.executable, "-c", script]).returncode == 0
