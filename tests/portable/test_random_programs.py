"""Random programs that branch, loop, alias and write: each agrees with Python, or is refused."""

import random

import numpy as np
import pytest

import autograph
from finite_differences import function_from
from onnx_runs import assert_model_matches, exported
from parity import assert_matches_calls

SEEDS = 8


class Program:
    """Three vectors and a matrix of small ints, two numbers, and a list."""

    def __init__(self, seed):
        self.random, self.counters = random.Random(seed), []
        lines = ["c, n, m, kept = a * 2, 0, a[0], [a[1]]", *self.block(3, 5)]
        lines.append("return a + 0, b + 0, c + 0, n, m, np.array(kept)")
        self.source = "import numpy as np\n\ndef f(a, b, grid):\n" + "\n".join(indented(lines))

    def pick(self, *options):
        return self.random.choice(options)

    def vector(self):
        return self.pick("a", "b", "c", "c")

    def index(self):
        return self.pick("0", "-1", "n % 4", "m % 4", "m % 5", *self.counters * 2)

    def item(self):
        loads = f"{self.vector()}[{self.index()}]", f"grid[{self.index()}, {self.index()}]"
        return self.pick(*loads, *loads, "m", "kept[-1]", f"{self.vector()}.sum() % 7")

    def test(self):
        return self.pick(f"{self.item()} > {self.item()}", f"{self.item()} % 2", "len(kept) > 2")

    def block(self, depth, most=3):
        count = self.random.randint(1 + most // 4, most)
        return [line for _ in range(count) for line in self.statement(depth)]

    def statement(self, depth):
        kind = self.random.random() if depth else 1
        if kind < 0.25:
            otherwise = self.pick([], ["else:", *indented(self.block(depth - 1))])
            return [f"if {self.test()}:", *indented(self.block(depth - 1)), *otherwise]
        if kind < 0.45:
            return self.loop(depth)
        first, second, index = self.vector(), self.vector(), self.index()
        rare = [
            f"{first}, {second} = {second}, {first}",
            f"{first} = grid[{index}]",
            f"assert {self.item()} != 5",
        ]
        usual = [
            f"{first}[{index}] = {self.item()} + 1",
            f"{first}[{index}] -= {self.item()}",
            f"grid[{index}, {self.index()}] = {self.item()}",
            f"grid{self.pick('', '.T')}[{index}] = {first}",
            f"{first}[1:] += {second}[:-1]",
            f"{first} = {second} + grid[{index}]",
            f"m = {self.item()}",
            "n += 1",
            f"kept.append({self.item()})",
            "m = kept.pop() if len(kept) > 1 else m",
        ]
        return [self.pick(*rare, *usual * 3)]

    def loop(self, depth):
        name = f"i{depth}"
        bound = self.pick("3", "4", "3, 0, -1", "m % 4", *self.counters)
        self.counters.append(name)
        leave = self.pick([], [], [f"if {self.test()}:", f"    {self.pick('break', 'continue')}"])
        body = [*self.block(depth - 1), *leave, *self.block(0, 1)]
        self.counters.pop()
        if self.random.random() < 0.75:
            return [f"for {name} in range({bound}):", *indented(body)]
        header = [f"{name} = -1", f"while {name} < 2 and {self.test()}:"]
        return [*header, *indented([f"{name} += 1", *body])]


def indented(lines):
    return [f"    {line}" for line in lines]


def calls():
    rng = np.random.default_rng(0)
    return [tuple(rng.integers(-4, 4, shape) for shape in (4, 4, (4, 4))) for _ in range(6)]


def on_xla(fn):
    assert_matches_calls(fn, *calls(), backends=["xla"])


def on_onnx(fn):
    session = exported(fn, *calls()[0])
    for args in calls():
        assert_model_matches(session, fn, args)


@pytest.mark.parametrize("check", [on_xla, on_onnx])
def test_random_programs(check, tmp_path):
    refusals = []
    for seed in range(SEEDS):
        source = Program(seed).source
        try:
            check(function_from(source, tmp_path, f"program_{seed}"))
        except autograph.AutographError as refusal:
            refusals.append(str(refusal))
        except AssertionError as error:
            error.add_note(source)
            raise
    assert all("only the run can tell" in refusal for refusal in refusals)
    assert len(refusals) < SEEDS / 2
