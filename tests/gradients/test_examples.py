"""The training examples reach what they promise, and show their progress."""

import runpy
from pathlib import Path

import numpy as np


def example(name):
    return runpy.run_path(str(Path(__file__).parents[2] / "examples" / f"{name}.py"))


def test_the_classifier_learns_the_digits(capsys):
    assert example("train_digits")["main"]() >= 0.95
    assert "epoch 15/30" in capsys.readouterr().out


def test_the_fit_finds_the_rates(capsys):
    script = example("fit_ode")
    np.testing.assert_allclose(script["main"](), script["TRUE_RATES"], rtol=0.03)
    assert "iteration  2" in capsys.readouterr().out


def test_the_decoder_spells_every_word_and_stops_early(capsys):
    script = example("train_decoder")
    assert script["main"]() == script["WORDS"]
    assert "step 1000" not in capsys.readouterr().out
