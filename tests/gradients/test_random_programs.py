"""Gradients of random programs. As a script, given a first seed and a count, it searches on."""

import random
import sys
import tempfile
from pathlib import Path

import numpy as np
import pytest

import autograph
import random_programs
from finite_differences import STEP, assert_close, function_from, moved
from parity import assert_same, outcome

LOSS = "np.sin(s) + np.cos(t) + np.sin(u).sum() + np.cos(v + a[0]).sum() + np.sin(grid).sum()"
PLACES = (0, 2)


class Writer(random_programs.Writer):
    """Its programs return one float, and have products in them, which need a tape."""

    def jump(self):
        jump = self.pick(f"return {LOSS}", *(("break", "continue") * 2 if self.in_loop else ()))
        return f"if {self.test()}:\n    {jump}"

    def simple(self):
        name = self.pick("u", "v", "a")
        return self.pick(
            super().simple,
            super().simple,
            lambda: f"{name}[{self.index(name)}] *= np.sin({self.float_(1)})",
            lambda: f"{self.view()}[...] *= np.cos({self.float_(1)})",
            lambda: f"{self.pick('u', 'v')} = np.sin({self.vector(1)} * {self.float_(0)})",
            lambda: f"{self.pick('s', 't')} = np.sin({name} @ {name}[::-1] * {self.float_(1)})",
            lambda: f"{name}[b % len({name})] {self.pick('=', '+=')} np.cos(grid[0])",
            lambda: f"s *= log{self.pick('.pop()', '[0]')} if log else t",
        )


def source(rng):
    header = random_programs.HEADER.replace("def program", "def f")
    return f"{header}{Writer(rng).block(3, most=6)}\n    return {LOSS} + np.sin(sum(log))\n"


def arguments(rng, size):
    numbers = np.random.default_rng(rng.getrandbits(32))
    grid = numbers.uniform(-2, 3, (size, size)).copy(order=rng.choice("CCF"))
    args = numbers.uniform(-2, 3, size), numbers.integers(-3, 5, size), grid
    directions = {place: numbers.normal(size=args[place].shape) for place in PLACES}
    return (*args, rng.randint(0, 3), {"count": 1}), directions


def check_call(fn, compiled, args, directions):
    """Whether the function had a slope here, which then agreed with the gradient."""
    want, got = outcome(fn, args, {}), outcome(compiled, args, {})
    assert (got.error, got.printed) == (want.error, want.printed)
    assert_same(got.args, want.args, 1e-9)
    if want.error:
        return False
    value, gradients = got.result
    assert_close(value, want.result)
    ends = [outcome(fn, tuple(moved(args, directions, step)), {}) for step in (STEP, -STEP)]
    if any(end.error for end in ends):
        return False
    ahead, behind = (ends[0].result - value) / STEP, (value - ends[1].result) / STEP
    if abs(ahead - behind) > 1e-3 * (1 + abs(ahead)):
        return False  # A kink or a jump.
    slope = sum(np.vdot(*pair) for pair in zip(gradients, directions.values(), strict=True))
    assert_close(slope, (ahead + behind) / 2)
    return True


def check(seed, folder, backend):
    rng = random.Random(seed)
    fn = function_from(source(rng), folder, f"program_{seed}")
    compiled = autograph.value_and_grad(autograph.function(fn, backend=backend), PLACES)
    try:
        return sum(check_call(fn, compiled, *arguments(rng, size)) for size in (4, 3, 5))
    except autograph.StagingError as refusal:
        if "`try` that ran before the error" not in str(refusal):
            raise
        return 0


@pytest.mark.parametrize(("backend", "seeds"), [("numpy", range(16)), ("native", range(16, 19))])
def test_random_programs(backend, seeds, tmp_path):
    assert sum(check(seed, tmp_path, backend) for seed in seeds) >= len(seeds)


def search(first, count, backend="numpy"):
    checked = 0
    with tempfile.TemporaryDirectory() as folder:
        for seed in range(int(first), int(first) + int(count)):
            try:
                checked += check(seed, Path(folder), backend)
            except Exception as error:
                print(f"seed {seed}: {type(error).__name__}: {str(error)[:300]}", flush=True)
    print(f"{checked} slopes agreed")


if __name__ == "__main__":
    search(*sys.argv[1:])
