"""The builtins to time, each with the NumPy or SciPy expression that does the same.

The DML sets the matrix `Y`, the frame `Z`, the number `y` or the string `text`.
"""

from typing import NamedTuple


class Case(NamedTuple):
    name: str
    dml: str
    python: str | None = None


# n: a vector's length. r x c: a table. k, f: a square's side. b: a batch of 16-channel images of side h.
SIZES = {
    "small": {"n": 100, "r": 20, "c": 8, "k": 8, "b": 2, "h": 4, "f": 8},
    "large": {"n": 4_000_000, "r": 62_500, "c": 64, "k": 400, "b": 64, "h": 28, "f": 512},
}

DML_INPUTS = """
v = rand(rows=n, cols=1, seed=1); w = rand(rows=n, cols=1, seed=2)
g = ceil(v * 20); few = ceil(w * 10); many = ceil(v * n / 10); more = ceil(w * n / 10); keep = v < 0.5
X = rand(rows=r, cols=c, seed=3); rowKeep = X[, 1] < 0.5; rowGroup = ceil(X[, 2] * 5); colKeep = X[1, ] < 0.5
S = rand(rows=r, cols=r, sparsity=min(0.1, 32 / r), seed=4)
A = rand(rows=k, cols=k, seed=5); P = t(A) %*% A + diag(matrix(1, k, 1)); rhs = A[, 1]
G = rand(rows={f}, cols={f}, seed=6)
I = rand(rows=b, cols=16 * h * h, seed=7); W = rand(rows=16, cols=144, seed=8); B = rand(rows=16, cols=1, seed=9)
Q = rand(rows=b, cols=4 * h * h, seed=10)
LX = rand(rows=b, cols=h * h, seed=11); LW = rand(rows=h + b, cols=4 * b, min=-0.1, max=0.1, seed=12)
Lb = rand(rows=1, cols=4 * b, seed=13); L0 = rand(rows=b, cols=b, seed=14)
[Lo, Lc, L1, L2, L3] = lstm(LX, LW, Lb, L0, L0, TRUE)
D = as.frame(ceil(X[, 1:4] * 50)); D = map(cbind(D, as.frame(X[, 5])), "x -> x.toLowerCase()")
spec = "{{ids: true, recode: [1, 2], dummycode: [3], bin: [{{id: 4, method: equi-width, numbins: 5}}]}}"
codes = "{{ids: true, recode: [1, 2, 3, 4]}}"
[E, meta] = transformencode(target=D, spec=spec); [C, book] = transformencode(target=D, spec=codes)
types = detectSchema(D); words = cbind(D[, 1], frame("the cat sat on the mat", rows=r, cols=1))
parts = list(); for (i in 1:k) parts = append(parts, X[i, ])
twice = function(matrix[double] M) return (matrix[double] N) {{ N = 2 * M }}
"""

PYTHON_INPUTS = """
import numpy as np, scipy.linalg as la, scipy.sparse as sp, scipy.special as sf
rng = np.random.default_rng(1)
v, w = rng.random(n), rng.random(n)
g, few, many, more, keep = np.ceil(v * 20), np.ceil(w * 10), np.ceil(v * n / 10), np.ceil(w * n / 10), v < 0.5
X = rng.random((r, c)); rowKeep, colKeep = X[:, 0] < 0.5, X[0] < 0.5
S = sp.random_array((r, r), density=min(0.1, 32 / r), format="csr", rng=rng)
A = rng.random((k, k)); P = A.T @ A + np.eye(k); rhs = A[:, :1]
G = rng.random((f, f)); I = rng.random((b, 16, h, h)); B = rng.random((16, 1, 1))
"""

CONV = "input_shape=[b, 16, h, h], filter_shape=[16, 16, 3, 3], stride=[1, 1], padding=[1, 1]"
POOL = "input_shape=[b, 16, h, h], pool_size=[2, 2], stride=[2, 2], padding=[0, 0]"
TOKENS = "{algo: split, out: count, id_cols: [1], tokenize_col: 2}"
WINDOWS = "I.reshape(b, 16, h // 2, 2, h // 2, 2)"

CASES = [
    Case("rand", "Y = rand(rows=r, cols=c, seed=1)", "rng.random((r, c))"),
    Case("rand normal", 'Y = rand(rows=r, cols=c, pdf="normal", seed=1)', "rng.standard_normal((r, c))"),
    Case("rand poisson", 'Y = rand(rows=r, cols=c, pdf="poisson", lambda=3.0, seed=1)', "rng.poisson(3, (r, c))"),
    Case("rand half full", "Y = rand(rows=r, cols=c, sparsity=0.5, seed=1)"),
    Case(
        "rand sparse",
        "Y = rand(rows=r, cols=r, sparsity=min(0.1, 32 / r), seed=1)",
        "sp.random_array((r, r), density=min(0.1, 32 / r), format='csr', rng=rng)",
    ),
    Case("sample", "Y = sample(n, n, FALSE, 1)", "rng.permutation(n)"),
    Case("sample replace", "Y = sample(n, n, TRUE, 1)", "rng.integers(1, n + 1, n)"),
    Case("seq", "Y = seq(1, n)", "np.arange(1.0, n + 1)"),
    Case("t", "Y = t(X)", "X.T.copy()"),
    Case("t sparse", "Y = t(S)", "S.T.tocsr()"),
    Case("exp", "Y = exp(X)", "np.exp(X)"),
    Case("tan", "Y = tan(X)", "np.tan(X)"),
    Case("asin", "Y = asin(X)", "np.arcsin(X)"),
    Case("bitwAnd", "Y = bitwAnd(many, more)", "many.astype(np.int32) & more.astype(np.int32)"),
    Case("ifelse", "Y = ifelse(keep, v, w)", "np.where(keep, v, w)"),
    Case("outer", 'Y = outer(rhs, t(rhs), "<")', "(rhs < rhs.T).astype(float)"),
    Case("colVars", "Y = colVars(X)", "X.var(0)"),
    Case("rowIndexMax", "Y = rowIndexMax(X)", "X.argmax(1)"),
    Case("assign column", "X[, 3] = rowGroup; Y = X[1, ]"),
    Case("slice rows", "Y = X[2:r / 2, ]", "X[1 : r // 2].copy()"),
    Case("slice column", "Y = X[, 2]", "X[:, 1].copy()"),
    Case("slice sparse", "Y = S[2:r / 2, 2:r / 2]", "S[1 : r // 2, 1 : r // 2]"),
    Case("cbind", "Y = cbind(X, rowKeep)", "np.column_stack((X, rowKeep))"),
    Case("cbind vectors", "Y = cbind(v, w)", "np.column_stack((v, w))"),
    Case("cbind sparse", "Y = cbind(S, S)", "sp.hstack((S, S))"),
    Case("rbind", "Y = rbind(X, X)", "np.vstack((X, X))"),
    Case("rbind sparse", "Y = rbind(S, S)", "sp.vstack((S, S))"),
    Case("reshape", "Y = matrix(X, rows=c, cols=r)", "X.reshape(c, r)"),
    Case("reshape sparse", "Y = matrix(S, rows=2 * r, cols=r / 2)", "S.reshape(2 * r, r // 2).tocsr()"),
    Case("table dense", "Y = table(g, few)", "np.bincount((g * 10 + few).astype(int))"),
    Case("table histogram", "Y = table(g, 1, w, 20, 1)", "np.bincount(g.astype(int), w)"),
    Case("table sparse", "Y = table(many, more)", "sp.csr_array((v, (many.astype(int), more.astype(int))))"),
    Case("table one-hot", "Y = table(seq(1, n), g)", "sp.csr_array((v, (np.arange(n), g.astype(int))))"),
    Case("order", "Y = order(target=v)", "np.sort(v)"),
    Case("order index", "Y = order(target=v, index.return=TRUE)", "np.argsort(v)"),
    Case("order rows", "Y = order(target=X, by=2)", "X[np.argsort(X[:, 1])]"),
    Case("removeEmpty vector", 'Y = removeEmpty(target=v, margin="rows", select=keep)', "v[keep]"),
    Case("removeEmpty rows", 'Y = removeEmpty(target=X, margin="rows", select=rowKeep)', "X[rowKeep]"),
    Case("removeEmpty cols", 'Y = removeEmpty(target=X, margin="cols", select=colKeep)', "X[:, colKeep]"),
    Case("removeEmpty sparse", 'Y = removeEmpty(target=S, margin="rows", select=rowKeep)', "S[rowKeep]"),
    Case("replace", "Y = replace(target=g, pattern=3, replacement=0)", "np.where(g == 3, 0, g)"),
    Case("contains", "y = contains(target=X, pattern=NaN)", "np.isnan(X).any()"),
    Case("rev", "Y = rev(X)", "X[::-1].copy()"),
    Case("roll", "Y = roll(X, 3)", "np.roll(X, 3, 0)"),
    Case("diag", "Y = diag(rowGroup)", "sp.diags_array(X[:, 0], format='csr')"),
    Case("lower.tri", "Y = lower.tri(target=A, values=TRUE)", "np.tril(A, -1)"),
    Case("cumsum vector", "Y = cumsum(v)", "np.cumsum(v)"),
    Case("cumsum", "Y = cumsum(X)", "np.cumsum(X, 0)"),
    Case("cummax", "Y = cummax(X)", "np.maximum.accumulate(X, 0)"),
    Case("rowcumsum", "Y = rowcumsum(X)", "np.cumsum(X, 1)"),
    Case("cumsumprod", "Y = cumsumprod(X[, 1:2])"),
    Case("aggregate sum", 'Y = aggregate(target=w, groups=g, fn="sum")', "np.bincount(g.astype(int), w)"),
    Case("aggregate variance", 'Y = aggregate(target=w, groups=g, fn="variance")'),
    Case("aggregate rows", 'Y = aggregate(target=X, groups=rowGroup, fn="sum", ngroups=5)'),
    Case("moment", "y = moment(v, 3)", "np.mean(np.square(d := v - v.mean()) * d)"),
    Case("cov", "y = cov(v, w)", "np.cov(v, w)"),
    Case("median", "y = median(v)", "np.median(v)"),
    Case("quantile weighted", "y = quantile(v, few, p)"),
    Case("interQuartileMean", "y = interQuartileMean(v)", "np.sort(v)[n // 4 : -n // 4].mean()"),
    Case("unique", "Y = unique(g)", "np.unique(g)"),
    Case("countDistinct", "y = countDistinct(many)", "len(np.unique(many))"),
    Case("rowCountDistinct", "Y = rowCountDistinct(X)"),
    Case("rowClassMeet", "[Y1, Y] = rowClassMeet(C, C)"),
    Case("pnorm", "y = pnorm(target=p)", "sf.ndtr(0.3)"),
    Case("pt", "y = pt(target=p, df=7)", "sf.stdtr(7, 0.3)"),
    Case("qt", "y = qt(target=p, df=7)", "sf.stdtrit(7, 0.3)"),
    Case("qchisq", "y = qchisq(target=p, df=7)", "sf.chdtri(7, 0.3)"),
    Case("qf", "y = qf(target=p, df1=3, df2=7)", "sf.fdtri(3, 7, 0.3)"),
    Case("solve", "Y = solve(A, rhs)", "np.linalg.solve(A, rhs)"),
    Case("inv", "Y = inv(A)", "np.linalg.inv(A)"),
    Case("det", "y = det(A)", "np.linalg.det(A)"),
    Case("lu", "[Y1, Y2, Y] = lu(A)", "la.lu(A)"),
    Case("cholesky", "Y = cholesky(P)", "np.linalg.cholesky(P)"),
    Case("qr", "[Y1, Y] = qr(A)", "np.linalg.qr(A, 'raw')"),
    Case("eigen", "[Y1, Y] = eigen(P)", "np.linalg.eigh(P)"),
    Case("svd", "[Y1, Y2, Y] = svd(A)", "np.linalg.svd(A)"),
    Case("sqrtMatrixJava", "Y = sqrtMatrixJava(P)", "la.sqrtm(P)"),
    Case("fft", "[Y1, Y] = fft(G)", "np.fft.fft2(G)"),
    Case("fft_linearized", "[Y1, Y] = fft_linearized(G)", "np.fft.fft(G)"),
    Case("einsum", 'Y = einsum("ij,ik->jk", X, X)', "np.einsum('ij,ik->jk', X, X, optimize=True)"),
    Case("conv2d", f"Y = conv2d(I, W, {CONV})"),
    Case("conv2d_backward_filter", f"Y = conv2d_backward_filter(I, I, {CONV})"),
    Case("conv2d_backward_data", f"Y = conv2d_backward_data(W, I, {CONV})"),
    Case("max_pool", f"Y = max_pool(I, {POOL})", f"{WINDOWS}.max((3, 5))"),
    Case("avg_pool", f"Y = avg_pool(I, {POOL})", f"{WINDOWS}.mean((3, 5))"),
    Case("max_pool_backward", f"Y = max_pool_backward(I, Q, {POOL})"),
    Case("avg_pool_backward", f"Y = avg_pool_backward(I, Q, {POOL})"),
    Case("bias_add", "Y = bias_add(I, B)", "I + B"),
    Case("batch_norm2d", '[Y, Y1, Y2, Y3, Y4] = batch_norm2d(I, B, B, B, B, "train", 1e-5, 0.9)'),
    Case("batch_norm2d_backward", "[Y, Y1, Y2] = batch_norm2d_backward(I, I, B, 1e-5, B, B)"),
    Case("lstm", "[Y, Y1, Y2, Y3, Y4] = lstm(LX, LW, Lb, L0, L0, TRUE)"),
    Case("lstm_backward", "[Y, Y1, Y2, Y3, Y4] = lstm_backward(LX, LW, Lb, L0, L0, TRUE, Lo, Lc, L1, L2, L3)"),
    Case("toString", "text = toString(A)"),
    Case("join strings", 'text = ""; for (i in 1:k) text = append(text, "step " + i + ": " + p)'),
    Case("list append", "L = list(); for (i in 1:k) L = append(L, rhs); Y = as.matrix(L[k])"),
    Case("list rbind", "Y = rbind(parts)"),
    Case("eval", 'Y = eval("twice", rhs)'),
    Case("parfor", "Y = matrix(0, k, 1); parfor (i in 1:k) Y[i, 1] = median(t(A[i, ]))"),
    Case("as.frame", "Z = as.frame(X)"),
    Case("as.matrix", "Y = as.matrix(D)"),
    Case("frame rbind", "Z = rbind(D, D)"),
    Case("frame slice", "Z = D[2:r / 2, ]"),
    Case("frame removeEmpty", 'Z = removeEmpty(target=D, margin="rows", select=rowKeep)'),
    Case("frame compare", "Z = D == D"),
    Case("detectSchema", "Z = detectSchema(D)"),
    Case("applySchema", "Z = applySchema(D, types)"),
    Case("map", 'Z = map(D, "x -> x.replace(\\"1\\", \\"a\\")")'),
    Case("transformencode", "[Y, M] = transformencode(target=D, spec=spec)"),
    Case("transformapply", "Y = transformapply(target=D, spec=spec, meta=meta)"),
    Case("transformdecode", "Z = transformdecode(target=C, spec=codes, meta=book)"),
    Case("tokenize", f'Z = tokenize(target=words, max_tokens=8, spec="{TOKENS}")'),
]
