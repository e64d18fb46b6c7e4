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

#[test]
fn row_labels_in_a_matrix_are_pointed_out() {
    let sandbox = Sandbox::with("print(ncol(read(\"t.csv\")))");
    for table in [",a,b\n0,5,6\n1,7,8\n", "\"a\",\"b\"\n\"1\",5,6\n\"2\",7,8\n"] {
        sandbox.write("t.csv", table);
        sandbox.run("-f s.dml").warns("3\n", "line 1, column 1: this column has no name");
    }
}

#[test]
fn na_in_a_frame_is_text_until_a_number_is_needed() {
    let script = "F = read(\"t.csv\", data_type=\"frame\", header=TRUE)
        [X, M] = transformencode(target=F, spec=\"{recode: [a], impute: [{name: b, method: global_mean}]}\")
        print(as.scalar(X[2, 1]) + \" \" + as.scalar(X[2, 2]) + \" \" + as.scalar(as.matrix(F[2, 2])))";
    let sandbox = Sandbox::with(script);
    sandbox.write("t.csv", "a,b\nEU,1\nNA,NA\nEU,4\n");
    sandbox.run("-f s.dml").prints("2.0 2.5 NaN\n");
}

#[test]
fn an_empty_gzip_file_is_a_valid_one() {
    let sandbox = Sandbox::with("write(matrix(0, 0, 3), \"x.gz\", format=\"libsvm\")");
    sandbox.run("-f s.dml").prints("");
    assert!(std::fs::read(sandbox.path("x.gz")).unwrap().starts_with(&[0x1f, 0x8b]));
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

#[test]
fn a_list_reads_back_and_replaces_only_a_list() {
    let sandbox =
        Sandbox::with(r#"write(list(b=seq(1, $n), a=list("x", TRUE, as.frame(2.5))), "model", format=$format)"#);
    let show = r#"L = read("model"); print(sum(as.matrix(L["b"]))); A = as.list(L[2]); print(as.scalar(A[1]) + as.scalar(A[2]))"#;
    sandbox.write("show.dml", show);
    for (n, format) in ["text", "csv", "binary"].into_iter().enumerate() {
        sandbox.run(&format!("run s.dml n={} format={format}", n + 1)).prints("");
        sandbox.run("run show.dml").prints(["1.0\nxTRUE\n", "3.0\nxTRUE\n", "6.0\nxTRUE\n"][n]);
    }
    sandbox.run("run s.dml n=1 format=npy").fails(1, "the format of a list");
    sandbox.write("model/notes", "");
    sandbox.run("run s.dml n=1 format=csv").fails(1, "holds only a list");
    std::fs::remove_file(sandbox.path("model/0_b")).unwrap();
    sandbox.run("run show.dml").fails(1, "it should have 2 files");
}
