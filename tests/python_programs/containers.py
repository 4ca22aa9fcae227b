# ruff: noqa: B905, C408, RUF007, UP031, UP032
# The programs are spelled as users spell them.
"""Programs on strings, lists, dicts, sets, heaps and queues."""

import bisect
import collections
import copy
import heapq

import numpy as np

from python_programs.registry import program

WEIGHTS = [0.5, 1.5, -2.0]


LONG = [float(k) for k in range(40)]


OPTIONS = {"scale": 2.0, "names": ("a", "b")}


@program
def string_state_machine(x):
    state, flips = "flat", 0
    for a, b in zip(x, x[1:]):
        new = "up" if b > a else "down" if b < a else "flat"
        flips += new != state
        state = new
    return state, flips


@program
def string_built_in_loop(x):
    text = ""
    for v in x:
        text += "+" if v > 0 else "-"
    return text, len(text), text.count("+"), "+-" in text


@program
def joined_text(x):
    return ", ".join(f"{v:.1f}" for v in x), "{} of {}".format(x[:1], len(x)), "%5d" % len(x)


@program
def list_of_tuples(x):
    peaks = []
    for i in range(1, len(x) - 1):
        if x[i - 1] < x[i] > x[i + 1]:
            peaks.append((i, x[i]))
    return peaks, [i for i, _ in peaks], sum(v for _, v in peaks), np.array(peaks)


@program
def list_of_dicts(x):
    log = []
    for step, v in enumerate(x):
        log.append({"step": step, "loss": v * v})
    return log, [entry["loss"] for entry in log]


@program
def list_as_stack(x):
    stack, spans = [], []
    for i, v in enumerate(x):
        while stack and x[stack[-1]] <= v:
            stack.pop()
        spans.append(i - stack[-1] if stack else i + 1)
        stack.append(i)
    return spans, stack


@program
def table_of_lists(x):
    n = len(x)
    table = [[0] * (n + 1) for _ in range(n + 1)]
    for i in range(1, n + 1):
        for j in range(1, n + 1):
            if x[i - 1] == x[n - j]:
                table[i][j] = table[i - 1][j - 1] + 1
            else:
                table[i][j] = max(table[i - 1][j], table[i][j - 1])
    return table[n][n], table


@program
def rows_that_are_one_list(x):
    table = [[0.0] * 2] * 3
    for i, v in enumerate(x):
        table[i % 3][i % 2] += v
    return table


@program
def adjacency_lists(x):
    buckets = [[] for _ in range(3)]
    for i, v in enumerate(x):
        buckets[int(abs(v)) % 3].append(i)
    return buckets, [len(bucket) for bucket in buckets]


@program
def list_methods(x):
    items = list(x)
    items.insert(0, x.sum())
    items.extend([x.sum() + 1, x.sum() - 1])
    items.reverse()
    first = items.pop(0)
    items.sort()
    items += items[:2]
    del items[1]
    return first, items, items[::-2], items.index(items[-1]), items.count(first), first in items


@program
def sorting_by_key(x):
    order = sorted(range(len(x)), key=lambda i: -x[i])
    pairs = sorted(zip(x, range(len(x))), reverse=True)
    return order, pairs, sorted([x.sum(), 0.5 * x.sum(), -x.sum()]), sorted([3, 1, 2])


@program
def extremes(x):
    return (
        min(x, default=-1),
        max(range(len(x)), key=lambda i: x[i], default=None),
        max((abs(v) for v in x), default=0.0),
        min(3, len(x), 5),
    )


@program
def empty_min_raises(x):
    return min(v for v in x if v > 100)


@program
def searches_stop_early(x):
    k = 0
    found = any(x[i + j] > 2 for i in range(len(x)) for j in range(2))
    return found, all(v > -3 for v in x), next((i for i, v in enumerate(x) if v < 0), -1), k


@program
def dict_keyed_by_data(x):
    counts = {}
    for v in x:
        key = int(v) % 2
        counts[key] = counts.get(key, 0) + 1
    return counts, sorted(counts.items())


@program
def tables_keyed_by_integers(x):
    memo, seen, groups = {(0, 0): 1}, {0}, collections.defaultdict(list)
    for step in range(10 * len(x)):
        key = (step % 7, int(x[step % len(x)]) * step)
        memo[key] = memo.get(key, 0) + memo[0, 0]
        seen.add(-key[1])
        groups[step % 3].append(key[0])
    busiest = max(memo, key=memo.get)
    return busiest, len(seen), 3 in seen, sum(memo.values()), dict(memo), groups, memo[1, 5]


@program
def tables_that_must_be_real(x):
    ids, seen, by_value = {}, set(), {}
    for v in x:
        ids.setdefault(int(v), len(ids))
        seen.add(int(v) * 8)
        by_value[v] = True
    ids.pop(1, None)
    return ids, list(seen), by_value, ids == {}


@program
def table_grown_while_iterated(x):
    table = {int(v): v for v in x}
    for key in table:
        table[abs(key)] = 0.0 * x[0]
    return table


@program
def dict_keyed_by_counter(x):
    cache = {}
    for layer in range(3):
        cache[f"h{layer}"] = x * layer
    return cache["h2"] + cache["h1"], list(cache)


@program
def dict_replaced_each_trip(x):
    params = {"w": x * 1.0, "b": 0.0}
    for _ in range(len(x)):
        params = {name: value * 0.5 + 1 for name, value in params.items()}
    return params


@program
def dict_updated_in_branch(x):
    result = dict(total=x.sum())
    if x.sum() > 0:
        result["sign"] = 1
    result.setdefault("sign", -1)
    return result, {**result, "n": len(x)}, "sign" in result


@program
def set_of_seen_values(x):
    seen, repeats = set(), 0
    for v in x:
        if v in seen:
            repeats += 1
        seen.add(v)
    return repeats, len(seen), len(x) in {0, 1, 2}


@program
def standard_containers(x):
    window, groups, heap = collections.deque(maxlen=2), collections.defaultdict(list), []
    for v in x:
        window.append(v)
        groups[bool(v > 0)].append(float(v))
        heapq.heappush(heap, float(v))
    return list(window), dict(groups), heap[:1], collections.Counter(v > 0 for v in x)[True]


@program
def heaps(x):
    heap = [(v, i) for i, v in enumerate(x)]
    heapq.heapify(heap)
    drawn = [heapq.heappushpop(heap, (v + 1, -1)) for v in x]
    for i, v in enumerate(x):
        heapq.heappush(heap, (-v, i))
        drawn.append(heapq.heappop(heap) if i % 2 else heapq.heapreplace(heap, (v * 2, i)))
    return heap, drawn, heapq.heappop(heap)


@program
def binary_searches(x):
    edges = np.sort(x)
    return [
        (bisect.bisect_left(edges, v), bisect.bisect(LONG, v), bisect.bisect((0, 2), v)) for v in x
    ]


@program
def queues(x):
    queue, total = collections.deque([0]), 0.0
    for step in range(100 * len(x)):
        queue.append(step)
        queue.append(-step)
        total += queue.popleft() + queue[-1] + queue[0] + (queue.pop() if step % 3 else 0)
    returned = collections.deque(x)
    returned.rotate()
    return total, len(queue), isinstance(queue, collections.deque), returned, returned.popleft()


@program
def strings_at_staged_places(x):
    text, vowels, code = "the quick brown fox", 0, 0
    for letter in text:
        vowels += letter in "aeiou"
        code = (code * 31 + ord(letter)) % 1009
    return vowels, code, [text[int(v)].upper() for v in x], text[len(x)] < text[0]


@program
def outside_lists(x):
    total = 0.0
    for i, v in enumerate(x):
        total += v * WEIGHTS[i % 3] + LONG[i * 2]
    return total * OPTIONS["scale"] + sum(LONG), np.array(LONG)[: len(x)], OPTIONS["names"][-1]


@program
def table_chosen_by_data(x):
    steps = ((0, 1), (1, 0), (0, -1), (-1, 0))
    moves = (np.sin, np.cos, abs)
    row = column = 0
    total = 0.0
    for v in x:
        down, right = steps[int(v) % 4]
        row, column = row + down, column + right
        total += moves[int(v) % 3](v) + (2, 3, 5)[row % 3]
    return row, column, total


@program
def aliased_lists(x):
    a = b = [0.0]
    for v in x:
        if v > 2:
            a = b = [v]
        a.append(v)
    return b, a is b, copy.copy(a), copy.deepcopy({"a": [x]})
