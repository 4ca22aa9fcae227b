"""Trains a small network data-parallel on a Dask cluster, and again in this process.

The loss is a sum over examples, so the gradients of the parts add up to that of the whole.
To use other machines, give this script a scheduler's address.
"""

import sys

import dask.array as da
import numpy as np
from distributed import Client, LocalCluster

import autograph


def loss(params, x, y):
    hidden = np.tanh(x @ params["w1"] + params["b1"])
    logits = hidden @ params["w2"]
    return np.sum(np.logaddexp(0, logits) - y * logits)


def train(gradient, params, x, y, steps=30, rate=1.0):
    for _ in range(steps):
        slopes = gradient(params, x, y)
        params = {name: params[name] - rate / len(x) * slopes[name] for name in params}
    return params


def main(client):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(10_000, 2))
    y = (x[:, 0] * x[:, 1] > 0).astype(float)
    start = {"w1": rng.normal(size=(2, 16)), "b1": rng.normal(size=16), "w2": np.zeros(16)}

    gradient = autograph.distribute(
        autograph.grad(loss), split=(1, 2), combine="sum", client=client
    )
    # As Dask arrays, the examples go to the workers once. Only the parameters travel on each step.
    spread = train(gradient, start, da.from_array(x, (2500, -1)), da.from_array(y, 2500))
    alone = train(autograph.grad(loss), start, x, y)

    for name in start:
        np.testing.assert_allclose(spread[name], alone[name], rtol=1e-9)
    print(f"loss per example: {loss(start, x, y) / len(x):.3f} before training")
    print(f"                  {loss(spread, x, y) / len(x):.3f} after, as in one process")


if __name__ == "__main__":
    if len(sys.argv) > 1:
        with Client(sys.argv[1]) as client:
            main(client)
    else:
        cluster = LocalCluster(n_workers=2, threads_per_worker=1, dashboard_address="127.0.0.1:0")
        with cluster, Client(cluster) as client:
            main(client)
