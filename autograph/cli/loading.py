"""Imports the function that FILE:NAME names."""

import contextlib
import functools
import importlib.machinery
import importlib.util
import inspect
import sys
import traceback
from collections.abc import Iterator, Sequence
from pathlib import Path
from types import ModuleType
from typing import Any

import click

from autograph.cli.arguments import check_count
from autograph.cli.target import Target
from autograph.concrete import ConcreteFunction
from autograph.decorator import Function
from autograph_runtime.errors import AutographError

IMPORTS = "This imports FILE, and so runs its top-level code."
"""For the help of each command that loads a function."""


def load_function(target: Target) -> Function:
    """Runs the file as an import would. A function that is not decorated gets the defaults."""
    if not target.name:
        raise click.UsageError(f"name a function too, as in {target.path}:NAME.")
    module = _import(target.path)
    try:
        found = functools.reduce(getattr, target.name.split("."), module)
    except AttributeError:
        names = ", ".join(_functions_of(module))
        others = f"It has: {names}." if names else "It defines no functions."
        raise click.ClickException(
            f"{target.path} has no function {target.name!r}. {others}"
        ) from None
    if not callable(found):
        raise click.ClickException(f"{target.name} is not a function.")
    return found if isinstance(found, Function) else Function(found)


def load_call(target: Target, arguments: Sequence[Any]) -> tuple[Function, list[Any]]:
    """The function and its arguments. Without any, those are its input_signature."""
    function = load_function(target)
    arguments = arguments or function._signature or []
    check_count(function.python_function, str(target.name), arguments)
    return function, list(arguments)


def load_concrete(target: Target, arguments: Sequence[Any]) -> ConcreteFunction:
    function, arguments = load_call(target, arguments)
    with running(target):
        return function.get_concrete_function(*arguments)


@contextlib.contextmanager
def running(target: Target, failure: str = "") -> Iterator[None]:
    """Around the user's code: its errors become one message, and what it prints goes to stderr."""
    try:
        with contextlib.redirect_stdout(sys.stderr):
            yield
    except AutographError as refusal:
        raise click.ClickException(f"{failure}{refusal}") from None
    except (Exception, SystemExit) as error:
        raise click.ClickException(f"{failure}{_describe(error, target.path)}") from None


def _describe(error: BaseException, path: Path) -> str:
    lines = [
        frame.lineno
        for frame in traceback.extract_tb(error.__traceback__)
        if Path(frame.filename) == path.resolve()
    ]
    place = f"{path}:{lines[-1]}: " if lines else ""
    return f"{place}{type(error).__name__}: {error}"


def _import(path: Path) -> ModuleType:
    file = path.resolve()
    root, name = file.parent, file.stem
    while (root / "__init__.py").exists():
        root, name = root.parent, f"{root.name}.{name}"
    while name in sys.modules:
        name += "_"
    sys.path.insert(0, str(root))
    loader = importlib.machinery.SourceFileLoader(name, str(file))
    spec = importlib.util.spec_from_file_location(name, file, loader=loader)
    assert spec is not None
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    with running(Target(path, None), f"cannot import {path}: "):
        loader.exec_module(module)
    return module


def _functions_of(module: ModuleType) -> list[str]:
    return [
        name
        for name, value in vars(module).items()
        if isinstance(value, Function)
        or (inspect.isfunction(value) and value.__module__ == module.__name__)
    ]
