"""`autograph convert`."""

import shutil

import click

from autograph.cli.output import echo_python, echo_text
from autograph.cli.side_by_side import side_by_side
from autograph.cli.target import Target, target_argument
from autograph.convert.modules import convert_lines, convert_source
from autograph_runtime.errors import ConversionError

_WIDTH_OFF_A_TERMINAL = 200


@click.command()
@target_argument
@click.option("--side-by-side", "beside", is_flag=True, help="Show the original source too.")
def convert(target: Target, beside: bool) -> None:
    """Print FILE with every function converted.

    With :NAME, print only that function or Class.method. The file is never run.

    \b
    Example:
      autograph convert solver.py:step --side-by-side
    """
    text = target.read()
    try:
        if beside:
            span, converted = convert_lines(text, str(target.path), target.name)
            width = shutil.get_terminal_size((_WIDTH_OFF_A_TERMINAL, 0)).columns
            echo_text(side_by_side(text.split("\n"), span, converted, width))
        else:
            echo_python(convert_source(text, str(target.path), target.name))
    except ConversionError as error:
        raise click.ClickException(str(error)) from None
