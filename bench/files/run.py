#!/usr/bin/env python3
"""Times reading and writing each file format on fusedml and on the tools that own it.

Needs numpy, scipy, scikit-learn, pyarrow, polars and systemds from PyPI, Java 17, and 3 GB in the temporary folder.
Each figure is the fastest of several fresh processes, timed around the call alone. Memory is the peak of anonymous
pages, sampled from /proc, so mapped files do not count. The files are in the page cache.
"""

import argparse
import importlib.util
import re
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np  # type: ignore
import scipy.sparse  # type: ignore

# Each case: its input, DML's name for its format, and for each peer its imports, its read and its write.
CASES: dict[str, tuple[str, str, dict[str, tuple[str, str, str]]]] = {
    "csv": (
        "dense.npy",
        "csv",
        {
            "pyarrow": (
                "import pyarrow.csv as c",
                "c.read_csv(path, c.ReadOptions(autogenerate_column_names=True))",
                "c.write_csv(x, out)",
            ),
            "polars": ("import polars", "polars.read_csv(path, has_header=False)", "x.write_csv(out)"),
        },
    ),
    "npy": ("dense.npy", "npy", {"numpy": ("import numpy", "numpy.load(path)", "numpy.save(out, x)")}),
    "parquet": (
        "dense.npy",
        "parquet",
        {"pyarrow": ("import pyarrow.parquet as q", "q.read_table(path)", "q.write_table(x, out)")},
    ),
    "binary": ("dense.npy", "binary", {}),
    "text": ("sparse.npz", "text", {}),
    "mtx": ("sparse.npz", "mm", {"scipy": ("import scipy.io as s", "s.mmread(path).tocsr()", "s.mmwrite(out, x)")}),
    "npz": (
        "sparse.npz",
        "npz",
        {"scipy": ("import scipy.sparse as s", "s.load_npz(path)", "s.save_npz(out, x, compressed=False)")},
    ),
    "svm": (
        "sparse.npz",
        "libsvm",
        {"sklearn": ("import sklearn.datasets as d", "d.load_svmlight_file(path)", "d.dump_svmlight_file(*x, out)")},
    ),
}
# The empty loops end SystemDS's basic blocks, and the cell makes it load the matrix.
SCRIPT = """
start = time()
while (FALSE) {{ }}
X = read("{path}", format="{form}")
cell = as.scalar(X[1, 1])
while (FALSE) {{ }}
middle = time()
while (FALSE) {{ }}
{write}
while (FALSE) {{ }}
print("times " + (middle - start) / 1e9 + " " + (time() - middle) / 1e9 + " " + cell)
"""
PYTHON = """
import time
{imports}
path, out = "{path}", "{out}"
start = time.perf_counter()
x = {read}
middle = time.perf_counter()
{write}
print("times", middle - start, time.perf_counter() - middle)
"""


def measure(command: list[str]) -> tuple[float, float, float]:
    """The seconds to read and to write, and the peak memory in MB."""
    with tempfile.TemporaryFile("w+") as log, subprocess.Popen(command, stdout=log, stderr=log) as process:
        peak = 0
        while process.poll() is None:
            resident = re.search(r"RssAnon:\s*(\d+)", Path(f"/proc/{process.pid}/status").read_text())
            peak = max(peak, int(resident[1]) if resident else 0)
            time.sleep(0.005)
        log.seek(0)
        output = log.read()
    times = re.search(r"times (\S+) (\S+)", output)
    if not times:
        sys.exit(output)
    return float(times[1]), float(times[2]), peak * 1024 / 1e6


def systemds() -> list[str]:
    spec = importlib.util.find_spec("systemds")
    assert spec and spec.origin
    home = Path(spec.origin).parent
    java = ["java", "--add-modules=jdk.incubator.vector", "-Xmx4g", "-cp", f"{home}/SystemDS.jar:{home}/lib/*"]
    return [*java, "org.apache.sysds.api.DMLScript", "-exec", "singlenode"]


def run_case(name: str, folder: Path, fusedml: str, rounds: int, only: list[str] | None) -> None:
    source, form, peers = CASES[name]
    path, script = folder / f"input.{name}", folder / "script.dml"
    script.write_text(f'write(read("{folder / source}"), "{path}", format="{form}")')
    subprocess.run([fusedml, "-f", script], check=True)
    engines = {"fusedml": [fusedml]} | ({} if form in ("npy", "npz", "parquet") else {"systemds": systemds()})
    for tool in [*engines, *peers]:
        if only and tool not in only:
            continue
        results = []
        for _ in range(rounds):
            with tempfile.TemporaryDirectory(dir=folder) as scratch:
                out = f"{scratch}/output.{name}"
                if tool in engines:
                    write = f'write(X, "{out}", format="{form}")'
                    script.write_text(SCRIPT.format(path=path, form=form, write=write))
                    results.append(measure([*engines[tool], "-f", str(script)]))
                else:
                    imports, read, write = peers[tool]
                    program = PYTHON.format(imports=imports, path=path, out=out, read=read, write=write)
                    results.append(measure([sys.executable, "-c", program]))
        read_time, write_time, peak = (min(figures) for figures in zip(*results, strict=True))
        size = path.stat().st_size / 1e6
        print(f"| {name} | {size:.0f} | {tool} | {read_time:.3f} | {write_time:.3f} | {peak:.0f} |", flush=True)
    path.unlink()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("fusedml", help="a release build")
    parser.add_argument("cases", nargs="*", default=list(CASES), help=", ".join(CASES))
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--tools", nargs="+", help="time only these")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        folder, random = Path(name), np.random.default_rng(1)
        # 204 MB of doubles, which are 500 MB of CSV; and two million non-zeros.
        np.save(folder / "dense.npy", random.standard_normal((510_000, 50)))
        sparse = scipy.sparse.random(200_000, 10_000, density=0.001, format="csr", random_state=random)
        scipy.sparse.save_npz(folder / "sparse.npz", sparse, compressed=False)
        print("| format | file, MB | tool | read, s | write, s | peak, MB |\n| --- | --- | --- | --- | --- | --- |")
        for case in arguments.cases:
            run_case(case, folder, arguments.fusedml, arguments.rounds, arguments.tools)


if __name__ == "__main__":
    main()
