"""Whatever happens to the cache folder costs only a compile."""

import ctypes
import os
from concurrent.futures import ThreadPoolExecutor

import pytest

from autograph_runtime.backends.native import cache, host
from autograph_runtime.backends.native.engine import compile_module


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv("AUTOGRAPH_CACHE_DIR", str(tmp_path / "cache"))
    return tmp_path / "cache"


def is_cached(value=7):
    code = compile_module(f"define i64 @main() {{ ret i64 {value} }}")
    assert code.function("main", ctypes.c_int64)() == value
    return code.from_cache


def test_only_the_same_text_hits():
    assert [is_cached(1), is_cached(1), is_cached(2)] == [False, True, False]


def test_another_cpu_misses(monkeypatch):
    is_cached()
    triple, _, features = host.description()
    monkeypatch.setattr(host, "description", lambda: (triple, "another", features))
    assert not is_cached()


@pytest.mark.parametrize(
    "damage", [lambda data: b"", lambda data: data[:-9], lambda data: data[:99] + b"?" + data[100:]]
)
def test_a_damaged_entry_is_replaced(folder, damage):
    is_cached()
    [entry] = folder.iterdir()
    entry.write_bytes(damage(entry.read_bytes()))
    assert [is_cached(), is_cached()] == [False, True]


def test_an_entry_under_another_name_is_ignored(folder):
    first, second = cache.key("first"), cache.key("second")
    cache.store(first, b"code")
    (folder / f"{first}.code").rename(folder / f"{second}.code")
    assert cache.load(second) is None


def test_a_folder_that_cannot_be_made_is_tolerated(folder):
    folder.write_text("a file in the way")
    assert [is_cached(), is_cached()] == [False, False]
    assert folder.read_text() == "a file in the way"


def test_an_unknown_home_is_tolerated(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("AUTOGRAPH_CACHE_DIR", "~no-such-user/cache")
    assert [is_cached(), is_cached()] == [False, False]
    assert not list(tmp_path.iterdir())


def test_eviction_keeps_recent_entries_and_other_files(folder, monkeypatch):
    keys = [cache.key(str(number)) for number in range(5)]
    for age, key in enumerate(keys):
        cache.store(key, bytes(1000))
        os.utime(folder / f"{key}.code", (age, age))
    (folder / "notes.code").write_bytes(bytes(10_000))
    cache.load(keys[0])
    monkeypatch.setattr(cache, "MAX_BYTES", 2500)
    cache.evict()
    assert [key for key in keys if cache.load(key)] == [keys[0], keys[4]]
    assert (folder / "notes.code").exists()


def test_storing_keeps_the_folder_bounded(folder, monkeypatch):
    monkeypatch.setattr(cache, "MAX_ENTRIES", 10)
    for number in range(500):
        cache.store(cache.key(str(number)), b"code")
    assert len(list(folder.iterdir())) < 100


def test_readers_never_see_half_an_entry():
    key, code = cache.key("shared"), bytes(100_000)

    def store_and_load(_):
        cache.store(key, code)
        return cache.load(key)

    with ThreadPoolExecutor(4) as threads:
        assert set(threads.map(store_and_load, range(100))) == {code}
