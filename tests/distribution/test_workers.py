"""Real worker processes: what they need, how they fail, and what is left when they do."""

import os
import signal
import subprocess
import sys
import threading
import time
import traceback
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import autograph
from autograph import distribute
from autograph.distribution.shipping import saved_form
from parity import assert_same

SCRIPT = """
import numpy as np, psutil
import autograph

print(autograph.distribute(lambda x: x * 2)(np.arange(3)))
listening = [c for c in psutil.Process().net_connections() if c.status == "LISTEN"]
print({connection.laddr.ip for connection in listening})
"""


def orbit(x, trips):
    ends = np.empty_like(x)
    for i, value in enumerate(x):
        for _ in range(trips):
            value = 3.7 * value * (1 - value)
        ends[i] = value
    return ends


def test_a_worker_compiles_once_without_the_compiler_or_more_threads(processes):
    def inspect_worker():
        from autograph_runtime import worker

        return worker._loaded.cache_info().misses, "autograph" in sys.modules

    def native_threads():
        return len(os.listdir("/proc/self/task")) - threading.active_count()

    before = processes.run(native_threads) if sys.platform == "linux" else None
    spread = distribute(lambda x, y: np.exp(x) + y, client=processes)
    for size in (10**6, 10**6 + 1, 5):
        x, y = np.linspace(0, 1, size), np.float64(size)
        assert_same(spread(x, y), np.exp(x) + y)
    assert list(processes.run(inspect_worker).values()) == [(1, False)] * 2
    assert before is None or processes.run(native_threads) == before


def test_arrays_run_natively_wherever_a_message_leaves_them(monkeypatch):
    worker = pytest.importorskip("autograph_runtime.worker")
    concrete = autograph.function(orbit).get_concrete_function(np.ones(2), 3)
    unaligned = np.zeros(17, np.uint8)[1:].view(float)
    unaligned[:] = 0.3
    monkeypatch.setattr("autograph_runtime.backends.numpy.compile_graph", None)
    (ends,) = worker.run_part(saved_form(concrete, {0}), {}, np.geterr(), unaligned)
    assert_same(ends, orbit(unaligned, 3))


def test_an_error_arrives_with_its_type_and_line(processes):
    def pick(indices, table):
        return table[indices]

    with pytest.raises(IndexError, match="index 9 is out of bounds") as raised:
        distribute(pick, client=processes)(np.array([0, 1, 2, 9]), np.ones(3))
    frames = traceback.extract_tb(raised.value.__traceback__)
    assert ("pick", "return table[indices]") in [(frame.name, frame.line) for frame in frames]


def test_killing_a_worker_in_mid_run_gives_the_same_result(processes):
    def is_running_a_part(dask_worker):
        return any("run_part" in task.key for task in dask_worker.state.executing)

    x, spread = np.linspace(0.1, 0.9, 4), distribute(orbit, client=processes)
    trips = np.int64(3 * 10**7)
    undisturbed = spread(x, trips)
    victim, pid = next(iter(processes.run(os.getpid).items()))
    with ThreadPoolExecutor(1) as threads:
        call = threads.submit(spread, x, trips)
        while not processes.run(is_running_a_part, workers=[victim])[victim]:
            assert not call.done(), "the call ended before the worker could be killed"
            time.sleep(0.005)
        os.kill(pid, signal.SIGKILL)
        np.testing.assert_array_equal(call.result(timeout=120), undisturbed)
    assert victim not in processes.nthreads()


def test_a_script_with_no_client_gets_a_cluster_on_loopback(tmp_path):
    pytest.importorskip("distributed")
    (tmp_path / "script.py").write_text(SCRIPT)
    done = subprocess.run(
        [sys.executable, tmp_path / "script.py"], capture_output=True, text=True, timeout=120
    )
    assert (done.returncode, done.stderr) == (0, "")
    assert done.stdout == "[0 2 4]\n{'127.0.0.1'}\n"
