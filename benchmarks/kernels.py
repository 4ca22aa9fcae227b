"""Classic scientific kernels in plain NumPy, written as their textbooks would have them.

Each `*_args` function takes a size, whose default suits timing. The tests pass a small one.
"""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view


def _normal(*shape):
    return np.random.default_rng(sum(shape)).standard_normal(shape)


def _positive_definite(n):
    factor = _normal(n, n)
    return factor @ factor.T / n + np.eye(n)


# Dense linear algebra


def lu(matrix):
    """LU factors with partial pivoting, packed in one matrix, and the order of the rows."""
    packed = matrix.copy()
    rows = np.arange(len(packed))
    for k in range(len(packed) - 1):
        pivot = k + np.argmax(np.abs(packed[k:, k]))
        if pivot != k:
            packed[[k, pivot]] = packed[[pivot, k]]
            rows[k], rows[pivot] = rows[pivot], rows[k]
        packed[k + 1 :, k] /= packed[k, k]
        packed[k + 1 :, k + 1 :] -= np.outer(packed[k + 1 :, k], packed[k, k + 1 :])
    return packed, rows


def square_args(n=200):
    return (_positive_definite(n)[::-1].copy(),)


def cholesky(matrix):
    lower = np.zeros_like(matrix)
    for i in range(matrix.shape[0]):
        for j in range(i):
            lower[i, j] = (matrix[i, j] - lower[i, :j] @ lower[j, :j]) / lower[j, j]
        lower[i, i] = np.sqrt(matrix[i, i] - np.dot(lower[i, :i], lower[i, :i]))
    return lower


def cholesky_args(n=200):
    return (_positive_definite(n),)


def gram_schmidt(matrix):
    rest = matrix.copy()
    n = rest.shape[1]
    q, r = np.zeros_like(rest), np.zeros((n, n))
    for k in range(n):
        r[k, k] = np.linalg.norm(rest[:, k])
        q[:, k] = rest[:, k] / r[k, k]
        for j in range(k + 1, n):
            r[k, j] = q[:, k] @ rest[:, j]
            rest[:, j] -= r[k, j] * q[:, k]
    return q, r


def householder(matrix):
    """The R of a QR factorisation, by reflections."""
    r = np.array(matrix, dtype=float)
    for k in range(r.shape[1] - 1):
        mirror = r[k:, k].copy()
        mirror[0] += np.copysign(np.linalg.norm(mirror), mirror[0])
        mirror /= np.linalg.norm(mirror)
        r[k:, k:] -= 2 * np.outer(mirror, mirror @ r[k:, k:])
    return np.triu(r)


def thomas(below, diagonal, above, right):
    """Solve a tridiagonal system."""
    n = len(right)
    diagonal, right = diagonal.copy(), right.copy()
    for i in range(1, n):
        factor = below[i - 1] / diagonal[i - 1]
        diagonal[i] -= factor * above[i - 1]
        right[i] -= factor * right[i - 1]
    solution = np.empty(n)
    solution[-1] = right[-1] / diagonal[-1]
    for i in range(n - 2, -1, -1):
        solution[i] = (right[i] - above[i] * solution[i + 1]) / diagonal[i]
    return solution


def thomas_args(n=50_000):
    return np.full(n - 1, -1.0), np.full(n, 2.5), np.full(n - 1, -1.0), _normal(n)


def levinson(correlations):
    """Autoregressive coefficients from autocorrelations."""
    coefficients = np.zeros(len(correlations) - 1)
    error = correlations[0]
    for k in range(len(coefficients)):
        predicted = np.dot(np.flip(correlations[1 : k + 1]), coefficients[:k])
        reflection = (correlations[k + 1] - predicted) / error
        coefficients[:k] -= reflection * coefficients[:k][::-1]
        coefficients[k] = reflection
        error *= 1 - reflection**2
    return coefficients, error


def levinson_args(n=2000):
    return (1 / (1 + np.arange(n)),)


# Stencils and fluids


def gauss_seidel(grid, sweeps):
    rows, columns = grid.shape
    for _ in range(sweeps):
        for i in range(1, rows - 1):
            for j in range(1, columns - 1):
                grid[i, j] = (grid[i - 1, j] + grid[i + 1, j] + grid[i, j - 1] + grid[i, j + 1]) / 4
    return grid


def grid_args(n=120):
    return _normal(n, n + 1), 5


def wave_3d(field, steps):
    before, now = field.copy(), field.copy()
    inner = np.s_[1:-1, 1:-1, 1:-1]
    for _ in range(steps):
        curvature = (
            now[2:, 1:-1, 1:-1] + now[:-2, 1:-1, 1:-1] + now[1:-1, 2:, 1:-1] + now[1:-1, :-2, 1:-1]
        ) + (now[1:-1, 1:-1, 2:] + now[1:-1, 1:-1, :-2] - 6 * now[inner])
        before[inner] = 2 * now[inner] - before[inner] + 0.1 * curvature
        before, now = now, before
    return now


def wave_3d_args(n=64):
    return _normal(n, n, n), 20


def game_of_life(board, generations):
    for _ in range(generations):
        columns = board + np.roll(board, 1, axis=0) + np.roll(board, -1, axis=0)
        neighbours = columns + np.roll(columns, 1, axis=1) + np.roll(columns, -1, axis=1) - board
        board = ((neighbours == 3) | ((neighbours == 2) & (board == 1))).astype(np.uint8)
    return board


def game_of_life_args(n=256):
    return (_normal(n, n) > 0.3).astype(np.uint8), 100


def lid_driven_cavity(n, steps, viscosity):
    """Flow in a box with a moving lid, by vorticity and stream function."""
    h, dt = 1 / (n - 1), 0.1 / (n - 1) ** 2 / viscosity / 4
    stream, vorticity = np.zeros((n, n)), np.zeros((n, n))

    def around(field):
        return field[2:, 1:-1] + field[:-2, 1:-1] + field[1:-1, 2:] + field[1:-1, :-2]

    for _ in range(steps):
        for _ in range(10):
            stream[1:-1, 1:-1] = (around(stream) + h**2 * vorticity[1:-1, 1:-1]) / 4
        vorticity[:, 0], vorticity[:, -1] = -2 * stream[:, 1] / h**2, -2 * stream[:, -2] / h**2
        vorticity[0], vorticity[-1] = -2 * stream[1] / h**2, -2 * stream[-2] / h**2 - 2 / h
        u = (stream[2:, 1:-1] - stream[:-2, 1:-1]) / (2 * h)
        v = (stream[1:-1, :-2] - stream[1:-1, 2:]) / (2 * h)
        carried = u * (vorticity[1:-1, 2:] - vorticity[1:-1, :-2])
        carried += v * (vorticity[2:, 1:-1] - vorticity[:-2, 1:-1])
        spread = (around(vorticity) - 4 * vorticity[1:-1, 1:-1]) / h**2
        vorticity[1:-1, 1:-1] += dt * (viscosity * spread - carried / (2 * h))
    return stream, vorticity


def lid_driven_cavity_args(n=65):
    return n, 3 * n, 0.05


def lattice_boltzmann(populations, obstacle, steps):
    """D2Q9 flow around an obstacle."""
    cx, cy = np.array([0, 1, 0, -1, 0, 1, -1, -1, 1]), np.array([0, 0, 1, 0, -1, 1, 1, -1, -1])
    weights = np.array([16, 4, 4, 4, 4, 1, 1, 1, 1]) / 36
    f = populations.copy()
    for _ in range(steps):
        for q in range(9):
            f[q] = np.roll(f[q], (cy[q], cx[q]), axis=(0, 1))
        bounced = f[:, obstacle][[0, 3, 4, 1, 2, 7, 8, 5, 6]]
        density = f.sum(axis=0)
        ux, uy = np.tensordot(cx, f, 1) / density, np.tensordot(cy, f, 1) / density
        along = 3 * (cx[:, None, None] * ux + cy[:, None, None] * uy)
        shape = 1 + along + along**2 / 2 - 1.5 * (ux**2 + uy**2)
        f += (weights[:, None, None] * density * shape - f) / 0.8
        f[:, obstacle] = bounced
    return f


def lattice_boltzmann_args(n=64):
    y, x = np.ogrid[:n, : 2 * n]
    return 1 + 0.01 * _normal(9, n, 2 * n), np.hypot(x - n / 2, y - n / 2) < n / 5, 30


def spectral_burgers(u, viscosity, dt, steps):
    wave_numbers = 2 * np.pi * np.fft.rfftfreq(len(u), 1 / len(u))
    damping = np.exp(-viscosity * wave_numbers**2 * dt)
    for _ in range(steps):
        spectrum = np.fft.rfft(u) - 0.5j * dt * wave_numbers * np.fft.rfft(u * u)
        u = np.fft.irfft(spectrum * damping, len(u))
    return u


def spectral_burgers_args(n=256):
    return np.sin(np.linspace(0, 2 * np.pi, n, endpoint=False)), 0.02, 1e-4, 4 * n


# Transforms and signals


def fft_by_reshaping(signal):
    """A radix-2 transform, all the butterflies of a stage at once."""
    spectra = signal.astype(complex).reshape(1, -1)
    while spectra.shape[1] > 1:
        length, half = spectra.shape[0], spectra.shape[1] // 2
        twiddles = np.exp(-1j * np.pi * np.arange(length) / length)[:, np.newaxis]
        even, odd = spectra[:, :half], twiddles * spectra[:, half:]
        spectra = np.vstack([even + odd, even - odd])
    return spectra.ravel()


def fft_by_reshaping_args(n=2**17):
    return (_normal(n),)


def convolution_layer(images, filters, bias):
    """Padded convolution, ReLU and 2 x 2 max pooling, channels last."""
    batch, height, width, _ = images.shape
    padded = np.pad(images, ((0, 0), (1, 1), (1, 1), (0, 0)))
    out = np.zeros((batch, height, width, filters.shape[-1]), images.dtype)
    for i, j in np.ndindex(3, 3):
        out += padded[:, i : i + height, j : j + width] @ filters[i, j]
    out = np.maximum(out + bias, 0)
    return out.reshape(batch, height // 2, 2, width // 2, 2, -1).max(axis=(2, 4))


def convolution_layer_args(n=32):
    return tuple(_normal(*shape).astype("f4") for shape in ((n, n, n, 8), (3, 3, 8, 16), (16,)))


def rolling_z_score(series, window):
    windows = sliding_window_view(series, window)
    return (series[window - 1 :] - windows.mean(axis=1)) / windows.std(axis=1)


def rolling_z_score_args(n=200_000):
    return _normal(n).cumsum(), 8


def dynamic_time_warping(first, second):
    cost = np.full((len(first) + 1, len(second) + 1), np.inf)
    cost[0, 0] = 0
    for i, j in np.ndindex(len(first), len(second)):
        best = min(cost[i, j], cost[i, j + 1], cost[i + 1, j])
        cost[i + 1, j + 1] = abs(first[i] - second[j]) + best
    return cost[-1, -1]


def dynamic_time_warping_args(n=250):
    return _normal(n), _normal(n + 3)


def viterbi(log_start, log_move, log_emit, observed):
    score = log_start + log_emit[:, observed[0]]
    came_from = np.zeros((len(observed), len(score)), dtype=np.intp)
    for t in range(1, len(observed)):
        options = score[:, None] + log_move
        came_from[t] = options.argmax(axis=0)
        score = options.max(axis=0) + log_emit[:, observed[t]]
    path = [score.argmax()]
    for t in range(len(observed) - 1, 0, -1):
        path.append(came_from[t, path[-1]])
    return np.array(path)[::-1]


def viterbi_args(n=10_000):
    return _normal(6), _normal(6, 6), _normal(6, 4), np.random.default_rng(0).integers(0, 4, n)


# Sparse matrices, graphs and counting


def sparse_product(starts, columns, values, vector):
    """A matrix in compressed rows, times a vector."""
    result = np.empty(starts.size - 1)
    for row in range(result.size):
        span = slice(starts[row], starts[row + 1])
        result[row] = values[span] @ vector[columns[span]]
    return result


def sparse_product_args(n=20_000):
    rng = np.random.default_rng(1)
    starts = np.r_[0, rng.integers(0, 12, n).cumsum()].astype(np.uint32)
    return starts, rng.integers(0, n, starts[-1], np.uint32), _normal(int(starts[-1])), _normal(n)


def page_rank(sources, targets, n):
    links = np.maximum(np.bincount(sources, minlength=n), 1)
    rank = np.full(n, 1 / n)
    while True:
        updated = np.full(n, 0.15 / n)
        np.add.at(updated, targets, 0.85 * (rank / links)[sources])
        if np.allclose(updated, rank, rtol=1e-6, atol=0):
            return updated
        rank = updated


def page_rank_args(n=20_000):
    return *np.random.default_rng(2).integers(0, n, (2, 8 * n)), n


def floyd_warshall(lengths):
    distances = lengths.copy()
    for k in range(len(distances)):
        np.minimum(distances, np.add.outer(distances[:, k], distances[k]), out=distances)
    return distances


def dijkstra(lengths):
    distances = np.full(len(lengths), np.inf)
    distances[0] = 0
    settled = np.zeros(len(lengths), bool)
    while not settled.all():
        nearest = np.where(settled, np.inf, distances).argmin()
        settled[nearest] = True
        through = distances[nearest] + lengths[nearest]
        shorter = ~settled & (through < distances)
        distances[shorter] = through[shorter]
    return distances


def graph_args(n=300):
    return (np.abs(_normal(n, n)),)


def radial_profile(image, bins):
    """The mean brightness in rings around the centre."""
    y, x = np.indices(image.shape)
    radius = np.hypot(x - x.mean(), y - y.mean())
    totals, _ = np.histogram(radius, bins, weights=image)
    return totals / np.histogram(radius, bins)[0].clip(1)


def radial_profile_args(n=600):
    return _normal(n, n), n // 2


def equalize(image):
    """Histogram equalisation of 8-bit pixels."""
    counts = np.zeros(256, np.int64)
    for pixel in image.flat:
        counts[pixel] += 1
    levels = np.round(255 * counts.cumsum() / image.size).astype(np.uint8)
    return levels[image]


def equalize_args(n=400):
    return (np.clip(120 + 20 * _normal(n, n), 0, 255).astype(np.uint8),)


def crc32(message):
    remainder = np.uint32(0xFFFFFFFF)
    for byte in message:
        remainder ^= byte
        for _ in range(8):
            remainder = (remainder >> 1) ^ 0xEDB88320 if remainder & 1 else remainder >> 1
    return int(~remainder)


def crc32_args(n=20_000):
    return (np.random.default_rng(3).integers(0, 256, n, np.uint8),)


def sieve(limit):
    is_prime = np.ones(limit + 1, dtype=bool)
    is_prime[:2] = False
    for p in range(2, int(limit**0.5) + 1):
        if is_prime[p]:
            is_prime[p * p :: p] = False
    return np.flatnonzero(is_prime)


def sieve_args(n=5_000_000):
    return (n,)


def knapsack(weights, values, capacity):
    best = np.zeros(capacity + 1, dtype=values.dtype)
    for weight, value in zip(weights, values, strict=True):
        best[weight:] = np.maximum(best[weight:], best[:-weight] + value)
    return best[-1]


def knapsack_args(n=2000):
    return *np.random.default_rng(4).integers(1, 8, (2, n)), 2 * n


WORKLOADS = {
    "lu": ("fused", lu, square_args),
    "cholesky": ("small", cholesky, cholesky_args),
    "gram_schmidt": ("small", gram_schmidt, square_args),
    "householder": ("blas", householder, square_args),
    "thomas": ("scalar", thomas, thomas_args),
    "levinson": ("small", levinson, levinson_args),
    "gauss_seidel": ("scalar", gauss_seidel, grid_args),
    "wave_3d": ("fused", wave_3d, wave_3d_args),
    "game_of_life": ("fused", game_of_life, game_of_life_args),
    "lid_driven_cavity": ("fused", lid_driven_cavity, lid_driven_cavity_args),
    "lattice_boltzmann": ("fused", lattice_boltzmann, lattice_boltzmann_args),
    "spectral_burgers": ("small", spectral_burgers, spectral_burgers_args),
    "fft_by_reshaping": ("fused", fft_by_reshaping, fft_by_reshaping_args),
    "convolution_layer": ("blas", convolution_layer, convolution_layer_args),
    "rolling_z_score": ("fused", rolling_z_score, rolling_z_score_args),
    "dynamic_time_warping": ("scalar", dynamic_time_warping, dynamic_time_warping_args),
    "viterbi": ("small", viterbi, viterbi_args),
    "sparse_product": ("small", sparse_product, sparse_product_args),
    "page_rank": ("fused", page_rank, page_rank_args),
    "floyd_warshall": ("fused", floyd_warshall, graph_args),
    "dijkstra": ("small", dijkstra, graph_args),
    "radial_profile": ("fused", radial_profile, radial_profile_args),
    "equalize": ("scalar", equalize, equalize_args),
    "crc32": ("scalar", crc32, crc32_args),
    "sieve": ("fused", sieve, sieve_args),
    "knapsack": ("small", knapsack, knapsack_args),
}
