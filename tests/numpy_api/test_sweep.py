"""NumPy's functions, in several spellings each, against the undecorated calls."""

import re

import numpy as np
import pytest

from autograph_runtime.ops.long_tail import library_functions
from spellings import check, listed, ufunc_spelling

SPELLINGS = list(listed())
UFUNCS = sorted(
    {u.__name__ for u in vars(np).values() if isinstance(u, np.ufunc) and not u.signature}
)


@pytest.mark.parametrize(("spelling", "may_be_opaque"), SPELLINGS, ids=[s for s, _ in SPELLINGS])
def test_spelling_matches(spelling, may_be_opaque):
    is_opaque = check(spelling)
    assert may_be_opaque or not is_opaque


@pytest.mark.parametrize("spelling", [spelling for spelling, _ in SPELLINGS[::40]])
def test_sample_matches_in_native_code(spelling):
    check(spelling, "native")


@pytest.mark.parametrize("name", UFUNCS)
def test_every_ufunc_matches(name):
    assert not check(ufunc_spelling(name))


def test_sweep_covers_every_listed_function():
    words = set(re.findall(r"\w+", " ".join(spelling for spelling, _ in SPELLINGS)))
    listed_names = {n.rpartition(".")[2] for n in library_functions() if n.startswith("np.")}
    assert listed_names <= words
