"""What the tests of the debugging tools share."""

import linecache
import os
import re
import shutil
import subprocess
import sys

import pytest

needs_dot = pytest.mark.skipif(not shutil.which("dot"), reason="Graphviz is not installed")

HOSTILE = "a\"b'\n</script><script>window.hacked=1</script>\\N&amp;\r{x}<b>"
HOSTILE_PROGRAM = f'''\
import numpy as np

TABLE = {{{HOSTILE!r}: np.ones(3)}}


def größe(x):
    text = """</script><img src=x onerror="window.hacked=1">
    " ]; }} \\\\"""  # --> </style>
    if x[0] > 0:
        print(text, x)
    return x * TABLE[{HOSTILE!r}], getattr(x, "T")  # "\x0b\x1b[0m
'''
HOSTILE_FILE = "q\"uo'te\nraise SystemExit <b>&.py"


def row(listing, source):
    """What a listing says beside the one line that begins with this source text."""
    rows = re.split(r"\n(?= {0,4}\d+  |\n)", listing)
    (found,) = (each for each in rows if re.match(rf" *\d+ +{re.escape(source)}", each))
    return " ".join(found.partition(source)[2].split())


def source_of(frame):
    return linecache.getline(frame.filename, frame.lineno).strip()


def run_python(*arguments, typed="", **environment):
    """The output of a new Python, at whose prompts `typed` is typed."""
    # A home of its own keeps pdb from reading the user's .pdbrc.
    settings = {"HOME": os.environ["AUTOGRAPH_CACHE_DIR"], "PYTHONBREAKPOINT": "", **environment}
    done = subprocess.run(
        [sys.executable, *map(str, arguments)],
        input=typed,
        env=os.environ | settings,
        capture_output=True,
        text=True,
        timeout=120,
    )
    assert done.returncode == 0, done.stderr
    return done.stdout
