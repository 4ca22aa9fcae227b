"""Generator functions that data steers."""

import numpy as np

from python_programs.registry import program


def positives(x):
    print("start")
    for i, value in enumerate(x):
        if value > 0:
            print("before", i)
            yield i, value
            print("after", i)
    print("end")


def windows(x, width):
    for start in range(len(x) - width + 1):
        yield x[start : start + width]


def halvings(value):
    while True:
        yield value
        value = value / 2


def both_ways(x):
    yield from x
    yield 0.5
    yield from (value for _, value in positives(x[::-1]))


def shaky(x):
    for i in range(4):
        yield x[i]


@program
def generator_steered_by_data(x):
    total = 0.0
    for i, value in positives(x):
        print("body", i)
        total += value
    return total


@program
def generator_left_early(x):
    for i, value in positives(x):
        if value > 2:
            break
        if value == 2:
            continue
        x[i] = -1
    else:
        return -1
    return i


@program
def generator_of_views(x):
    for window in windows(x, 2):
        window[1] += window[0]
    return sum(window.max() for window in windows(x, 3))


@program
def endless_generator(x):
    for steps, value in enumerate(halvings(x.sum() + 20)):
        if value < 0.1:
            return steps, value


@program
def generators_in_builtins(x):
    return list(both_ways(x)), max(both_ways(x)), any(value < 0 for value in both_ways(x))


@program
def generator_that_raises(x):
    seen = []
    try:
        for value in shaky(x):
            seen.append(value)
    except IndexError:
        seen.append(np.float64(9))
    return seen


@program
def generator_resumed(x):
    items, first = positives(x), -1
    for first, _ in items:  # noqa: B007
        break
    return first, [i for i, _ in items]


@program
def generator_made_before_a_write(x):
    items = windows(x, 1)
    x *= 2
    return [window[0] for window in items], [window[0] for window in items]


@program
def generator_used_on_one_path(x):
    items = positives(x)
    if x.sum() > 3:
        return sum(value for _, value in items)
    return np.float64(0)


@program
def generator_used_on_both_paths(x):
    items, total = shaky(np.append(x, [1.0] * 4)), 0.0
    if x.sum() > 3:
        for value in items:
            total += value
    for value in items:
        total -= 2 * value
    return total


@program
def generators_side_by_side(x):
    return [a[0] * b[1] for a, b in zip(windows(x, 1), windows(x, 2), strict=False)]


@program
def generator_advanced_inside_its_loop(x):
    items = windows(x, 1)
    return [(window[0], next(items, x)[0]) for window in items]


@program
def generator_with_stars(x):
    def scaled(first, *rest, scale=2.0, **named):
        for value in first:
            yield value * scale + len(rest) + len(named)

    return list(scaled(x, 1, 2, consume=3)), list(scaled(x, scale=0.5))


@program
def zip_of_a_tuple_and_an_array(x):
    return [step(value) for step, value in zip((np.sin, np.cos, np.exp), x[x > 0], strict=False)]


def with_a_result():
    yield 1.0
    return 5.0


def passing_it_on():
    yield (yield from with_a_result())


@program
def value_of_yield_from(x):
    return [x.sum() * value for value in passing_it_on()]


def tidy():
    try:
        yield 1
        yield 2
    finally:
        print("closed")


@program
def generator_dropped_by_an_exception(x):
    try:
        for value in tidy():
            raise ValueError(value)
    except ValueError:
        print("caught")


@program
def generator_dropped_at_the_end(x):
    items = tidy()
    print(next(items) + x.sum())


def take(items):
    return next(items)


def past_the_end(x):
    items = iter(x)
    while True:
        yield take(items)


@program
def stop_iteration_inside_a_generator(x):
    return list(past_the_end(x))
