"""The zip around a saved function: `graph.json`, and `arrays/0.npy`, `arrays/1.npy` and so on."""

import json
import math
import os
import zipfile
from typing import IO, Any

import numpy as np
from numpy.lib import format as npy

from autograph_runtime.saved.data import Array
from autograph_runtime.saved.faults import exactly, require
from autograph_runtime.saved.types import has_too_many_axes, read_dtype

FORMAT, VERSION = "autograph", 1
MAX_NESTING = 400
MAX_GRAPH_BYTES = 2**27
MAX_EXPANSION, EXPANSION_ALLOWANCE = 32, 2**24
"""A file may unpack to this many times its size, and this many bytes more."""

_GRAPH = "graph.json"
_ZIP_SIGNATURE = b"PK\x03\x04"
_ALL_BUT_STRUCTURE = bytes(set(range(256)) - set(b'"[]{}'))


class Unreadable(Exception):
    """The message says what the file is instead, and goes after its name."""


def write_archive(file: IO[bytes], document: dict[str, Any], arrays: list[Array]) -> None:
    """Nothing is compressed, since the bytes would then depend on the compressor's version."""
    header = {"format": FORMAT, "version": VERSION, "arrays": len(arrays)}
    text = json.dumps(header | document, separators=(",", ":")).encode()
    _check_graph_limits(len(text), text)
    with zipfile.ZipFile(file, "w") as archive:
        archive.writestr(_member(_GRAPH), text)
        for place, array in enumerate(arrays):
            with archive.open(_member(f"arrays/{place}.npy"), "w", force_zip64=True) as member:
                npy.write_array(member, array, version=(1, 0), allow_pickle=False)


def _member(name: str) -> zipfile.ZipInfo:
    member = zipfile.ZipInfo(name, date_time=(1980, 1, 1, 0, 0, 0))
    member.create_system, member.external_attr = 3, 0o644 << 16
    return member


def read_archive(file: IO[bytes]) -> tuple[dict[str, Any], list[Array]]:
    size = file.seek(0, os.SEEK_END)
    with _open(file) as archive:
        members = {member.filename: member for member in archive.infolist()}
        if _GRAPH not in members:
            raise Unreadable(f"is not an autograph file: it is a zip with no {_GRAPH}")
        limit = MAX_EXPANSION * size + EXPANSION_ALLOWANCE
        if sum(member.file_size for member in members.values()) > limit:
            raise Unreadable(f"is too large: it unpacks to more than its limit of {limit} bytes")
        methods = {member.compress_type for member in members.values()}
        require(methods <= {zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED}, "its compression is unknown")
        document = _read_graph(archive, members[_GRAPH])
        places = range(exactly(int, document["arrays"]))
        return document, [_read_array(archive, members[f"arrays/{n}.npy"]) for n in places]


def _open(file: IO[bytes]) -> zipfile.ZipFile:
    file.seek(0)
    start = file.read(len(_ZIP_SIGNATURE))
    if zipfile.is_zipfile(file):
        return zipfile.ZipFile(file)
    if _ZIP_SIGNATURE.startswith(start):
        raise Unreadable(
            "is truncated: its end is missing" if start else "is truncated: it is empty"
        )
    raise Unreadable("is not an autograph file")


def _read_graph(archive: zipfile.ZipFile, member: zipfile.ZipInfo) -> dict[str, Any]:
    _check_graph_limits(member.file_size)
    with archive.open(member) as stream:
        text = stream.read(member.file_size)
    _check_graph_limits(len(text), text)
    document = json.loads(text.decode())
    if type(document) is not dict or document.get("format") != FORMAT:
        raise Unreadable(f"is not an autograph file: its {_GRAPH} is of another kind")
    version = exactly(int, document["version"])
    if version > VERSION:
        raise Unreadable(
            f"has format version {version}, which is newer than this release reads"
            f" (up to {VERSION}). Upgrade autograph"
        )
    require(version >= 1, "its version is unknown")
    return document


def _check_graph_limits(size: int, text: bytes = b"") -> None:
    """The JSON parser recurses, so the depth is measured before it runs."""
    if size > MAX_GRAPH_BYTES:
        raise Unreadable(f"is too large: its graph is over the limit of {MAX_GRAPH_BYTES} bytes")
    unescaped = text.replace(b"\\\\", b"").replace(b'\\"', b"")
    marks = np.frombuffer(unescaped.translate(None, _ALL_BUT_STRUCTURE), "S1")
    marks = marks[~np.logical_xor.accumulate(marks == b'"')]
    steps = np.isin(marks, [b"[", b"{"]).astype(np.int8) - np.isin(marks, [b"]", b"}"])
    if np.cumsum(steps, dtype=np.int32).max(initial=0) > MAX_NESTING:
        raise Unreadable(f"nests too deeply: its graph is over the limit of {MAX_NESTING} levels")


def _read_array(archive: zipfile.ZipFile, member: zipfile.ZipInfo) -> Array:
    """The header is checked first, since NumPy allocates whatever that asks for."""
    with archive.open(member) as stream:
        require(npy.read_magic(stream) == (1, 0), "an array has an unknown version")
        shape, _, dtype = npy.read_array_header_1_0(stream)
        require(
            not has_too_many_axes(read_dtype(dtype.str), len(shape)), "an array has too many axes"
        )
        expected = stream.tell() + math.prod(shape) * dtype.itemsize
        require(expected == member.file_size, "an array is not of the size that it states")
        stream.seek(0)
        return npy.read_array(stream, allow_pickle=False)
