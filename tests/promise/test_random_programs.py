from hypothesis import given, settings
from hypothesis import strategies as st

import random_programs


@settings(max_examples=40)
@given(st.randoms(use_true_random=True))
def test_random_program_matches_python(tmp_path_factory, rng):
    random_programs.check(rng, tmp_path_factory.mktemp("program"))
