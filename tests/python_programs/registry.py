"""Collects the programs."""

PROGRAMS = {}


def program(fn):
    PROGRAMS[fn.__name__] = fn
    return fn
