"""Tells the user's code from the libraries that are never converted."""

import os
import sys
import sysconfig
import types
from functools import cache
from importlib.util import find_spec

_PACKAGES = ("numpy", "autograph", "autograph_runtime")


def is_library(function: object) -> bool:
    """Whether a callable belongs to the standard library, NumPy or autograph.

    Python functions go by their file: `functools.wraps` copies `__module__`, and a user's module
    may share a name with one of the standard library.
    """
    function = getattr(function, "__func__", function)
    code = getattr(function, "__code__", None)
    if isinstance(code, types.CodeType):
        return _is_library_file(code.co_filename)
    name = getattr(function, "__module__", None)
    if not isinstance(name, str):
        owner = getattr(function, "__objclass__", None) or type(function)
        name = owner.__module__
    filename = getattr(sys.modules.get(name), "__file__", None)
    if filename is not None:
        return _is_library_file(filename)
    return name.partition(".")[0] in (*sys.stdlib_module_names, *_PACKAGES)


@cache
def _is_library_file(filename: str) -> bool:
    if filename.startswith("<"):
        return filename.startswith("<frozen ")
    path = os.path.realpath(filename)
    if path.startswith(_package_folders()):
        return True
    standard = os.path.realpath(sysconfig.get_path("stdlib")) + os.sep
    if not path.startswith(standard):
        return False
    return path.removeprefix(standard).split(os.sep)[0] not in ("site-packages", "dist-packages")


@cache
def _package_folders() -> tuple[str, ...]:
    specs = filter(None, map(find_spec, _PACKAGES))
    folders = (folder for spec in specs for folder in spec.submodule_search_locations or ())
    return tuple(os.path.realpath(folder) + os.sep for folder in folders)
