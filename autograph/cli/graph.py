"""`autograph graph`."""

from collections.abc import Sequence
from typing import Any

import click

from autograph.cli.arguments import arg_option
from autograph.cli.loading import IMPORTS, load_concrete, running
from autograph.cli.output import echo_text
from autograph.cli.run import load_saved
from autograph.cli.target import Target, function_argument
from autograph_runtime.executable import Executable


@click.command(epilog=IMPORTS)
@function_argument
@arg_option
@click.option("--optimized", is_flag=True, help="Show it after optimisation.")
@click.option(
    "--format",
    "form",
    type=click.Choice(["text", "dot", "svg", "llvm", "asm"]),
    default="text",
    show_default=True,
    help="dot and svg need Graphviz.",
)
def graph(target: Target, arguments: list[Any], optimized: bool, form: str) -> None:
    """Print the graph of a function, or its native code.

    A file that `export` wrote needs no NAME and no --arg.

    \b
    Example:
      autograph graph solver.py:step --arg 'float32[3,?]' --arg 0.5 --optimized
    """
    executable = _executable(target, arguments)
    with running(target):
        text = _formatted(executable, optimized, form)
    echo_text(text)


def _executable(target: Target, arguments: Sequence[Any]) -> Executable:
    if target.name is not None or target.path.suffix == ".py":
        return load_concrete(target, arguments)._executable
    if arguments:
        raise click.UsageError("a saved file has its argument types already; leave out --arg.")
    saved: Executable = load_saved(target.path).executable
    return saved


def _formatted(executable: Executable, optimized: bool, form: str) -> str:
    if form in ("llvm", "asm"):
        from autograph_runtime.backends.native import listings

        fused = executable.graph_of("native", executable.graph.disjoint_inputs)
        if form == "asm":
            return listings.marked_assembly(fused)
        return listings.optimized_ir(fused) if optimized else listings.marked_ir(fused)
    shown = executable.optimized_graph if optimized else executable.graph
    if form == "text":
        return str(shown)
    from autograph.debug.drawing import to_dot, to_svg

    return to_dot(shown) if form == "dot" else to_svg(shown)
