"""The `--arg` option: what a command calls the user's function with."""

import ast
import inspect
import math
import re
from collections.abc import Callable, Sequence
from typing import Any

import click
import numpy as np

from autograph.specs import ArraySpec
from autograph_runtime.graph.template import map_leaves

MAX_SAMPLE_BYTES = 2**31
"""The largest array that is made up for a type."""

_TYPE = re.compile(r"(?P<dtype>[a-z]+[0-9]*)\s*(\[(?P<sizes>[^\[\]]*)\])?")
_SIZE = re.compile(r"\?|[0-9]{1,18}")
_FORMS = "a type such as 'float32[3,?]', a Python literal such as 0.5, or a .npy file"


def parse_argument(text: str) -> Any:
    """An `ArraySpec` for a type, an array for a file, or a literal's value. Nothing is run."""
    if text.endswith(".npy"):
        return _load_array(text)
    if named := _TYPE.fullmatch(text.strip()):
        return ArraySpec(_shape(named["sizes"]), _dtype(named["dtype"]))
    try:
        return ast.literal_eval(text.strip())
    except (ValueError, TypeError, SyntaxError, RecursionError, MemoryError):
        raise ValueError(f"it is not {_FORMS}") from None


def _load_array(path: str) -> Any:
    try:
        with open(path, "rb") as file:
            return np.lib.format.read_array(file, allow_pickle=False)
    except (OSError, ValueError, EOFError, MemoryError) as error:
        raise ValueError(f"cannot read the array: {error}") from None


def _dtype(name: str) -> np.dtype[Any]:
    kind = np.sctypeDict.get(name)
    if kind is None or np.dtype(kind).kind not in "biufc":
        raise ValueError(f"{name} is not a numeric dtype. Give {_FORMS}; a string needs quotes")
    return np.dtype(kind)


def _shape(text: str | None) -> list[int | None]:
    if text is None or not text.strip():
        return []
    sizes = [size.strip() for size in text.split(",")]
    if not all(_SIZE.fullmatch(size) for size in sizes):
        raise ValueError("each size must be a whole number, or ? for any size")
    return [None if size == "?" else int(size) for size in sizes]


def _parse_all(context: click.Context, option: click.Parameter, texts: Sequence[str]) -> list[Any]:
    arguments = []
    for text in texts:
        try:
            arguments.append(parse_argument(text))
        except ValueError as error:
            raise click.BadParameter(f"{text!r}: {error}.") from None
    return arguments


arg_option = click.option(
    "--arg",
    "arguments",
    metavar="ARG",
    multiple=True,
    callback=_parse_all,
    help=f"The next argument: {_FORMS}. Repeat it for each.",
)
"""Gives a command the parameter `arguments: list[Any]`, in which a type is an `ArraySpec`."""


def check_count(function: Callable[..., Any], name: str, arguments: Sequence[Any]) -> None:
    signature = inspect.signature(function)
    try:
        signature.bind(*arguments)
    except TypeError as error:
        raise click.UsageError(
            f"{name}{signature} cannot be called with {len(arguments)} --arg: {error}."
        ) from None


def with_samples(arguments: Sequence[Any]) -> list[Any]:
    """The arguments with made-up values, the same on every run, in place of each type."""
    generator = np.random.default_rng(0)
    filled: list[Any] = map_leaves(
        lambda leaf: _sample(leaf, generator) if isinstance(leaf, ArraySpec) else leaf,
        list(arguments),
    )
    return filled


def _sample(spec: ArraySpec, generator: "np.random.Generator") -> Any:
    shape = [size for size in spec.shape if size is not None]
    if len(shape) < len(spec.shape):
        raise click.UsageError("this command runs the function, so --arg needs a size for each ?.")
    if math.prod(shape) * spec.dtype.itemsize > MAX_SAMPLE_BYTES:
        raise click.UsageError(
            f"--arg makes up arrays of at most {MAX_SAMPLE_BYTES >> 30} GiB. Give a .npy file."
        )
    if spec.dtype.kind in "fc":
        return generator.standard_normal(shape).astype(spec.dtype)[()]
    return generator.integers(2 if spec.dtype.kind == "b" else 10, size=shape, dtype=spec.dtype)[()]
