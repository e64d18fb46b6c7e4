"""The cases of `fields/` for NumPy/SciPy, JAX and PyTorch, called as `twins.py` is."""

import sys
from typing import Any

import numpy as np
import scipy.sparse as sp
from twins import NumPy, dense, main, sparse, twin, vector


def row_sums(X: Any) -> Any:
    return X.sum(axis=1, keepdims=True)


def softmax(e: NumPy, S: Any) -> Any:
    E = e.xp.exp(S - e.xp.amax(S, axis=1, keepdims=True))
    return E / row_sums(E)


@twin(lambda: [50 + 100 * vector(4000000, 1), 50 + 100 * vector(4000000, 2), 0.1 + vector(4000000, 3)])
def black_scholes(e: NumPy, S: Any, K: Any, T: Any) -> Any:
    def normal(d: Any) -> Any:
        k = 1 / (1 + 0.2316419 * abs(d))
        series = 0.31938153 + k * (-0.35656378 + k * (1.78147794 + k * (-1.82125598 + k * 1.33027443)))
        tail = e.xp.exp(-(d**2) / 2) * 0.39894228 * k * series
        return e.xp.where(d > 0, 1 - tail, tail)

    def step(vol: Any) -> Any:
        d1 = (e.xp.log(S / K) + (0.03 + vol**2 / 2) * T) / (vol * e.xp.sqrt(T))
        d2 = d1 - vol * e.xp.sqrt(T)
        return 0.1 + (S * normal(d1) - K * e.xp.exp(-0.03 * T) * normal(d2)).mean() / 100

    return e.loop(5, step, e.xp.asarray(0.2))


@twin(lambda: [100 + dense(200001, 60, 1)])
def portfolio_risk(e: NumPy, P: Any) -> Any:
    def step(c: Any) -> Any:
        R = e.xp.log((P[1:] + c) / (P[:-1] + c))
        R = R - R.mean(axis=0)
        return 1 + abs(R.T @ R).sum() / (len(P) - 2)

    return e.loop(3, step, e.xp.asarray(1.0))


@twin(lambda: [dense(2000, 5000, 1) - 0.5])
def drawdown(e: NumPy, Z: Any) -> Any:
    def step(c: Any) -> Any:
        V = e.xp.exp((c * Z).cumsum(0))
        peak = V.cummax(0)[0] if hasattr(V, "cummax") else e.xp.maximum.accumulate(V, axis=0)
        return 0.01 + e.xp.amax(1 - V / peak, axis=0).mean() / 100

    return e.loop(3, step, e.xp.asarray(0.01))


@twin(lambda: [dense(2000, 2000, 1)])
def heat_stencil(e: NumPy, U0: Any) -> Any:
    def step(U: Any) -> Any:
        inner = 0.2 * (U[1:-1, 1:-1] + U[:-2, 1:-1] + U[2:, 1:-1] + U[1:-1, :-2] + U[1:-1, 2:])
        if hasattr(U, "at"):
            return U.at[1:-1, 1:-1].set(inner)
        U[1:-1, 1:-1] = inner
        return U

    return (e.loop(10, step, U0 + 0) * U0).sum()


@twin(lambda: [dense(3000, 3000, 1)])
def edge_strength(e: NumPy, image: Any) -> Any:
    def step(c: Any) -> Any:
        dx, dy = image[1:-1, 2:] - image[1:-1, :-2], image[2:, 1:-1] - image[:-2, 1:-1]
        return ((e.xp.sqrt(dx**2 + dy**2) + c) ** 0.45).mean()

    return e.loop(5, step, e.xp.asarray(0.5))


@twin(lambda: [3 * dense(1000, 1000, 1) - 2, 2 * dense(1000, 1000, 2) - 1])
def mandelbrot(e: NumPy, A: Any, B: Any) -> Any:
    def step(state: Any) -> Any:
        X, Y, N = state
        inside = X**2 + Y**2 < 4
        return e.xp.where(inside, X**2 - Y**2 + A, X), e.xp.where(inside, 2 * X * Y + B, Y), N + inside

    return e.loop(40, step, (A + 0, B + 0, A * 0))[2].sum()


@twin(lambda: [dense(6000, 16, 1), vector(6000, 2)])
def kernel_ridge(e: NumPy, X: Any, y: Any) -> Any:
    def step(state: Any) -> Any:
        a, g = state
        a = e.xp.exp(g * (2 * (X @ X.T) - s - s.T)) @ a
        return a / a.mean(), 1 + 1 / a.mean()

    s = row_sums(X**2)
    return e.loop(3, step, (y + 0, e.xp.asarray(1.0)))[0] @ y


@twin(lambda: [dense(1000000, 20, 1)])
def moments(e: NumPy, X: Any) -> Any:
    def step(c: Any) -> Any:
        Y = X * (X + c)
        C = Y - Y.mean(axis=0)
        Z = C / e.xp.sqrt((C**2).sum(axis=0) / (len(X) - 1))
        square = Z**2
        return ((square * Z).mean(axis=0) + (square**2).mean(axis=0)).sum() / 20

    return e.loop(3, step, e.xp.asarray(1.0))


@twin(lambda: [dense(500000, 12, 1)])
def mixture(e: NumPy, X: Any) -> Any:
    def step(M: Any) -> Any:
        R = softmax(e, 4 * (2 * (X @ M.T) - (M**2).sum(axis=1)))
        return (R.T @ X) / R.sum(axis=0)[:, None]

    return (e.loop(5, step, X[:6]) * X[:6]).sum()


@twin(lambda: [dense(10000, 24, 1), dense(2000, 24, 2)])
def nearest(e: NumPy, Q: Any, R: Any) -> Any:
    def step(c: Any) -> Any:
        S = R + c
        return (((S**2).sum(axis=1) - 2 * (Q @ S.T)).argmin(axis=1) + 1.0).mean() / 1e4

    return e.loop(3, step, e.xp.asarray(0.0))


@twin(lambda: [dense(4096, 64, salt) for salt in (1, 2, 3)])
def attention(e: NumPy, Q0: Any, K: Any, V: Any) -> Any:
    return (e.loop(2, lambda Q: softmax(e, Q @ K.T / 8) @ V, Q0) * Q0).sum()


@twin(lambda: [dense(20000, 512, 1), dense(1, 512, 2), dense(1, 512, 3)])
def layer_norm(e: NumPy, X: Any, gain: Any, bias: Any) -> Any:
    def step(H: Any) -> Any:
        C = H - H.mean(axis=1, keepdims=True)
        N = C / e.xp.sqrt((C**2).mean(axis=1, keepdims=True) + 1e-5) * gain + bias
        return H + 0.5 * N * (1 + e.xp.tanh(0.79788456 * (N + 0.044715 * N * N * N)))

    return e.loop(5, step, X).sum()


@twin(lambda: [dense(60000, 64, 1) - 0.5, dense(60000, 10, 2) / 5, dense(64, 48, 3) - 0.5, dense(48, 10, 4) - 0.5])
def classifier(e: NumPy, X: Any, Y: Any, A0: Any, B0: Any) -> Any:
    def step(state: Any) -> Any:
        A, B = state
        H = (X @ A).clip(min=0)
        E = e.xp.exp(H @ B)
        D = (E / row_sums(E) - Y) / len(X)
        return A - X.T @ ((D @ B.T) * (H > 0)), B - H.T @ D

    A, B = e.loop(10, step, (A0, B0))
    return (A * A0).sum() + (B * B0).sum()


@twin(lambda: [vector(2000, 1), vector(2000, 2)])
def n_body(e: NumPy, x0: Any, y0: Any) -> Any:
    def step(state: Any) -> Any:
        x, y = state
        dx, dy = x[:, None] - x, y[:, None] - y
        r2 = dx**2 + dy**2 + 0.01
        w = 1 / (r2 * e.xp.sqrt(r2))
        return x - 1e-6 * (dx * w).sum(axis=1), y - 1e-6 * (dy * w).sum(axis=1)

    x, y = e.loop(10, step, (x0, y0))
    return x @ y


@twin(lambda: [dense(32, 32, 1) / 32, vector(32, 2)])
def small_solver(e: NumPy, A: Any, b: Any) -> Any:
    def step(x: Any) -> Any:
        x = e.xp.tanh(A @ x + b)
        return x / e.xp.sqrt(x @ x)

    return e.loop(20000, step, b + 0) @ b


def undirected(nodes: int, degree: int) -> sp.csr_array:
    links = sparse(nodes, nodes, degree, 1)
    return sp.csr_array(links + links.T)


@twin(lambda: [undirected(100000, 10)], engines=("numpy",))
def triangles(e: NumPy, A: Any) -> Any:
    return (A * (A @ A)).sum()


@twin(lambda: [undirected(500000, 4)], engines=("numpy",))
def components(e: NumPy, G: Any) -> Any:
    def step(c: Any) -> Any:
        return np.maximum(np.maximum.reduceat(c[G.indices], G.indptr[:-1]), c)

    return e.loop(5, step, np.arange(1.0, G.shape[0] + 1)).sum()


@twin(lambda: [sparse(200000, 50000, 40, 1)], engines=("numpy",))
def tf_idf(e: NumPy, X: Any) -> Any:
    def step(c: Any) -> Any:
        W = X.data * np.log(X.shape[0] / (np.bincount(X.indices, X.data > 0, X.shape[1]) + c))[X.indices]
        W /= np.repeat(np.sqrt(np.add.reduceat(W * W, X.indptr[:-1])), np.diff(X.indptr))
        return np.bincount(X.indices, W).max()

    return e.loop(3, step, 1.0)


@twin(lambda: [dense(1500, 1500, 1), dense(1500, 1500, 2) / 750])
def large_product(e: NumPy, A: Any, B: Any) -> Any:
    return (e.loop(2, lambda C: C @ B, A) * A).sum()


if __name__ == "__main__":
    main(*sys.argv[1:])
