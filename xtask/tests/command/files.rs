//! What `read` says on stderr.

use crate::Sandbox;

#[test]
fn a_frame_keeps_doubtful_cells_as_text_and_says_so() {
    let sandbox = Sandbox::with("print(nrow(read(\"t.csv\", data_type=\"frame\", header=TRUE)))");
    let run = |table| {
        sandbox.write("t.csv", table);
        sandbox.run("-f s.dml")
    };
    run("a,b\n,kg\nx,1\ny,2\n").warns("3\n", "line 2, column 2: \"kg\" stands above numbers");
    run("a,b\nx,\"250,000\"\n").warns("1\n", "in column 2 (b), \"250,000\" is ambiguous");
    run("a,b\nw,?\nx,1\ny,2\n").prints("3\n");
}

#[cfg(feature = "parquet")]
#[test]
fn a_damaged_parquet_file_is_an_ordinary_error() {
    let sandbox = Sandbox::with("write(matrix(1, 2, 2), \"x.parquet\")");
    sandbox.run("-f s.dml").prints("");
    let mut bytes = std::fs::read(sandbox.path("x.parquet")).unwrap();
    // The first page now claims to be of another kind, on which the Parquet library panics.
    bytes[5] = 6;
    std::fs::write(sandbox.path("x.parquet"), bytes).unwrap();
    sandbox.write("s.dml", "print(sum(read(\"x.parquet\")))");
    let outcome = sandbox.run("-f s.dml");
    outcome.fails(1, "x.parquet: the file is damaged");
    assert!(outcome.stderr.starts_with("error: "), "{}", outcome.stderr);
}
