"""Runs CPython's own tests on standard-library modules whose functions are all converted.

    python tools/check_stdlib.py [MODULE ...]

Each module is tested twice, in processes of its own: as it is, and with every function and method
replaced by `to_graph(fn, recursive=False)`. It needs a Python that ships the `test` package.
"""

import importlib
import io
import multiprocessing
import os
import sys
import tempfile
import unittest
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from types import FunctionType, ModuleType
from typing import Any

from autograph.operators import to_graph
from autograph_runtime.errors import ConversionError

MODULES = [
    "argparse",
    "calendar",
    "configparser",
    "difflib",
    "fractions",
    "ipaddress",
    "plistlib",
    "pprint",
    "statistics",
    "textwrap",
]
REQUIRED_SHARE = 0.99


@dataclass
class Outcome:
    converted: int
    refused: list[str]
    tests: int
    failed: set[str]


class Replacer:
    def __init__(self, module: ModuleType) -> None:
        self.module = module
        self.replacements: dict[FunctionType, Any] = {}
        self.classes: set[type] = set()
        self.refused: list[str] = []

    def replace_in(self, holder: Any) -> None:
        for name, value in list(vars(holder).items()):
            replacement = self.replacement(value)
            if replacement is not value:
                setattr(holder, name, replacement)

    def replacement(self, value: Any) -> Any:
        if isinstance(value, FunctionType):
            return self.function(value)
        if type(value) in (staticmethod, classmethod):
            function = self.replacement(value.__func__)
            return value if function is value.__func__ else type(value)(function)
        if type(value) is property:
            accessors = map(self.replacement, (value.fget, value.fset, value.fdel))
            getter, setter, deleter = accessors
            return property(getter, setter, deleter, value.__doc__)
        is_own_class = isinstance(value, type) and value.__module__ == self.module.__name__
        if is_own_class and value not in self.classes:
            self.classes.add(value)
            self.replace_in(value)
        return value

    def function(self, function: FunctionType) -> Any:
        if function.__globals__ is not vars(self.module):
            return function
        if function not in self.replacements:
            try:
                self.replacements[function] = to_graph(function, recursive=False)
            except ConversionError:
                self.refused.append(function.__qualname__)
                self.replacements[function] = function
        return self.replacements[function]


def run_tests(name: str, convert: bool) -> Outcome:
    replacer = Replacer(importlib.import_module(name))
    if convert:
        replacer.replace_in(replacer.module)
    tests = importlib.import_module(f"test.test_{name}")
    suite = unittest.defaultTestLoader.loadTestsFromModule(tests)
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        result = unittest.TextTestRunner(io.StringIO(), buffer=True).run(suite)
        os.chdir("..")
    failed = {test.id() for test, _ in result.failures + result.errors}
    converted = len(replacer.replacements) - len(replacer.refused)
    return Outcome(converted, replacer.refused, result.testsRun, failed)


def main(names: list[str]) -> int:
    converted = total = broken = 0
    spawning = multiprocessing.get_context("spawn")
    with ProcessPoolExecutor(1, spawning, max_tasks_per_child=1) as pool:
        for name in names:
            before = pool.submit(run_tests, name, False).result()
            after = pool.submit(run_tests, name, True).result()
            newly_failed = sorted(after.failed - before.failed)
            functions = after.converted + len(after.refused)
            print(
                f"{name:14} {after.converted:4} of {functions:4} functions converted,"
                f" {after.tests:5} tests, {len(newly_failed)} broken by conversion",
                flush=True,
            )
            for problem in [*after.refused, *newly_failed]:
                print(f"    {problem}")
            converted += after.converted
            total += functions
            broken += len(newly_failed) + abs(before.tests - after.tests)
    print(f"{converted} of {total} functions converted ({converted / total:.1%}), {broken} broken")
    return int(broken > 0 or converted < REQUIRED_SHARE * total)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:] or MODULES))
