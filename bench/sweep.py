#!/usr/bin/env python3
"""Times common expressions over many shapes, to show cliffs. Prints picoseconds for each stored cell of X."""

import argparse
import subprocess
import tempfile
from dataclasses import dataclass

# X and Y are n x m, y is n x 1, v is m x 1, V is m x 4 and U is n x 4. The number c changes at each repetition.
EXPRESSIONS = {
    "sum": "c = sum(X * c * Y) * 1e-30 + 1",
    "map": "R = X * c + Y",
    "sigmoid": "R = X / (1 + exp(-c * X))",
    "row sums": "R = rowSums(X * c)",
    "row norms": "R = X / sqrt(rowSums(X ^ 2) + c)",
    "row maxima": "R = rowIndexMax(X * c)",
    "column sums": "R = colSums((X * c) ^ 2)",
    "column variances": "R = colVars(X * c)",
    "scale rows": "R = X * (y + c)",
    "scale columns": "R = X * t(v + c)",
    "X v": "R = X %*% (v + c)",
    "t(X) y": "R = t(X) %*% (y + c)",
    "chain": "R = t(X) %*% (y * (X %*% (v + c)))",
    "logistic": "R = t(X) %*% (y - 1 / (1 + exp(-(X %*% (v * c)))))",
    "X V": "R = X %*% (V + c)",
    "t(X) U": "R = t(X) %*% (U + c)",
    "thin chain": "R = t(X) %*% (U * (X %*% (V + c)))",
    "masked loss": "c = sum((X != 0) * (X - U %*% t(V + c)) ^ 2) * 1e-30 + 1",
    "transpose": "R = t(X * c)",
}


@dataclass
class Shape:
    label: str
    rows: int
    cols: int
    density: float = 1.0


def side(density: float) -> int:
    """Of a square with four million non-zeros."""
    return int((4e6 / density) ** 0.5)


SWEEPS = {
    "columns": [Shape(str(m), 8_000_000 // m, m) for m in (1, 2, 3, 5, 10, 17, 40, 100, 300, 1000, 10_000, 1_000_000)],
    "cells": [Shape(f"1e{k}", 10**k // 20, 20) for k in range(2, 9)],
    "density": [Shape(f"{d:g}", side(d), side(d), d) for d in (1e-5, 1e-4, 1e-3, 0.01, 0.1, 0.3, 1)],
}


def script(shape: Shape, names: list[str]) -> str:
    cells = shape.rows * shape.cols * shape.density
    repeats = max(1, min(2000, int(4e6 / cells)))
    lines = [
        f"n = {shape.rows}; m = {shape.cols}; c = 1.0; R = matrix(0, 1, 1)",
        f"X = rand(rows=n, cols=m, min=0.1, sparsity={shape.density}, seed=1); Y = X * X",
        "y = rand(rows=n, cols=1, seed=2); v = rand(rows=m, cols=1, seed=3) / m",
        "U = rand(rows=n, cols=4, seed=4); V = rand(rows=m, cols=4, seed=5)",
    ]
    for name in names:
        use = "; c = as.scalar(R[1, 1]) * 1e-30 + 1" if EXPRESSIONS[name].startswith("R") else ""
        lines.append(
            f"best = 1e30; for (round in 1:3) {{ start = time(); i = 0\n"
            f"while (i < {repeats}) {{ {EXPRESSIONS[name]}\n if (i < 0) print(toString(R)){use}; i = i + 1 }}\n"
            f"if (c == c) best = min(best, time() - start) }}\nprint(best * {1e3 / repeats / cells})"
        )
    return "\n".join(lines)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sweep", choices=SWEEPS)
    parser.add_argument("names", nargs="*", default=list(EXPRESSIONS), help="expressions (default: all)")
    parser.add_argument("--fusedml", default="fusedml")
    parser.add_argument("--threads", default="2")
    options = parser.parse_args()
    columns = []
    for shape in SWEEPS[options.sweep]:
        with tempfile.NamedTemporaryFile("w", suffix=".dml") as file:
            print(script(shape, options.names), file=file, flush=True)
            command = [options.fusedml, "run", file.name, "--jit", "sync", "--threads", options.threads]
            printed = subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True).stdout
        columns.append([shape.label, *(f"{float(time):.0f}" for time in printed.split())])
    for name, row in zip([options.sweep, *options.names], zip(*columns, strict=True), strict=True):
        print(f"{name:18}" + "".join(f"{cell:>8}" for cell in row))


if __name__ == "__main__":
    main()
