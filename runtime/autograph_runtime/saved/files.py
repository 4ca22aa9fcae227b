"""Saving and loading whole files."""

import io
import os
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import IO, TypeAlias

from autograph_runtime.errors import AutographError
from autograph_runtime.graph.verifier import InvalidGraph
from autograph_runtime.saved.archive import Unreadable, read_archive, write_archive
from autograph_runtime.saved.description import Description
from autograph_runtime.saved.faults import Damaged
from autograph_runtime.saved.function import LoadedFunction
from autograph_runtime.saved.obstacles import Obstacles
from autograph_runtime.saved.reader import read_document
from autograph_runtime.saved.writer import write_document
from autograph_runtime.tracebacks import hiding_frames

FilePath: TypeAlias = str | os.PathLike[str]


@hiding_frames
def load(path: FilePath) -> LoadedFunction:
    """The function that `autograph.save` wrote to `path`. No code in the file is run."""
    with open(os.fspath(path), "rb") as file:
        return LoadedFunction(read(file, os.fspath(path)))


def to_bytes(description: Description, obstacles: Obstacles) -> bytes:
    file = io.BytesIO()
    write(description, obstacles, file)
    return file.getvalue()


def from_bytes(saved: bytes) -> LoadedFunction:
    return LoadedFunction(read(io.BytesIO(saved), "the graph that was sent"))


def read(file: IO[bytes], name: str) -> Description:
    try:
        return read_document(*read_archive(file))
    except Unreadable as error:
        raise AutographError(f"{name} {error}.") from None
    except (Damaged, InvalidGraph) as error:
        raise AutographError(f"{name} is damaged: {error}.") from None
    except Exception as error:
        # The zip, JSON and array readers, and the type rules, each fail in ways of their own.
        detail = f"{type(error).__name__}: {str(error)[:200]}"
        raise AutographError(f"{name} is damaged ({detail}).") from error


def write(description: Description, obstacles: Obstacles, file: io.BytesIO | FilePath) -> None:
    """Nothing is written unless all of it can be, and will load."""
    document, arrays = write_document(description, obstacles)
    try:
        read_document(document, arrays)
        with nullcontext(file) if isinstance(file, io.BytesIO) else replacing(file) as opened:
            write_archive(opened, document, arrays)
    except (Unreadable, Damaged, InvalidGraph) as error:
        raise AutographError(
            f"{description.definition}: `{description.graph.name}` cannot be saved: {error}."
        ) from None


@contextmanager
def replacing(path: FilePath) -> Iterator[IO[bytes]]:
    """A new file, which takes the place of `path` only once it is complete."""
    target = Path(path).resolve()
    temporary = target.with_name(f".autograph-{secrets.token_hex(8)}.tmp")
    try:
        with open(temporary, "xb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        if target.exists():
            shutil.copymode(target, temporary)
        os.replace(temporary, target)
    except OSError as error:
        raise OSError(error.errno, error.strerror, os.fspath(path)) from None
    finally:
        temporary.unlink(missing_ok=True)
