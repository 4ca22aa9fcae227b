"""What commands print."""

import sys

import click


def echo_python(source: str) -> None:
    """Prints source in colour on a terminal, and elsewhere as the UTF-8 that Python reads."""
    if not sys.stdout.isatty():
        click.echo(source.encode(), nl=False)
        return
    from pygments import highlight
    from pygments.formatters import TerminalFormatter
    from pygments.lexers import PythonLexer

    click.echo(highlight(source, PythonLexer(), TerminalFormatter()), nl=False)


def echo_text(text: str) -> None:
    """Prints in UTF-8, which DOT, SVG and LLVM IR must be, with one newline at the end."""
    click.echo(text.rstrip("\n").encode(errors="backslashreplace"))
