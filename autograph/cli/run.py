"""`autograph run`."""

import traceback
import types
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import click
import numpy as np

import autograph
from autograph.cli.arguments import arg_option, with_samples
from autograph_runtime.errors import AutographError
from autograph_runtime.graph.aliasing import written_inputs
from autograph_runtime.graph.types import Kind, TensorType


@click.command()
@click.argument("saved", type=click.Path(exists=True, dir_okay=False, path_type=Path))
@arg_option
@click.option(
    "-o",
    "--output",
    metavar="OUT.npz",
    type=click.Path(dir_okay=False, path_type=Path),
    help="Store the result's arrays here, instead of printing the result.",
)
def run(saved: Path, arguments: list[Any], output: Path | None) -> None:
    """Call the function in the file SAVED."""
    if output is not None and output.exists() and output.samefile(saved):
        raise click.UsageError(
            f"{output} is the saved function; choose another name for the output."
        )
    function, values = load_saved(saved), with_samples(arguments)
    try:
        result = function(*_fitted(function, values))
        updated = _written_arguments(function, values)
        if output is None:
            click.echo("\n".join([repr(result), *(f"{n} = {v!r}" for n, v in updated.items())]))
        else:
            named = {"result": result, **updated}.items()
            _write_arrays(output, dict(pair for each in named for pair in _named_arrays(*each)))
    except AutographError as refusal:
        raise click.ClickException(str(refusal)) from None
    except Exception as error:
        raise click.ClickException(_describe(error, function)) from None


def load_saved(path: Path) -> Any:
    try:
        return autograph.load(path)
    except (AutographError, OSError) as error:
        raise click.ClickException(str(error)) from None


def _fitted(function: Any, arguments: list[Any]) -> list[Any]:
    """A .npy file holds a scalar as an array with no axes."""
    description = function.description
    types = {
        part.key: param.type
        for part, param in zip(description.inputs, description.graph.body.params, strict=True)
        if part.access == "argument"
    }
    for place, (parameter, value) in enumerate(
        zip(description.parameters, arguments, strict=False)
    ):
        wanted = types.get(parameter.name)
        if isinstance(value, np.ndarray) and not value.ndim and isinstance(wanted, TensorType):
            converted = {Kind.ARRAY: value, Kind.SCALAR: value[()], Kind.NUMBER: value.item()}
            arguments[place] = converted[wanted.kind]
    return arguments


def _written_arguments(function: Any, arguments: list[Any]) -> dict[str, Any]:
    description = function.checked
    inputs = description.inputs
    roots = [description.root_of(inputs[place]) for place in written_inputs(description.graph)]
    names = {root.key for root in roots if root.access == "argument"}
    pairs = zip(description.parameters, arguments, strict=False)
    return {f"updated_{each.name}": value for each, value in pairs if each.name in names}


def _describe(error: Exception, function: Any) -> str:
    """With the innermost line of the saved function, if the error came from that."""
    files = {node.position.filename for node in function.graph.walk()}
    frames = [each for each in traceback.extract_tb(error.__traceback__) if each.filename in files]
    place = f"{frames[-1].filename}:{frames[-1].lineno}: " if frames else ""
    return f"{place}{type(error).__name__}: {error}"


def _named_arrays(name: str, value: Any) -> Iterator[tuple[str, np.ndarray[Any, Any]]]:
    """`{"a": (x, y)}` gives result.a.0 and result.a.1. None gives nothing."""
    if isinstance(value, types.SimpleNamespace):
        value = vars(value)
    elif isinstance(value, tuple | list):
        value = dict(zip(getattr(value, "_fields", range(len(value))), value, strict=True))
    if isinstance(value, dict):
        for key, item in value.items():
            yield from _named_arrays(f"{name}.{key}", item)
    elif value is not None:
        array = np.asarray(value)
        if array.dtype.hasobject:
            raise TypeError(f"{name} is of type {type(value).__name__}, which no array can hold")
        yield name, array


def _write_arrays(path: Path, arrays: dict[str, Any]) -> None:
    from autograph_runtime.saved.files import replacing

    with replacing(path) as file:
        np.savez(file, **arrays)
