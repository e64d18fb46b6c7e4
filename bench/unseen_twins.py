"""The cases of `unseen/` for NumPy/SciPy, JAX and PyTorch, called as `twins.py` is."""

import sys
from typing import Any

import numpy as np
import scipy.sparse as sp
from arrays import put, row_sums, scan
from twins import NumPy, dense, main, sparse, twin, vector


@twin(lambda: [dense(400000, 35, 1) - 0.5])
def adagrad_hinge(e: NumPy, X: Any) -> Any:
    y = e.xp.sign(X[:, :7].sum(axis=1))

    def step(state: Any) -> Any:
        w, s = state
        g = (-y * (y * (X @ w) < 1)) @ X / len(X) + 0.001 * w
        return w - 0.5 * g / e.xp.sqrt(s + g**2 + 1e-8), s + g**2

    return (e.loop(10, step, (e.xp.zeros(35), e.xp.zeros(35)))[0] ** 2).sum()


@twin(lambda: [dense(3000, 5, 1)])
def mean_shift(e: NumPy, X: Any) -> Any:
    def step(Y: Any) -> Any:
        K = e.xp.exp(-8 * (row_sums(Y**2) - 2 * Y @ X.T + row_sums(X**2).T))
        return K @ X / row_sums(K)

    return (e.loop(4, step, X) ** 2).sum()


@twin(lambda: [dense(100000, 2, 1), dense(2, 40, 2)])
def haversine(e: NumPy, P: Any, D: Any) -> Any:
    def step(c: Any) -> Any:
        lat, lon = P[:, :1], P[:, 1:]
        A = e.xp.sin((lat - D[0] - c) / 2) ** 2 + e.xp.cos(lat) * e.xp.cos(D[0] + c) * e.xp.sin((lon - D[1]) / 2) ** 2
        return e.xp.amin(2 * e.xp.arcsin(e.xp.sqrt(A)), axis=1).mean()

    return e.loop(3, step, e.xp.asarray(0.0))


@twin(lambda: [dense(20000, 30, 1) / 100, dense(30, 30, 2) / 50])
def epidemic(e: NumPy, sick: Any, M: Any) -> Any:
    def step(state: Any) -> Any:
        S, sick = state
        N = S * (1 - e.xp.exp(-(sick @ M)))
        return S - N, 0.9 * sick + N

    S, sick = e.loop(40, step, (1 - sick, sick))
    return S.sum() + sick.max()


@twin(lambda: [dense(1200, 1200, 1)])
def denoise(e: NumPy, F: Any) -> Any:
    inner = (slice(1, -1), slice(1, -1))

    def step(U: Any) -> Any:
        A, B = U[1:, :-1] - U[:-1, :-1], U[:-1, 1:] - U[:-1, :-1]
        N = e.xp.sqrt(A**2 + B**2 + 0.01)
        A, B = A / N, B / N
        D = A[1:, 1:] - A[:-1, 1:] + B[1:, 1:] - B[1:, :-1]
        return put(e, U, inner, 0.9 * U[inner] + 0.1 * F[inner] + 0.02 * D)

    return (e.loop(10, step, F + 0) ** 2).sum()


@twin(lambda: [(dense(100000, 80, 1) < 0.6) * 1.0])
def item_response(e: NumPy, Y: Any) -> Any:
    def step(state: Any) -> Any:
        a, d = state
        P = 1 / (1 + e.xp.exp(d - a))
        W = P * (1 - P)
        return a + row_sums(Y - P) / (row_sums(W) + 1), d - 0.5 * (Y - P).sum(axis=0) / W.sum(axis=0)

    a, d = e.loop(5, step, (e.xp.zeros((len(Y), 1)), e.xp.zeros(80)))
    return (a**2).sum() + d.sum()


@twin(lambda: [dense(60000, 100, 1), dense(60000, 8, 2) - 0.5, (dense(100, 16, 3) - 0.5) / 5, dense(8, 100, 4) - 0.5])
def variational(e: NumPy, X: Any, Z: Any, E: Any, D: Any) -> Any:
    def step(c: Any) -> Any:
        H = c * (X @ E)
        m, v = H[:, :8], H[:, 8:]
        P = 1 / (1 + e.xp.exp(-((m + e.xp.exp(v / 2) * Z) @ D)))
        fit = (X * e.xp.log(P) + (1 - X) * e.xp.log(1 - P)).sum()
        return ((m**2 + e.xp.exp(v) - v - 1).sum() / 2 - fit) / 6e6

    return e.loop(4, step, e.xp.asarray(1.0))


@twin(lambda: [dense(4000, 3000, 1) - 0.5])
def quantise(e: NumPy, W: Any) -> Any:
    def step(s: Any) -> Any:
        Q = e.xp.floor(W / s + 0.5).clip(-127, 127)
        return row_sums(W * Q) / row_sums(Q**2)

    return e.loop(5, step, e.xp.amax(abs(W), axis=1)[:, None] / 127).sum()


@twin(lambda: [dense(5000, 500, 1) - 0.5])
def garch(e: NumPy, R: Any) -> Any:
    def step(state: Any, r: Any) -> Any:
        v, L = state
        return 0.01 + 0.1 * r**2 + 0.8 * v, L + e.xp.log(v) + r**2 / v

    return scan(e, step, (0.1 * e.xp.ones(500), e.xp.zeros(500)), R)[1].sum()


@twin(lambda: [dense(300000, 3, 1) - 0.3, dense(32, 3, 2) * 10])
def ray_spheres(e: NumPy, D: Any, C: Any) -> Any:
    def step(r: Any) -> Any:
        B = D / e.xp.sqrt(row_sums(D**2)) @ C.T
        Q = B**2 - row_sums(C**2).T + r
        return 1 + e.xp.amin(e.xp.where((Q > 0) & (B > 0), B - e.xp.sqrt(abs(Q)), 20), axis=1).mean() / 20

    return e.loop(4, step, e.xp.asarray(1.0))


@twin(lambda: [dense(5000, 1200, 1), (dense(5000, 1200, 2) < 0.7) * 1.0, dense(5000, 6, 3) / 2, dense(1200, 6, 4) / 2])
def low_rank(e: NumPy, X: Any, M: Any, U0: Any, V0: Any) -> Any:
    def step(state: Any) -> Any:
        U, V = state
        E = M * (U @ V.T - X)
        return U - E @ V / 1200, V - E.T @ U / 5000

    return sum(factor.sum() for factor in e.loop(6, step, (U0, V0)))


@twin(lambda: [vector(5000, 1) * 100, vector(5000, 2) - 0.5])
def periodogram(e: NumPy, s: Any, y: Any) -> Any:
    def step(c: Any) -> Any:
        A = s[:, None] * e.xp.arange(1.0, 601) * c / 100
        return 1 + sum(((y @ W) ** 2 / (W**2).sum(axis=0)).mean() for W in (e.xp.cos(A), e.xp.sin(A))) / 100

    return e.loop(3, step, e.xp.asarray(1.0))


@twin(lambda: [dense(50000, 20, 1) * 4 - 2, dense(50000, 20, 2)])
def swarm(e: NumPy, X0: Any, R: Any) -> Any:
    def step(state: Any) -> Any:
        X, V, B, best = state
        f = row_sums(X**2 - 3 * e.xp.cos(6 * X))
        B = B + (X - B) * (f < best)
        V = 0.6 * V + R * (B - X) - (1 - R) * (X - B.mean(axis=0))
        return X + V, V, B, e.xp.minimum(best, f)

    return e.loop(10, step, (X0, 0 * X0, X0, 1e9 * e.xp.ones((len(X0), 1))))[3].sum()


@twin(lambda: [dense(60, 60, 1)])
def replicator(e: NumPy, A: Any) -> Any:
    def step(x: Any) -> Any:
        x = x * (20 + A @ x) + 1e-4
        return x / x.sum()

    return (e.loop(20000, step, e.xp.ones(60) / 60) ** 2).sum()


@twin(lambda: [dense(400000, 24, 1) - 0.5, vector(400000, 2)])
def sandwich(e: NumPy, X: Any, y: Any) -> Any:
    def step(c: Any) -> Any:
        B = e.xp.linalg.inv(X.T @ X + c * e.xp.eye(24))
        S = X * ((y - X @ (B @ (y @ X))) / (1 - (X @ B * X).sum(axis=1)))[:, None]
        return 1 + e.xp.sqrt((B @ (S.T @ S) @ B).diagonal()).sum()

    return e.loop(3, step, e.xp.asarray(1.0))


@twin(lambda: [sparse(300000, 30000, 25, 1), (dense(30000, 4, 3) < 0.01) * 1.0], engines=("numpy",))
def bm25(e: NumPy, X: Any, Q: Any) -> Any:
    weight = np.log(X.shape[0] / (1 + np.bincount(X.indices, minlength=X.shape[1])))[X.indices]
    size = X.sum(axis=1)
    size = np.repeat(0.25 + 0.75 * size / size.mean(), np.diff(X.indptr))
    scores = (sp.csr_array((X.data * (1 + i) / (X.data + i * size) * weight, X.indices, X.indptr)) for i in (1, 2, 3))
    return sum((S @ Q).max(axis=0).sum() for S in scores)


@twin(lambda: [sparse(150000, 65536, 40, 1), vector(150000, 3) + 1], engines=("numpy",))
def tomography(e: NumPy, A: Any, y: Any) -> Any:
    s = A.sum(axis=0)
    return (e.loop(10, lambda x: x * (A.T @ (y / (A @ x))) / s, np.ones(A.shape[1])) ** 2).sum()


@twin(lambda: [sparse(200000, 200000, 10, 1), dense(200000, 3, 3)], engines=("numpy",))
def graph_layout(e: NumPy, G: Any, P0: Any) -> Any:
    rows = np.repeat(np.arange(G.shape[0]), np.diff(G.indptr))

    def step(P: Any) -> Any:
        W = sp.csr_array((G.data * np.exp(np.einsum("ij,ij->i", P[rows], P[G.indices])), G.indices, G.indptr), G.shape)
        P = P + 0.1 * (W @ P) / W.sum(axis=1)[:, None]
        return P / np.sqrt(row_sums(P**2))

    return e.loop(4, step, P0 / np.sqrt(row_sums(P0**2))).sum()


if __name__ == "__main__":
    main(*sys.argv[1:])
