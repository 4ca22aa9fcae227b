"""What cannot be saved is refused, and a failed save leaves the old file whole."""

import enum
import logging
import re

import numpy as np
import pytest

import autograph
from autograph import AutographError
from autograph_runtime.saved import files
from saved_files import reloaded


class Mode(enum.Enum):
    FAST = 1


class Diverged(ValueError):
    pass


def quoted_lines(error):
    return re.findall(r"^\S+test_refusals.py:\d+: .*\n    (.*)", str(error), re.MULTILINE)


def test_every_line_is_listed_and_nothing_is_written(tmp_path):
    cache, outside = {}, autograph.py_function(lambda x: x, autograph.ArraySpec((2,), float))

    def impure(x):
        y = outside(x)
        logging.info("%s", y)
        if y[0] > 0:
            raise Diverged("too far")
        cache[int(x[0])] = y
        print("{0.real}".format(y))  # noqa: UP030, UP032 (the spelling is the point)
        return y + 1

    with pytest.raises(AutographError) as raised:
        reloaded(impure, tmp_path, np.ones(2))
    starts = [line.split("(")[0] for line in quoted_lines(raised.value)]
    assert starts == ["y = outside", "logging.info", "raise Diverged", "cache[int", "print"]
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("argument", [Mode.FAST, lambda: 1, np.zeros(2, [("a", "f4")]), iter(())])
def test_an_argument_that_no_file_can_describe(tmp_path, argument):
    def use(x, extra):
        return x + extra() if callable(extra) else x

    with pytest.raises(AutographError, match=r"test_refusals.py:\d+"):
        reloaded(use, tmp_path, np.ones(2), argument)


def test_captured_views_of_a_written_array(tmp_path):
    flat = np.zeros(4)
    half = flat[:2]

    def bump(x):
        flat[:] += x
        return half * 1

    with pytest.raises(AutographError, match="`flat` is an array that is written and overlaps"):
        reloaded(bump, tmp_path, np.ones(4))


def test_state_that_the_next_call_could_not_read(tmp_path):
    state = {"total": 0, "grown": np.zeros(2), "log": [1.0], "pair": (np.ones(1),)}

    def drift(x):
        state["total"] = state["total"] + x.sum()
        state["grown"] = np.concatenate([state["grown"], x])
        state["log"].append(state["log"][-1])
        state["pair"] = (*state["pair"], x)

    with pytest.raises(AutographError) as raised:
        reloaded(drift, tmp_path, np.ones(2))
    assert len(quoted_lines(raised.value)) == 4
    assert "from int into np.float64" in str(raised.value)


def test_a_new_key_in_a_dict_that_the_graph_iterates(tmp_path):
    terms = {"first": np.ones(2)}

    def add_term(x):
        total = sum(terms.values())
        terms["latest"] = x
        return total

    with pytest.raises(AutographError, match=r"changes `terms\['latest'\]`"):
        reloaded(add_term, tmp_path, np.ones(2))


def test_only_a_concrete_function_is_saved(tmp_path):
    with pytest.raises(TypeError, match="get_concrete_function"):
        autograph.save(autograph.function(lambda x: x), tmp_path / "f.ag")


@pytest.mark.parametrize("failure", [OSError(28, "No space left on device"), KeyboardInterrupt()])
def test_a_failed_save_leaves_the_old_file(tmp_path, monkeypatch, failure):
    reloaded(lambda x: x + 1, tmp_path, np.ones(2))
    before = (tmp_path / "saved.ag").read_bytes()

    def fail_midway(file, *contents):
        file.write(b"half")
        raise failure

    monkeypatch.setattr(files, "write_archive", fail_midway)
    with pytest.raises(type(failure)):
        reloaded(lambda x: x + 2, tmp_path, np.ones(2))
    assert [path.read_bytes() for path in tmp_path.iterdir()] == [before]


def test_a_missing_folder_is_named(tmp_path):
    with pytest.raises(FileNotFoundError, match=r"absent/saved\.ag"):
        reloaded(lambda x: x, tmp_path / "absent", np.ones(2))


def test_a_loaded_function_has_no_gradient_without_its_custom_rule(tmp_path):
    rounded = autograph.custom_vjp(np.round, lambda cotangent, result, x: cotangent)

    def loss(x):
        return (rounded(x) * x).sum()

    x = np.array([0.7, 2.2])
    loaded = reloaded(loss, tmp_path, x)
    for each in (loaded, reloaded(lambda x: 2 * loaded(x), tmp_path, x)):
        with pytest.raises(AutographError, match=r"custom_vjp function at \S+test_refusals.py:"):
            autograph.grad(each)(x)
    assert reloaded(autograph.grad(loss), tmp_path, x)(x).tolist() == [1.7, 4.2]
