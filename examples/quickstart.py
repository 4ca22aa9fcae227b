"""A first look: one function, its converted source, its graph, and its time beside plain NumPy."""

import inspect
import timeit

import numpy as np

import autograph


@autograph.function
def longest_rise(prices):
    """The most days in a row on which the price went up."""
    best = run = 0
    for day in range(1, len(prices)):
        if prices[day] > prices[day - 1]:
            run += 1
            best = max(best, run)
        else:
            run = 0
    return best


def show(title, text):
    print(f"\n== {title} ==\n\n{str(text).rstrip()}")


def main():
    prices = np.random.default_rng(0).normal(size=200_000).cumsum()
    plain = longest_rise.python_function
    show("The function", inspect.getsource(plain))
    show("Its converted source", autograph.to_code(longest_rise))
    show("Its graph", longest_rise.get_concrete_function(prices).graph)

    print("\n== Its result and time ==\n")
    seconds = {}
    for label, fn in (("plain NumPy", plain), ("autograph", longest_rise)):
        result = fn(prices)
        seconds[label] = min(timeit.repeat(lambda fn=fn: fn(prices), number=1, repeat=5))
        print(f"{label:12} {result} days  {seconds[label] * 1e3:8.3f} ms")
    print(f"\n{seconds['plain NumPy'] / seconds['autograph']:.0f} times as fast")


if __name__ == "__main__":
    main()
