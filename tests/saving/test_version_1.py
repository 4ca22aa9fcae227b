"""Files that the first release wrote, which every later one must open. Never write them again.

They came from the two functions here, which give the expected results.
"""

import json
import re
from pathlib import Path

import numpy as np
import pytest

import autograph
from autograph_runtime.saved import schema
from parity import assert_same, outcome
from saved_files import members_of, nodes_of

FOLDER = Path(__file__).parent / "version_1"
GRID = np.arange(12.0).reshape(4, 3) % 5 - 1


class Trainer:
    def __init__(self):
        self.w = np.asfortranarray(np.eye(3) + 0.5)
        self.steps = 0
        self.losses = []
        self.rng = np.random.default_rng(0)

    def step(self, batch, rate=0.01):
        errors = batch["x"] @ self.w - self.rng.random(3)
        self.steps += 1
        self.w = np.asfortranarray(self.w - rate / self.steps * batch["x"].T @ errors)
        self.losses.append(np.mean(errors**2))
        return {"scale": batch.get("scale"), "steps": self.steps}


def tour(x, limit):
    """Uses nearly every op of the format."""
    if len(x) > limit:
        raise ValueError(f"{len(x)} rows")
    kept, best = [x[0, 0]], None
    for row in x:
        if row.max() > 2:
            best = row
            kept.append(row.sum())
    kept.insert(0, kept.pop())
    kept[0] = kept[-1] + len(kept)
    y, trips = np.empty_like(x), 0
    y[:] = np.where(x > 0, x, 0.5).astype(np.float32)
    while y[0, 0] < 9:
        y[0, 0] *= 2
        trips += 1
    np.add.at(y, (np.arange(2), x.argmin(1)[:2]), np.full(2, 1.5))
    try:
        inverse = np.linalg.inv(x[:3])
    except np.linalg.LinAlgError:
        print("singular", trips)
        inverse = np.zeros((3, 3))
    z = np.concatenate([y[y[:, 1] > 1].T.reshape(-1), np.array([trips**0.5, x.argmax()])]) * 1j
    spread = np.broadcast_to(np.sort(x[0]), (2, 3)) @ inverse
    return np.array(kept), best, z.real, z.imag.cumsum(), spread, (2**70, -0.0, "end")


def test_a_model_goes_on_training():
    plain, loaded = Trainer(), autograph.load(FOLDER / "trainer.ag")
    for rows in (4, 2, 3):
        assert_same(loaded({"x": GRID[:rows]}), plain.step({"x": GRID[:rows]}))
    for name in ("w", "steps", "losses", "rng"):
        assert_same(loaded.state[f"self.{name}"], getattr(plain, name))


@pytest.mark.parametrize("x", [GRID, np.ones((3, 3)), np.ones((7, 3))])
def test_the_ops(x):
    args = x, np.int64(6)
    want, got = outcome(tour, args, {}), outcome(autograph.load(FOLDER / "tour.ag"), args, {})
    assert (got.error, got.printed) == (want.error, want.printed)
    assert_same(got.result, want.result)


def test_the_files_and_the_manual_cover_the_core_ops():
    core = {op.name for op in schema._CORE}
    bodies = [json.loads(members_of(path)["graph.json"])["body"] for path in FOLDER.iterdir()]
    used = {node["op"] for body in bodies for node in nodes_of(body)}
    assert core - used <= {"identical", "unbox"}
    manual = (Path(__file__).parents[2] / "docs" / "saving.md").read_text()
    assert core <= set(re.findall(r"`(\w+)`", manual))
