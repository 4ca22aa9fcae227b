"""Writes random programs: nested control flow, early exits, views, writes, lists, mixed dtypes.

Each variable keeps to one family of types, and scalars are cast to their variable's dtype, so that
no Python number is widened where plain Python would have kept it. Run as a script, with a first
seed and a count, it makes a long search.
"""

import importlib.util
import random
import sys
import tempfile
import textwrap
from pathlib import Path

import numpy as np

from parity import assert_matches_calls

INTS, FLOATS, VECTORS, COUNTERS = ("k", "m"), ("s", "t"), ("u", "v"), ("i", "j", "q")
HEADER = """\
import numpy as np

def bump(array, by):
    for at in range(len(array)):
        if array[at] > by:
            return at
        array[at] += 1
    return -1

def program(a, b, grid, n, state):
    k, m, s, t, u, v, maybe, log = 0, n, np.float64(0.5), a.sum(dtype=float), a, a * 1, None, []
"""


class Writer:
    def __init__(self, rng):
        self.rng, self.counters, self.in_loop = rng, [], False

    def pick(self, *options):
        option = self.rng.choice(options)
        return option() if callable(option) else option

    def int_(self, depth=2):
        leaves = (*INTS, *self.counters, "n", "0", "1", "2", "-1", "len(u)", "len(log)")
        if not depth:
            return self.pick(*leaves)
        sub = lambda: self.int_(depth - 1)  # noqa: E731
        return self.pick(
            lambda: self.int_(0),
            lambda: self.int_(0),
            lambda: f"({sub()} {self.pick('+', '-', '*', '//', '%')} {sub()})",
            lambda: f"{self.pick('min', 'max')}({sub()}, {sub()})",
            lambda: f"({sub()} if {self.test(depth - 1)} else {sub()})",
            lambda: f"int(b[{self.index('b')}])",
            "state['count']",
        )

    def index(self, array):
        return self.pick(
            lambda: f"{self.int_(1)} % max(len({array}), 1)", "0", "-1", lambda: self.int_(0)
        )

    def float_(self, depth=2):
        if not depth:
            return self.pick(*FLOATS, "np.float64(1.5)")
        sub = lambda: self.float_(depth - 1)  # noqa: E731
        return self.pick(
            lambda: self.float_(0),
            lambda: f"({sub()} {self.pick('+', '-', '*')} {self.pick(sub, self.int_, '0.25')})",
            lambda: f"np.float64({(name := self.pick(*VECTORS, 'a', 'b'))}[{self.index(name)}])",
            lambda: f"np.float64(grid[{self.index('grid')}, {self.index('grid.T')}])",
            lambda: f"np.float64({self.vector(depth - 1)}.{self.pick('max', 'min')}())",
            lambda: f"np.float64(({self.vector(depth - 1)} > 1).sum())",
            lambda: f"{self.pick('min', 'max')}({sub()}, {sub()})",
            lambda: f"(maybe if maybe is not None else {sub()})",
        )

    def view(self):
        return self.pick(
            *VECTORS,
            "a",
            lambda: f"{self.pick(*VECTORS, 'a')}[{self.pick('::-1', '1:', ':-1', '::2', ':')}]",
            lambda: f"{self.pick(*VECTORS)}[{self.int_(0)}:{self.int_(0)}]",
            lambda: f"grid[{self.index('grid')}]",
            lambda: f"grid[:, {self.index('grid.T')}]",
        )

    def vector(self, depth=2):
        if not depth:
            return self.view()
        name = self.pick(*VECTORS, "a")
        return self.pick(
            self.view,
            lambda: (
                f"({self.vector(depth - 1)} {self.pick('+', '-', '*')} {self.pick('2', '1', 'n')})"
            ),
            lambda: f"({name} {self.pick('+', '-')} {self.pick(f'{name}[::-1]', 'a', self.view)})",
            lambda: f"np.where({name} > {self.float_(1)}, {name}, -{name})",
            lambda: f"np.abs({self.vector(depth - 1)})",
            lambda: f"{name}[{name} > 0]",
            lambda: f"np.concatenate(({name}[:3], {self.view()}[:2]))",
            lambda: f"{self.vector(depth - 1)}.copy()",
        )

    def test(self, depth=1):
        compare = self.pick("<", ">", "<=", "==", "!=")
        simple = (
            lambda: f"{self.int_(depth)} {compare} {self.int_(0)}",
            lambda: f"{self.float_(depth)} {compare} {self.float_(0)}",
            lambda: f"{self.float_(depth)} {compare} {self.int_(0)}",
            "maybe is None",
            "log",
        )
        compound = (
            lambda: f"({self.test(depth - 1)} {self.pick('and', 'or')} {self.test(depth - 1)})",
            lambda: f"not {self.test(depth - 1)}",
            lambda: f"{self.int_(0)} < {self.int_(1)} <= {self.int_(0)}",
        )
        return self.pick(*simple, *(compound if depth else ()))

    def simple(self):
        return self.pick(
            lambda: f"{self.pick(*INTS)} = {self.int_()} % 7",
            lambda: f"{self.pick(*FLOATS)} = {self.float_()} % 16",
            lambda: f"{self.pick(*VECTORS)} = {self.vector()}",
            "u, v = v, u",
            lambda: (
                f"{(name := self.pick(*VECTORS, 'a'))}[{self.index(name)}] = {self.int_(1)} % 5"
            ),
            lambda: f"{self.view()}[...] = {self.pick(self.vector, lambda: self.int_(0))}",
            lambda: f"{self.pick(*VECTORS)} {self.pick('+=', '-=')} {self.pick(self.view, '1')}",
            lambda: f"{(name := self.pick(*VECTORS))}[1:] += {name}[:-1]",
            lambda: f"k = bump({self.view()}, {self.int_(0)})",
            lambda: f"maybe = {self.pick(self.float_, 'None')}",
            lambda: f"log.append({self.float_(1)})",
            lambda: f"state['count'] = {self.int_(1)} % 9",
            lambda: f"print({self.int_(1)})",
        )

    def jump(self):
        leave = (lambda: f"return {self.pick(self.int_, self.vector, 'None')}", "raise KeyError(k)")
        jump = self.pick(*leave, *(("break", "continue") * 2 if self.in_loop else ()))
        return f"if {self.test()}:\n    {jump}"

    def loop(self, depth):
        counter, outer = COUNTERS[len(self.counters)], self.in_loop
        header, first = self.pick(
            lambda: (f"for {counter} in range({self.int_(1)} % 5):", ""),
            lambda: (f"for {counter} in range({self.int_(0)} % 4, -1, -1):", ""),
            lambda: (f"for {counter} in (0, 2):", ""),
            lambda: (f"for {counter}, item in enumerate({self.view()}):", "t = np.float64(item)"),
            lambda: (f"{counter} = 0\nwhile {counter} < 4 and {self.test()}:", f"{counter} += 1"),
        )
        self.counters.append(counter)
        self.in_loop = True
        body = self.block(depth, first)
        self.counters.pop()
        self.in_loop = outer
        return f"{header}\n{body}" + self.pick("", "", "", lambda: f"\nelse:\n{self.block(0)}")

    def statement(self, depth):
        nested = (
            lambda: f"if {self.test()}:\n{self.block(depth - 1)}",
            lambda: f"if {self.test()}:\n{self.block(depth - 1)}\nelse:\n{self.block(depth - 1)}",
            lambda: self.loop(depth - 1),
            lambda: self.loop(depth - 1),
            lambda: (
                f"try:\n{self.block(depth - 1)}\n"
                + self.pick("except (IndexError, ValueError):", "except Exception:", "finally:")
                + f"\n    {self.simple()}"
            ),
        )
        return self.pick(*[self.simple] * 6, self.jump, *(nested if depth else ()))

    def block(self, depth, first="", most=3):
        lines = [first, *(self.statement(depth) for _ in range(self.rng.randint(1, most)))]
        return textwrap.indent("\n".join(filter(None, lines)), "    ")


def source(rng):
    return f"{HEADER}{Writer(rng).block(3, most=5)}\n    return k, m, s, t, u, v, maybe, log\n"


def arguments(rng, dtype, size):
    numbers = np.random.default_rng(rng.getrandbits(32))
    a, b = numbers.integers(-3, 5, (2, size))
    grid = numbers.integers(-3, 5, (size, size)).astype(dtype, order=rng.choice("CCCF"))
    return a.astype(dtype), b.astype(np.int16), grid, rng.randint(0, 3), {"count": 1}


def check(rng, folder, backends=("numpy", "native")):
    text = source(rng)
    path = Path(folder) / f"program_{rng.getrandbits(64)}.py"
    path.write_text(text)
    spec = importlib.util.spec_from_file_location(path.stem, path)
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    dtype = rng.choice(["float64", "float64", "float32", "int64", "int8"])
    calls = [arguments(rng, dtype, size) for size in (4, rng.randint(1, 5), rng.randint(0, 5))]
    try:
        assert_matches_calls(module.program, *calls, backends=backends)
    except Exception as error:
        error.add_note(text)
        raise


def search(first, count, backends):
    failures = 0
    with tempfile.TemporaryDirectory() as folder:
        for seed in range(first, first + count):
            try:
                check(random.Random(seed), folder, backends)
            except Exception as error:
                failures += 1
                print(f"seed {seed}: {type(error).__name__}: {str(error)[:300]}", flush=True)
    print(f"{count} programs, {failures} failed")


if __name__ == "__main__":
    search(int(sys.argv[1]), int(sys.argv[2]), tuple(sys.argv[3:]) or ("numpy", "native"))
