"""The disk cache of machine code.

An entry is named by a digest of everything that determines its contents, so it cannot go stale.
It is renamed into place whole and starts with a checksum of its name and contents, so processes
share the folder without locks. Whatever goes wrong with the disk costs only a compile.
"""

import contextlib
import hashlib
import os
import re
from pathlib import Path

MAX_BYTES = 256 * 2**20
MAX_ENTRIES = 4096

_CHECKSUM_BYTES = hashlib.sha256().digest_size
# The folder may be one that the user keeps other files in. Only these names are ever deleted.
_OWN_NAME = re.compile(r"[0-9a-f]{64}\.code(\.[0-9a-f]{32})?")
# Listing the folder takes about as long as a small compile, so only one store in this many does.
_STORES_PER_EVICTION = 16
_UNUSABLE_FOLDER = OSError, RuntimeError  # The second is pathlib's for an unknown home folder.


def folder() -> Path:
    """`AUTOGRAPH_CACHE_DIR`, or else the user's cache folder."""
    if chosen := os.environ.get("AUTOGRAPH_CACHE_DIR"):
        return Path(chosen).expanduser()
    import platformdirs

    return platformdirs.user_cache_path("autograph").expanduser()


def key(*parts: str) -> str:
    """The name of the entry whose contents `parts` determine."""
    digest = hashlib.sha256()
    for part in parts:
        digest.update(hashlib.sha256(part.encode()).digest())
    return digest.hexdigest()


def load(key: str) -> bytes | None:
    """The code stored under `key`, or None if there is none or it is damaged."""
    try:
        path = _path(key)
        entry = path.read_bytes()
    except _UNUSABLE_FOLDER:
        return None
    checksum, code = entry[:_CHECKSUM_BYTES], entry[_CHECKSUM_BYTES:]
    if checksum != _checksum(key, code):
        return None
    with contextlib.suppress(OSError):
        os.utime(path)  # Eviction goes by the time of last use.
    return code


def store(key: str, code: bytes) -> None:
    """Keep `code` under `key`, if the folder can be written."""
    with contextlib.suppress(*_UNUSABLE_FOLDER):
        path = _path(key)
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        draft = path.with_name(f"{path.name}.{os.urandom(16).hex()}")
        try:
            draft.write_bytes(_checksum(key, code) + code)
            draft.replace(path)
        finally:
            draft.unlink(missing_ok=True)
        # Keys are uniformly random, which spreads the work over processes however short-lived.
        if int(key, 16) % _STORES_PER_EVICTION == 0:
            evict()


def evict() -> None:
    """Delete the least recently used entries beyond `MAX_BYTES` and `MAX_ENTRIES`."""
    entries = []
    for path in folder().iterdir():
        if _OWN_NAME.fullmatch(path.name):
            with contextlib.suppress(FileNotFoundError):
                status = path.stat()
                entries.append((status.st_mtime_ns, status.st_size, path))
    total = 0
    for count, (_, size, path) in enumerate(sorted(entries, reverse=True), start=1):
        total += size
        if total > MAX_BYTES or count > MAX_ENTRIES:
            path.unlink(missing_ok=True)


def _path(key: str) -> Path:
    return folder() / f"{key}.code"


def _checksum(key: str, code: bytes) -> bytes:
    return hashlib.sha256(key.encode() + code).digest()
