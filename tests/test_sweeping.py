import json
import os
import socket
import subprocess
import sys

import jax
import numpy as np
import pandas as pd
import pytest
import xarray as xr

import jaxfew
from jaxfew import gp, kernels
from tests.checks import assert_close

X = np.linspace(0, 3, 8)
GAMMAS = np.array([0.1, 0.5, np.nan, 2, 5, 7, 9])
SCRIPT = """
import json, sys, jax
if sys.argv[1:]:
    address = f"127.0.0.1:{sys.argv[1]}"
    jax.distributed.initialize(address, 2, int(sys.argv[2]), coordinator_bind_address=address)
from tests.test_sweeping import swept
print(json.dumps([jax.device_count(), swept().tolist()]))
"""
ON_TWO_DEVICES = """
import jax, jax.numpy as jnp, jaxfew
from jaxfew.common.threads import map_threads
from tests.test_sweeping import swept
expected = swept().tolist()
with jax.set_mesh(jax.make_mesh((2,), ("data",))):
    offset = jnp.ones(3)
    spread = jax.device_put(jnp.arange(4.0), jax.P("data"))
    assert (jaxfew.sweep(lambda x: x + offset.sum(), spread) + spread).tolist() == [3, 5, 7, 9]
    assert abs(swept() - jnp.array(expected))[:2].max() < 1e-3
with jax.default_device(jax.devices()[1]):
    assert {each.device.id for each in map_threads(jnp.ones, [1, 2])} == {1}
"""


def evidence(gamma, key):
    return gp.regress(kernels.Gaussian(gamma), X, jax.random.normal(key, (8,)), 0.1).log_evidence


def swept(**options):
    return jaxfew.sweep(
        evidence, GAMMAS, jax.random.split(jax.random.key(0), 3), grid=True, **options
    )


def test_a_grid_in_small_chunks_equals_a_loop_and_a_failure_stays_alone():
    calls, keys = [], jax.random.split(jax.random.key(0), 3)
    results = swept(memory=5000, progress=lambda *both: calls.append(both))
    np.testing.assert_allclose(
        results, [[evidence(g, key) for key in keys] for g in GAMMAS], rtol=1e-4
    )
    assert np.isnan(results).sum() == 3 and len(calls) > 2 and calls[-1] == (21, 21)


def test_modules_go_in_and_come_out(rng):
    batch, y = jax.vmap(kernels.Gaussian)(GAMMAS[:2]), rng.normal(size=(2, 8))
    posteriors = jaxfew.sweep(lambda kernel, y: gp.regress(kernel, X, y, 0.1), batch, y)
    expected = gp.regress(kernels.Gaussian(0.5), X, y[1], 0.1).log_evidence
    assert posteriors.ok.all()
    assert_close(posteriors.log_evidence[1], expected, 1e-4)


def test_named_axes_go_into_a_frame_or_a_dataset():
    def task(gamma, noise):
        posterior = gp.regress(kernels.Gaussian(gamma), X, np.sin(X), noise)
        return {"evidence": posterior.log_evidence, "mean": gp.predict_mean(posterior, X[:2])}

    swept = jaxfew.sweep(task, noise=[0.1, 1], gamma=GAMMAS[3:6], grid=True)
    frame, dataset, expected = (
        pd.DataFrame(swept.columns()),
        xr.Dataset(*swept.labelled()),
        task(7.0, 1.0),
    )
    assert frame.columns.tolist() == ["noise", "gamma", "evidence", "mean_0", "mean_1"]
    row = np.hstack([1, 7, expected["evidence"], expected["mean"]])
    assert_close(frame.iloc[5].to_numpy(), row, 1e-5)
    assert_close(dataset["mean"].sel(gamma=7, noise=1).values, expected["mean"], 1e-5)
    pairs = jaxfew.sweep(lambda a, b: a - b, b=range(3), a=np.full(3, 5))
    assert np.asarray(pairs).tolist() == pairs.columns()["value"].tolist() == [5, 4, 3]


@pytest.mark.slow
def test_a_mesh_and_a_default_device_are_respected():
    environment = os.environ | {"JAX_PLATFORMS": "cpu", "JAX_NUM_CPU_DEVICES": "2"}
    subprocess.run([sys.executable, "-c", ON_TWO_DEVICES], env=environment, check=True)


@pytest.mark.slow
def test_four_devices_and_two_processes_give_the_same_numbers():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]

    def start(devices, *arguments):
        environment = {k: v for k, v in os.environ.items() if "proxy" not in k.lower()}
        environment |= {"JAX_PLATFORMS": "cpu", "JAX_NUM_CPU_DEVICES": str(devices)}
        command = [sys.executable, "-c", SCRIPT, *map(str, arguments)]
        return subprocess.Popen(command, env=environment, stdout=subprocess.PIPE, text=True)

    processes, expected = [start(4), start(1, port, 0), start(1, port, 1)], swept()
    try:
        for process, devices in zip(processes, (4, 2, 2), strict=True):
            count, results = json.loads(process.communicate(timeout=240)[0].splitlines()[-1])
            assert count == devices
            np.testing.assert_allclose(results, expected, rtol=1e-4)
    finally:
        for process in processes:
            process.kill()
