import json
import os
import socket
import subprocess
import sys

import jax
import numpy as np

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
