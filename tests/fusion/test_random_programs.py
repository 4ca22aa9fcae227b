import runpy

import pytest
from hypothesis import given, note, settings
from hypothesis import strategies as st

from array_programs import Program
from fused_runs import staged
from graphs import assert_same


def check(program, folder, any_size):
    path = folder / "program.py"
    path.write_text(program.source)
    function = runpy.run_path(str(path))["f"]
    ours, theirs = program.arguments(), program.arguments()
    assert_same(staged(function, *ours, any_size=any_size)(*ours), function(*theirs))
    assert_same(ours, theirs)


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("long", [0, 30001], ids=["small", "threaded"])
@settings(max_examples=40)
@given(random=st.randoms(use_true_random=True), any_size=st.booleans())
def test_random_programs_match_numpy(tmp_path_factory, long, random, any_size):
    program = Program(random, long)
    note(program.source)
    check(program, tmp_path_factory.mktemp("program"), any_size)
