"""Checks that files pass both ways between fusedml and the tools that own their formats, bit for bit."""

import decimal
import importlib.util
import os
import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np  # type: ignore
import pyarrow as pa  # type: ignore
import pyarrow.csv  # type: ignore
import pyarrow.parquet as pq  # type: ignore
import scipy.io  # type: ignore
import scipy.sparse as sp  # type: ignore
from sklearn.datasets import dump_svmlight_file, load_svmlight_file  # type: ignore

Array: TypeAlias = np.ndarray
FUSEDML = sys.argv[1]
RANDOM = np.random.default_rng(1)
# Several blocks of the binary format, and every size of exponent.
DENSE = RANDOM.standard_normal((1100, 7)) * 10.0 ** RANDOM.integers(-30, 30, (1100, 7))
MATRICES = {
    "dense": DENSE,
    "sparse": sp.random(1100, 1001, density=0.004, random_state=RANDOM).toarray(),
    "scattered": sp.random(2100, 1001, density=0.00001, random_state=RANDOM).toarray(),
    "column": DENSE[:, :1],
    "zeros": np.zeros((3, 4)),
}
PEOPLE = {
    "name": ["Zoë 東京 🙂", "big house", None, "x"] * 300,
    "count": [1, -2, 3_000_000_000, 0] * 300,
    "ratio": [0.1, 1e-300, -2.5, 7.0] * 300,
    "flag": [True, False, False, True] * 300,
}
checks = 0


def run(command: list[str], lines: list[str]) -> str:
    Path("script.dml").write_text("\n".join(lines), encoding="utf-8")
    done = subprocess.run([*command, "-f", "script.dml"], capture_output=True, text=True, check=False)
    # SystemDS exits with 0 after an error.
    if done.returncode or "An Error Occurred" in done.stdout:
        sys.exit(f"{command[0]} failed:\n{done.stdout}{done.stderr}")
    return done.stdout


def fusedml(lines: list[str]) -> str:
    return run([FUSEDML], lines)


def systemds(lines: list[str]) -> str:
    spec = importlib.util.find_spec("systemds")
    assert spec and spec.origin
    home = Path(spec.origin).parent
    java = ["java", "--add-modules=jdk.incubator.vector", "-XX:TieredStopAtLevel=1", "-Dfile.encoding=UTF-8"]
    java += [f"-Dlog4j.configuration=file:{home}/conf/log4j.properties", "-cp", f"{home}/SystemDS.jar:{home}/lib/*"]
    return run([*java, "org.apache.sysds.api.DMLScript", "-exec", "singlenode"], lines)


def check(name: str, found: Any, expected: Any) -> None:
    global checks
    checks += 1
    if isinstance(expected, np.ndarray):
        np.testing.assert_array_equal(found, expected.astype(float), err_msg=name, strict=True)
    else:
        assert found == expected, f"{name}: {str(found)[:300]}"


def check_reads(expected: dict[str, Array]) -> None:
    """fusedml reads each file, with no options, as this matrix."""
    fusedml([f'write(read("{path}"), "{path}.read.npy")' for path in expected])
    for path, matrix in expected.items():
        check(path, np.load(f"{path}.read.npy"), matrix)


def with_systemds() -> None:
    formats = ["csv", "text", "mm", "libsvm", "binary"]
    files = [(name, form) for name in MATRICES for form in formats if (name, form) != ("scattered", "csv")]
    frames = ["csv", "binary"]
    spec = '"{ids:true,dummycode:[1],bin:[{id:3,method:equi-width,numbins:3}]}"'

    def write_all(prefix: str) -> list[str]:
        lines = [f'{name} = read("{name}.mtx")' for name in MATRICES]
        lines += [f'write({name}, "{prefix}-{name}-{form}", format="{form}")' for name, form in files]
        lines += [
            'F = read("people.csv", data_type="frame", format="csv", header=TRUE, schema="STRING,INT64,FP64,BOOLEAN")'
        ]
        lines += [f'write(F, "{prefix}-people-csv", format="csv", header=TRUE)']
        lines += [f'write(F, "{prefix}-people-{form}", format="{form}")' for form in ["binary", "text"]]
        lines += [f"[X, M] = transformencode(target=F, spec={spec})", f'write(X, "{prefix}-encoded", format="mm")']
        lines += [f'write(M, "{prefix}-meta-{form}", format="{form}")' for form in frames]
        lines += ["i = 7", 's = "two words"', f'write(i, "{prefix}-int")', f'write(s, "{prefix}-string")']
        return lines

    def read_all(prefix: str) -> list[str]:
        """Each file is read by its .mtd alone, and written again in a form that Python reads."""
        # SystemDS writes the last value that a variable takes, so each has its own name.
        lines = []
        for name, form in files:
            path = f"{prefix}-{name}-{form}"
            lines += [f'{name}_{form} = read("{path}")', f'write({name}_{form}, "{path}.back", format="mm")']
        for form in frames:
            lines += [f'F_{form} = read("{prefix}-people-{form}")', f'M = read("{prefix}-meta-{form}")']
            lines += [f'write(F_{form}, "{prefix}-people-{form}.back", format="csv", header=TRUE)']
            lines += [f"X_{form} = transformapply(target=F_{form}, spec={spec}, meta=M)"]
            lines += [f'write(X_{form}, "{prefix}-applied-{form}", format="mm")']
        lines += [f'T = read("{prefix}-people-text")', 'print("sum " + sum(as.matrix(T[, 2])))']
        return [*lines, f'i = read("{prefix}-int")', f's = read("{prefix}-string")', 'print((i + 1) + " " + s)']

    def market(path: str) -> Array:
        # For a matrix of zeros, SystemDS adds a line that the format does not allow.
        Path(path).write_text(Path(path).read_text().replace("\n0 0 0\n", "\n"))
        with open(path, "rb") as file:
            return np.asarray(scipy.io.mmread(file).toarray())

    for name, matrix in MATRICES.items():
        scipy.io.mmwrite(f"{name}.mtx", sp.coo_matrix(matrix), symmetry="general")
    rows = [",".join("" if cell is None else str(cell) for cell in row) for row in zip(*PEOPLE.values(), strict=True)]
    Path("people.csv").write_text("\n".join([",".join(PEOPLE), *rows, ""]), encoding="utf-8")
    for writer, reader, prefix in [(fusedml, systemds, "ours"), (systemds, fusedml, "theirs")]:
        writer(write_all(prefix))
        printed = reader(read_all(prefix))
        check(f"{prefix} scalars and text frame", "sum 8.999999997E11\n8 two words\n" in printed, True)
        for name, form in files:
            found = market(f"{prefix}-{name}-{form}.back")
            if (prefix, form) == ("theirs", "libsvm"):
                # SystemDS's .mtd counts the label among the features, so every reader finds one more of them.
                found = np.delete(found, -2, axis=1)
            check(f"{prefix}-{name}-{form}", found, MATRICES[name])
        for form in frames:
            options = pyarrow.csv.ConvertOptions(strings_can_be_null=True)
            table = pyarrow.csv.read_csv(f"{prefix}-people-{form}.back", convert_options=options)
            check(f"{prefix}-people-{form}", table.to_pydict(), PEOPLE)
            check(f"{prefix}-meta-{form}", market(f"{prefix}-applied-{form}"), market(f"{prefix}-encoded"))


def with_numpy_scipy_and_scikit_learn() -> None:
    expected: dict[str, Array] = {}

    def save(path: str, matrix: Array, write: Callable[[str], object]) -> None:
        write(path)
        expected[path] = matrix

    small = RANDOM.integers(0, 100, (5, 3))
    for dtype in ["<f8", ">f8", "f4", "f2", "i8", ">i4", "i2", "i1", "u8", "u4", "u2", "u1", "?"]:
        np.save(path := f"type{len(expected)}.npy", small.astype(dtype))
        expected[path] = small.astype(dtype)
    special = np.array([[np.nan, np.inf, -np.inf, 5e-324, 1.7976931348623157e308]])
    sparse = sp.csr_matrix(MATRICES["sparse"])
    save("fortran.npy", DENSE, lambda path: np.save(path, np.asfortranarray(DENSE)))
    save("vector.npy", DENSE[:, :1], lambda path: np.save(path, DENSE[:, 0]))
    save("one.npz", DENSE, lambda path: np.savez_compressed(path, DENSE))
    save("numpy.csv.gz", DENSE, lambda path: np.savetxt(path, DENSE, delimiter=","))
    save("special.tsv", special, lambda path: np.savetxt(path, special, delimiter="\t"))
    for form in ["csr", "csc", "coo"]:
        sp.save_npz(f"{form}.npz", sparse.asformat(form), compressed=form != "csc")
        expected[f"{form}.npz"] = sparse.toarray()
    square = DENSE[:7]
    kinds = {"general": DENSE, "symmetric": square + square.T, "skew-symmetric": square - square.T}
    for symmetry, matrix in kinds.items():
        for layout, stored in [("array", matrix), ("coordinate", sp.coo_matrix(matrix))]:
            scipy.io.mmwrite(f"{layout}-{symmetry}.mtx", stored, symmetry=symmetry, comment="a comment")
            expected[f"{layout}-{symmetry}.mtx"] = matrix
    save("integer.mtx", small, lambda path: scipy.io.mmwrite(path, small))
    save("pattern.mtx", sparse.toarray() != 0, lambda path: scipy.io.mmwrite(path, sparse, field="pattern"))
    # scikit-learn writes 16 digits, so its numbers are kept short.
    labelled = small + np.eye(5, 3) / 2
    features, labels = labelled[:, :-1], labelled[:, -1]
    save("zero.svm", labelled, lambda path: dump_svmlight_file(features, labels, path, comment="a comment"))
    save(
        "one.svm", labelled, lambda path: dump_svmlight_file(features, labels, path, zero_based=False, query_id=[1] * 5)
    )
    check_reads(expected)

    readers: dict[tuple[str, str], Callable[[str, int], Array]] = {
        ("npy", "npy"): lambda path, _: np.load(path),
        ("npz", "npz"): lambda path, _: sp.load_npz(path).toarray(),
        ("mtx", "mm"): lambda path, _: scipy.io.mmread(path).toarray(),
        ("csv.gz", "csv"): lambda path, _: np.loadtxt(path, delimiter=",", ndmin=2),
        ("svm", "libsvm"): read_libsvm,
        ("parquet", "parquet"): lambda path, _: np.column_stack(pq.read_table(path).columns),
    }
    matrices = {"dense": DENSE, "sparse": MATRICES["sparse"][:200], "special": special}
    for name, matrix in matrices.items():
        np.save(f"{name}.npy", matrix)
        fusedml([f'X = read("{name}.npy")'] + [f'write(X, "out.{end}", format="{form}")' for end, form in readers])
        for (end, _), reader in readers.items():
            check(f"{name} as {end}", reader(f"out.{end}", matrix.shape[1]), matrix)


def read_libsvm(path: str, cols: int) -> Array:
    features, labels = load_svmlight_file(path, n_features=cols - 1, zero_based=False)
    return np.column_stack([features.toarray(), labels])


def with_pyarrow() -> None:
    numbers = pa.table({f"c{col}": DENSE[:, col] for col in range(7)})
    expected = {f"{codec}.parquet": DENSE for codec in ["none", "snappy", "gzip", "zstd", "lz4"]}
    for path in expected:
        pq.write_table(numbers, path, compression=Path(path).stem, row_group_size=400)
    types = [pa.bool_(), pa.int8(), pa.uint32(), pa.uint64(), pa.float32(), pa.decimal128(20, 2)]
    cells: list[Any] = [True, -5, 4_000_000_000, 2**63, 0.5, decimal.Decimal("-1234.25")]
    pq.write_table(
        pa.table({str(t): pa.array([c, None], t) for t, c in zip(types, cells, strict=True)}), "types.parquet"
    )
    check_reads({**expected, "types.parquet": np.array([[float(cell) for cell in cells], [np.nan] * 6])})

    pq.write_table(numbers, "summed.parquet", compression="none", use_dictionary=False, write_page_checksum=True)
    check_reads({"summed.parquet": DENSE})
    damaged = bytearray(Path("summed.parquet").read_bytes())
    damaged[1000] ^= 1
    Path("damaged.parquet").write_bytes(damaged)
    done = subprocess.run([FUSEDML, "-s", 'print(sum(read("damaged.parquet")))'], capture_output=True, check=False)
    check("a page that fails its checksum", b"checksum mismatch" in done.stderr, True)

    awkward = ["a,b", 'say "hi"', "two\nlines", " padded ", "", None] * 200
    table = pa.table({**PEOPLE, "awkward, too": awkward})
    pq.write_table(table, "people.parquet")
    pyarrow.csv.write_csv(table, "arrow.csv")
    fusedml(
        [
            'F = read("people.parquet", data_type="frame")',
            'write(F, "back.parquet")',
            'write(F, "back.csv", format="csv", header=TRUE)',
            'G = read("arrow.csv", data_type="frame", header=TRUE, schema="STRING,INT64,FP64,BOOLEAN,STRING")',
            'write(G, "arrow.parquet")',
        ]
    )
    options = pyarrow.csv.ConvertOptions(strings_can_be_null=True, quoted_strings_can_be_null=False)
    check("frame from and to Parquet", pq.read_table("back.parquet"), table)
    check("frame to CSV", pyarrow.csv.read_csv("back.csv", convert_options=options), table)
    check("frame from CSV", pq.read_table("arrow.parquet"), table)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        with_numpy_scipy_and_scikit_learn()
        with_pyarrow()
        with_systemds()
    print(f"{checks} interchange checks passed")
