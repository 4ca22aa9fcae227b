"""Iterators that are resumed, shared or zipped, whose items must not be made too soon."""

import collections
import itertools

import numpy as np

from python_programs.registry import program


def shown(value):
    print("made", value)
    return value


@program
def zip_of_two_maps(x):
    for first, second in zip(map(shown, x), map(shown, x[::-1]), strict=False):
        if first > second:
            break


@program
def zip_takes_only_the_draws_that_it_needs(x):
    rng = np.random.default_rng(0)
    return list(zip(x, (rng.random() for _ in range(20)), strict=False)), rng.random()


@program
def zipped_expression_sees_writes(x):
    for i, doubled in zip(range(1, len(x)), (2 * value for value in x), strict=False):
        x[i] = doubled


@program
def zip_with_an_endless_count(x):
    return [value * i for value, i in zip(x, itertools.count(1))]


@program
def zip_with_iterators_that_cannot_be_resumed(x):
    sums = (a + b for a in x for b in x)
    return list(zip(x, sums, itertools.chain(x[1:], x), np.ndindex(2, 2), strict=False))


@program
def expression_advanced_inside_its_loop(x):
    items = (value for value in x if value > 0)
    return [value * next(items, 0.5) for value in items]


@program
def enumeration_advanced_inside_its_loop(x):
    items = enumerate(x)
    return [next(items, (-1, 0.0))[0] if value > 1 else i for i, value in items]


@program
def map_taken_in_chunks(x):
    items, sums = map(shown, x), []
    while chunk := list(itertools.islice(items, 2)):
        sums.append(shown(sum(chunk)))
    return sums


@program
def takewhile_sees_writes(x):
    for i, value in enumerate(itertools.takewhile(lambda v: v < 4, (v for v in x[:-1]))):
        x[i + 1] += value
    return sum(itertools.takewhile(lambda v: v < 50, (i * i for i in itertools.count())))


@program
def accumulate_and_dropwhile(x):
    for total in itertools.accumulate(map(shown, x)):
        print(total)
    peaks = itertools.accumulate(x, max, initial=np.float64(2))
    return list(peaks), list(itertools.dropwhile(lambda v: v < 3, x))


@program
def islice_with_a_start(x):
    items = iter(x)
    return list(itertools.islice(items, 2, 1)), list(itertools.islice(items, 1, None))


@program
def combinations_of_a_long_pool(x):
    pool = np.append(x, np.arange(9.0))
    gaps = [a - b for a, b in itertools.combinations(pool, 2)]
    return gaps, list(itertools.combinations_with_replacement(range(len(pool)), 2))


@program
def dropwhile_resumed(x):
    items = itertools.dropwhile(lambda v: v < 2, map(shown, x))
    return 3 in items, list(items)


@program
def unrolled_generator_over_a_map(x):
    def halves(items):
        for value in items:
            print("halving")
            yield value / 2

    return next(halves(map(shown, x)), None)


@program
def stars_over_items_that_data_selects(x):
    chosen = [value for value in x if value > 0]
    first, *middle, last = [0.5, *chosen, 1.5, *x[:1]]
    lows, highs = zip(*((value, 2 * value) for value in chosen), strict=True)
    return first, middle, last, lows, highs, max(*chosen)


@program
def star_with_too_few_items(x):
    first, *middle, last = x[x > 0]
    return first, middle, last


@program
def deque_as_a_window(x):
    window, means = collections.deque([1.0, 2.0, 3.0], maxlen=len(x) - 1), []
    for value in x:
        window.append(value)
        means.append(sum(window) / max(len(window), 1))
    return means, list(window)


@program
def deque_changed_by_its_loop(x):
    queue = collections.deque(x)
    for value in queue:
        if value > 3:
            queue.popleft()
