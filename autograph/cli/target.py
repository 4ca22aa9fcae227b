"""The FILE[:NAME] argument that commands share."""

import os
import re
import tokenize
from dataclasses import dataclass
from pathlib import Path

import click

# A name cannot hold a slash, so the colon of a Windows drive is never taken for the separator.
_NAMED = re.compile(r"(?P<file>.+):(?P<name>[^:/\\]*)", re.DOTALL)


@dataclass(frozen=True)
class Target:
    path: Path
    name: str | None
    """A function, as `name` or `Class.method`; None for the whole file."""

    def read(self) -> str:
        """The file's text, decoded as Python decodes it."""
        try:
            with tokenize.open(self.path) as file:
                return file.read()
        except (OSError, SyntaxError, UnicodeError) as error:
            raise click.ClickException(f"cannot read {self.path}: {error}") from None


def _parse(context: click.Context, parameter: click.Parameter, text: str) -> Target:
    named = None if os.path.exists(text) else _NAMED.fullmatch(text)
    file, name = (text, None) if named is None else named.group("file", "name")
    click.Path(exists=True, dir_okay=False).convert(file, parameter, context)
    return Target(Path(file), name)


target_argument = click.argument("target", metavar="FILE[:NAME]", callback=_parse)
"""Gives a command the parameter `target: Target`."""

function_argument = click.argument("target", metavar="FILE:NAME", callback=_parse)
"""The same, for a command that needs the name."""
