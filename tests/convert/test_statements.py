"""Converted statements behave as the originals do."""
# The programs exercise the constructs that these rules discourage.
# ruff: noqa: E722, F841, F842, SIM117

import contextlib
import sys
from dataclasses import dataclass

import pytest

COUNTER = 0


class Noisy:
    def __init__(self, name, swallow=False, fail=False):
        self.name, self.swallow, self.fail = name, swallow, fail

    def __enter__(self):
        print("enter", self.name)
        return self.name, 1

    def __exit__(self, kind, error, traceback):
        print("exit", self.name, kind)
        if self.fail:
            raise KeyError(self.name)
        return self.swallow


def test_break_continue_and_else(assert_parity):
    def scan(rows):
        total = 0
        for row in rows:
            position = 0
            while position < len(row):
                value = row[position]
                position += 1
                if value < 0:
                    continue
                if value == 0:
                    break
                if value > 99:
                    return "big", total
                total += value
            else:
                if total > 10:
                    break
                continue
            total += 1000
        else:
            total = -total
        return total

    assert_parity(scan, [], [[1, -1, 2]], [[1, 0, 5], [1]], [[20], [1]], [[1, 100]])


def test_break_draws_no_further_item(assert_parity):
    def split(values):
        items = iter(values)
        for item in items:
            if item:
                break
        return list(items)

    assert_parity(split, [0, 1, 2, 3])


def test_falling_off_the_end_returns_none(assert_parity):
    def first(values):
        for value in values:
            if value:
                return value

    assert_parity(first, [0], [0, 2])


def test_many_early_returns(assert_parity, load_module):
    exits = "".join(f"    if x == {n}:\n        return {-n}\n    print({n})\n" for n in range(300))
    assert_parity(load_module(f"def pick(x):\n{exits}").pick, 0, 11, 12, 13, 299, 300)


def test_long_elif_chain(assert_parity, load_module):
    chain = "".join(f"    elif x == {n}:\n        y = {n}\n" for n in range(1, 250))
    module = load_module(f"def pick(x):\n    if x == 0:\n        y = 0\n{chain}    return y\n")
    assert_parity(module.pick, 0, 249, 250, stager=False)


def test_unset_names_raise_as_locals(assert_parity):
    def unset(case):
        if case == 0:
            x = 1
        if case == 1:
            print(x)
        if case == 2:
            x += 1
        if case == 3:
            del x
        if case == 4:
            print(case and x)
        if case == 5:
            x = 2
            del x
        return x

    assert_parity(unset, *range(7))


def test_unset_name_does_not_find_a_global(assert_parity):
    def shadowing(flag):
        if flag:
            print(COUNTER)  # noqa: F823
        if not flag:
            COUNTER = 1

    assert_parity(shadowing, True, False)


def test_global_and_nonlocal(assert_parity):
    outer = 0

    def bump(times):
        nonlocal outer
        if times:
            global COUNTER
        COUNTER = outer = inner = 0

        def step():
            nonlocal inner
            for _ in range(2):
                inner += 1

        for COUNTER in range(times):
            step()
            outer += COUNTER
        print((outer := outer + 1) and (COUNTER := 7))
        return COUNTER, outer, inner

    assert_parity(bump, 0, 3)


def test_closures_share_the_loop_variable(assert_parity):
    def late(count):
        readers = []
        for index in range(count):
            readers.append(lambda: index)  # noqa: B023
        return [read() for read in readers]

    assert_parity(late, 3)


def test_try_in_all_its_parts(assert_parity):
    def guarded(values):
        for value in values:
            try:
                stage = "start"
                if value == "skip":
                    continue
                if value == "stop":
                    return stage
                stage = 1 / value
            except (KeyError, ZeroDivisionError) as error:
                print(stage, repr(error), sys.exception() is error)
                if len(values) == 1:
                    raise
            except TypeError:
                raise ValueError(value) from None
            except:
                print("never")
            else:
                print("else")
            finally:
                print("finally", stage)

    assert_parity(guarded, [1, 0, "skip", "stop", 1], [0], [None])


def test_caught_name_is_unbound_afterwards(assert_parity):
    def catching(divisor):
        error = "before"
        try:
            1 / divisor
        except ZeroDivisionError as error:
            print(error)
        if divisor is not None:
            return error

    assert_parity(catching, 0, 1)


def test_except_rejects_what_is_not_an_exception(assert_parity):
    def catching(kind):
        try:
            raise KeyError
        except kind:
            return "caught"
        except TypeError:
            return "a sibling must not see the complaint"

    assert_parity(catching, KeyError, int, OSError)


def test_failed_cleanup_cancels_a_jump(assert_parity):
    def cancelled(fail):
        with contextlib.suppress(KeyError):
            with Noisy("inner", fail=fail):
                return "first"
        for attempt in range(2):
            try:
                try:
                    break
                finally:
                    if attempt == 0:
                        raise KeyError
            except KeyError:
                print("cancelled")
        return attempt

    assert_parity(cancelled, False, True)


@pytest.mark.filterwarnings("ignore::SyntaxWarning")
def test_jump_out_of_finally(assert_parity, load_module):
    module = load_module(
        "def swallow(values):\n"
        "    for value in values:\n"
        "        try:\n"
        "            print(1 / value)\n"
        "        finally:\n"
        "            if not value:\n"
        "                continue\n"
        "            if value > 1:\n"
        "                return value\n"
    )
    assert_parity(module.swallow, [0, 1, 2, 3])


def test_except_star(assert_parity):
    def grouped(kinds):
        for kind in kinds:
            try:
                if kind is None:
                    break
                raise ExceptionGroup("all", [kind(), KeyError()])
            except* KeyError as group:
                print(group.exceptions)
        return kind

    assert_parity(grouped, [KeyError, None, KeyError], [OSError])


def test_with(assert_parity):
    def managed(swallow):
        seen = "before"
        with Noisy("a", swallow) as (name, number), Noisy("b") as pair:
            seen = name, number, pair
            seen = 1 / 0
        return seen

    assert_parity(managed, True, False)


def test_assert(assert_parity, load_module):
    module = load_module("def check(x):\n    assert x, print('why') or x\n    assert x > 1\n")
    assert_parity(module.check, 0, 1, 2)


def test_generators(assert_parity):
    def evens(values):
        for value in values:
            if value % 2:
                continue
            for _ in range(9):
                if value > 4:
                    break
                value += 2
            with Noisy("step") as (name, _):
                received = value and (yield name, value)
            if value > 9:
                return
        yield from (x for x in values if 0 < x < 3)

    def empty():
        return
        yield

    assert_parity(evens, [0, 1, 2], [10, 2])
    assert_parity(empty)


def test_annotations_imports_and_definitions_in_a_branch(assert_parity):
    def defining(flag):
        if flag:
            import os.path
            from math import floor as lower

            size: int = 2
            unused: str

            @dataclass
            class Pair:
                left: int = size if flag else 0
                right: int = lower(2.5)

                def total(self):
                    return self.left and self.left + self.right

            def helper(x=size or 1, *, y=[n for n in range(2)]):  # noqa: B006, C416
                return x, y

        names = Pair.__qualname__, Pair.total.__qualname__, helper.__qualname__
        return Pair().total(), helper(), os.path.sep, names

    assert_parity(defining, True, False)


def test_assignment_order(assert_parity):
    def assigning(values):
        index = 0
        index, values[index] = 1, "set"
        first, *middle, (x, y) = whole = values
        values[print("target") or 0] += print("value") or 1
        del values[0], (middle, whole)
        return first, x, y

    assert_parity(assigning, [0, 1, 2, "xy"], [0, 1, "xyz"], [0, 1])


@dataclass
class Point:
    x: int
    y: int


def test_match(assert_parity):
    def describe(subject):
        first = "unset"
        match subject:
            case 0 | 1 | None:
                return "small"
            case [first, 0]:
                return "ends in zero", first
            case [Point(x, y=0) | Point(0, x) as point, *rest] if x > 0:
                return x, point, rest
            case {"kind": str(kind), **others}:
                return kind, others
            case Point(1, 2, 3):
                return "too many"
            case int(n) | float(n) if n > 5:
                print("large")
            case sys.maxsize | ():
                return "empty"
            case other:
                return first, other
        return n

    subjects = [0, None, [1, 0], [1, 2], "ab", [Point(2, 0), 1], [Point(0, 3)], [Point(0, 0)]]
    assert_parity(describe, *subjects, {"kind": "a", 1: 2}, {"kind": 1}, Point(1, 2), 9, 3.0, [])


def test_match_does_not_iterate_past_a_wildcard_star(assert_parity):
    def ends(length):
        match range(length):
            case [first, *_, _, last]:
                return first, last
            case [_, _]:
                return "two"

    assert_parity(ends, 1, 2, 3, 10**15)


@pytest.mark.skipif(sys.version_info < (3, 12), reason="needs type parameters")
def test_type_parameters(assert_parity, load_module):
    module = load_module(
        "def outer[T](flag: T) -> T:\n"
        "    if flag:\n"
        "        kind = int\n"
        "        type Alias[K] = dict[K, kind]\n"
        "        def inner[U: kind](x: U): return x and (T, U)\n"
        "        class Box[V]:\n"
        "            def get(self): return V\n"
        "    return Alias.__value__, inner(1), inner.__qualname__, Box().get(), Box.__qualname__\n"
    )
    assert_parity(module.outer, True)
