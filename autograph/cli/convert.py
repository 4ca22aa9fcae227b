"""`autograph convert`."""

import click

from autograph.cli.output import echo_python
from autograph.cli.target import Target, target_argument
from autograph.convert.modules import convert_source
from autograph_runtime.errors import ConversionError


@click.command()
@target_argument
def convert(target: Target) -> None:
    """Print FILE with every function converted.

    With :NAME, print only that function or Class.method. The file is never run.
    """
    try:
        echo_python(convert_source(target.read(), str(target.path), target.name))
    except ConversionError as error:
        raise click.ClickException(str(error)) from None
