"""The manual's table of functions is the one that the rules and lowerings give."""

from coverage_table import PAGE, page


def test_coverage_page_is_current():
    assert PAGE.read_text() == page(), "run `python tests/coverage_table.py`"
