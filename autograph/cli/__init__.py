"""The `autograph` command. Each subcommand is a module of this package."""

import logging

import click

from autograph.cli.convert import convert
from autograph.cli.debugging import explain, profile, report, verify
from autograph.cli.export import export
from autograph.cli.graph import graph
from autograph.cli.run import run


@click.group(context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="autograph-numpy", prog_name="autograph")
@click.option("-v", "--verbose", count=True, help="Log progress. Give it twice for decisions too.")
def main(verbose: int) -> None:
    """Look at what autograph makes of your Python."""
    if verbose:
        logging.basicConfig(format="%(name)s: %(message)s")
        logging.getLogger("autograph").setLevel(logging.INFO if verbose == 1 else logging.DEBUG)


for command in (convert, graph, explain, profile, verify, report, export, run):
    main.add_command(command)
