"""`autograph explain`, `profile`, `verify` and `report`."""

from pathlib import Path
from typing import Any

import click

from autograph.cli.arguments import arg_option, with_samples
from autograph.cli.loading import IMPORTS, load_call, running
from autograph.cli.output import echo_text
from autograph.cli.target import Target, function_argument

_RUNS = f"{IMPORTS} It then calls the function, with made-up values for each --arg that is a type."


@click.command(epilog=IMPORTS)
@function_argument
@arg_option
def explain(target: Target, arguments: list[Any]) -> None:
    """Say what becomes of each line, and why.

    \b
    Example:
      autograph explain solver.py:step --arg 'float32[3,?]' --arg 0.5
    """
    function, arguments = load_call(target, arguments)
    with running(target):
        text = function.explain(*arguments)
    echo_text(text)


@click.command(epilog=_RUNS)
@function_argument
@arg_option
def profile(target: Target, arguments: list[Any]) -> None:
    """Time each line, in native code too.

    \b
    Example:
      autograph profile solver.py:step --arg 'float64[500,500]' --arg 0.5
    """
    function, arguments = load_call(target, arguments)
    values = with_samples(arguments)
    with running(target):
        text = function.profile(*values)
    echo_text(text)


@click.command(epilog=f"{_RUNS} The exit status is 1 if they differ.")
@function_argument
@arg_option
def verify(target: Target, arguments: list[Any]) -> None:
    """Compare the compiled function with plain Python.

    \b
    Example:
      autograph verify solver.py:step --arg grid.npy --arg 0.5
    """
    function, arguments = load_call(target, arguments)
    values = with_samples(arguments)
    with running(target):
        verdict = function.verify(*values)
    echo_text(str(verdict))
    if not verdict:
        raise SystemExit(1)


@click.command(epilog=IMPORTS)
@function_argument
@arg_option
@click.option(
    "-o",
    "--output",
    type=click.Path(dir_okay=False, writable=True, path_type=Path),
    help="The page to write.  [default: NAME.html]",
)
def report(target: Target, arguments: list[Any], output: Path | None) -> None:
    """Write a page that links the source to the graph.

    The page also has the converted source. Drawing needs Graphviz.

    \b
    Example:
      autograph report solver.py:step --arg 'float32[3,?]' --arg 0.5 -o step.html
    """
    from autograph.debug.plan import Plan
    from autograph.debug.report import report as make_page

    output = output or Path(f"{target.name}.html")
    if output.resolve() == target.path.resolve():
        raise click.UsageError(f"the page would overwrite {target.path}.")
    function, arguments = load_call(target, arguments)
    with running(target):
        page = make_page(Plan.of(*function._unbound(tuple(arguments)), {}))
    try:
        output.write_text(page, encoding="utf-8")
    except OSError as error:
        raise click.FileError(str(output), error.strerror) from None
    click.echo(f"Wrote {output}")
