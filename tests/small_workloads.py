"""Arguments that make each benchmark workload small enough to be a test."""

import numpy as np

import workloads as w


def _cut(make, *keys):
    """The workload's own arguments, each indexed by its key, or passed through it."""

    def small():
        args = list(make())
        for place, key in enumerate(keys):
            args[place] = key(args[place]) if callable(key) else args[place][key].copy()
        return tuple(args)

    return small


def _to(value):
    return lambda _: value


def _same(value):
    return value


def _normal(*shape, dtype=float):
    return np.random.default_rng(sum(shape)).standard_normal(shape).astype(dtype)


def _black_scholes():
    low, high = np.array([[80, 80, 0.25, 0.15], [120, 120, 2, 0.5]])[..., None]
    book = np.random.default_rng(0).uniform(low, high, (4, 300))
    return (*book, _normal(300) > 0, 0.03)


def _heat():
    field = np.zeros((14, 17))
    field[0] = 100.0
    return field, np.abs(_normal(14, 17)), 0.9, 200


def _activations():
    x, residual = _normal(2, 2, 5, 40, dtype=np.float32)
    return x, residual, *_normal(2, 40, dtype=np.float32)


def _mlp():
    labels = np.arange(50) % 4
    return _normal(50, 6), labels, _normal(6, 12) / 4, _normal(12, 4) / 4, 0.1, 2, 16


def _positive_definite():
    factor = _normal(20, 20)
    return factor @ factor.T / 20 + np.eye(20), _normal(20)


def _attention():
    return _normal(2, 6, 16, dtype=np.float32), *(_normal(4, 16, 16, dtype=np.float32) / 4), 4


s = np.s_
SMALL_ARGS = {
    "edit_distance": _cut(w.edit_distance_args, s[:20], s[:23]),
    "mandelbrot": _cut(w.mandelbrot_args, s[::20], s[::20], _to(25)),
    "backtest": _cut(w.backtest_args, s[:1500]),
    "connected_components": _cut(w.connected_components_args, lambda e: e[:40] % 50, _to(50)),
    "adaptive_rk": _cut(w.adaptive_rk_args, _same, _same, _to(40.0), _to(1e-6)),
    "kalman_filter": _cut(w.kalman_filter_args, s[:40]),
    "gru_decode": _cut(w.gru_decode_args, _same, s[:4], _same, _to(10)),
    "hmc": _cut(w.hmc_args, _same, _same, _to(15), _to(4)),
    "black_scholes": _black_scholes,
    "heat_steady_state": _heat,
    "norm_gelu_softmax": _activations,
    "nbody": _cut(w.nbody_args, s[:12], s[:12], s[:12], _same, _to(3)),
    "train_mlp": _mlp,
    "conjugate_gradient": _positive_definite,
    "kmeans": lambda: (_normal(90, 5), 4, 20),
    "attention_block": _attention,
}
