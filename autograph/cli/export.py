"""`autograph export`."""

from pathlib import Path
from typing import Any

import click

import autograph
from autograph.cli.arguments import arg_option
from autograph.cli.loading import IMPORTS, load_concrete, running
from autograph.cli.target import Target, function_argument


@click.command(epilog=IMPORTS)
@function_argument
@arg_option
@click.option(
    "-o",
    "--output",
    metavar="OUT",
    required=True,
    type=click.Path(dir_okay=False, path_type=Path),
    help="The file to write: ONNX if it ends in .onnx, and otherwise autograph's own format.",
)
def export(target: Target, arguments: list[Any], output: Path) -> None:
    """Trace the function NAME in FILE, and write it to a file that runs without the source."""
    if output.exists() and output.samefile(target.path):
        raise click.UsageError(f"{output} is the source file; choose another name for the output.")
    concrete = load_concrete(target, arguments)
    write = autograph.export_onnx if output.suffix.lower() == ".onnx" else autograph.save
    with running(target):
        write(concrete, output)
