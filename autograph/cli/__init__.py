"""The `autograph` command. Each subcommand is a module of this package."""

import click

from autograph.cli.convert import convert


@click.group(context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="autograph-numpy", prog_name="autograph")
def main() -> None:
    """Look at what autograph makes of your Python."""


main.add_command(convert)
