use std::fs;

use super::*;
use crate::frame::{CellType, Column};
use crate::text::Layout;
use crate::{Dense, Settings};

/// Chunks of a few bytes and small sparse matrices, so that tiny files take the paths of large ones.
fn context() -> Context {
    Context { settings: Settings { parallel_work: 2, sparse_cells: 8, ..Settings::default() }, ..Context::default() }
}

/// The value in `text`, or the error. `options` is the inside of a `.mtd` file, with single quotes.
fn parsed(name: &str, text: impl AsRef<[u8]>, options: &str) -> String {
    let about = Description::from_json(format!("{{{}}}", options.replace('\'', "\"")).as_bytes()).unwrap();
    let layout = Layout { decimals: None, separator: "|", line_end: "/", ..Layout::default() };
    match decode(&context(), &[Part::new(name, text.as_ref().to_vec())], &about) {
        // Less a frame's shape.
        Ok(value @ Value::Frame(_)) => layout.show(&value).unwrap().split_once("/#|").unwrap().1.replace("STRING", "S"),
        Ok(value) => layout.show(&value).unwrap(),
        Err(error) => error.to_string(),
    }
}

#[track_caller]
fn check_all(name: &str, cases: &[(&str, &str, &str)]) {
    for (text, options, expected) in cases {
        let found = parsed(name, text, options);
        let is_match = if expected.ends_with('/') { found == *expected } else { found.contains(expected) };
        assert!(is_match, "{text:?} with {{{options}}} gave {found:?}, not {expected:?}");
    }
}

#[test]
fn ordinary_tables_of_numbers_need_no_options() {
    let tables = [
        "1.5,2\n-3,4\n",
        "\u{feff}1.5,2\r\n-3,4",
        "1.5,2\r-3,4\r",
        "\n \"1.5\" , 2\n  \n-3,\"4\"\n\n",
        "a,\"b\nc\"\n+1.5,2.\n-3e0,4\n",
        "Report,\n,\na,b\n1.5,2\n-3,4\n,\n,\n",
        "Report\n1.5,2\n-3,4\n",
        "a\tb\n1.5\t2\n-3\t4\n",
        "1,5;2\n-3;4\n",
        "sep=|\n1.5|2\n-3|4\n",
        "a,b,\n1.5,2,\n-3,4,\n",
    ];
    check_all("t.CSV", &tables.map(|text| (text, "", "1.5|2/-3|4/")));
}

#[test]
fn what_is_stated_settles_a_table_of_numbers() {
    check_all(
        "t.csv",
        &[
            ("1,,NA\n,5,nan\n", "", "1|0|NaN/0|5|NaN/"),
            ("1,,-9\n", "'default': 7, 'naStrings': ['-9']", "1|7|NaN/"),
            ("1,\n,\n", "'rows': 2, 'cols': 2", "1|0/0|0/"),
            ("1\n\n3\n", "'rows': 3", "1/0/3/"),
            ("2019,2020\n1,2\n", "'header': true", "1|2/"),
            ("1::2\n", "'sep': '::'", "1|2/"),
            ("a,b\n1,2\n", "'header': false", "t.csv, line 1, column 1: \"a\" is not a number"),
            ("id,2020\n1,2\n", "", "line 1, column 1: \"id\" is not a number: for a column of text pass"),
            ("1,2\n3,4\n5\n", "", "line 3, column 2: this row has 1 cells, but the table has 2"),
            ("1,2\n3,4\n5,6,7\n", "", "line 3, column 3: this row has 3 cells"),
            ("1,2\n,4\n", "'fill': false", "line 2, column 1: the cell is empty"),
            ("1,234;5\n", "", "for a fraction dec=\",\""),
            ("1,5;1.234\n", "", "column 2: \"1.234\" is ambiguous: for grouped thousands pass dec=\",\""),
            ("1,5;1.234\n", "'dec': ','", "1.5|1234/"),
            ("1,5;1.25\n", "", "\"1.25\" is not a number with the decimal mark \",\""),
            ("1;250,000\n2;-1,310.75\n", "", "1|250000/2|-1310.75/"),
            ("1;250\u{a0}000\n2;1 310,75\n", "", "1|250000/2|1310.75/"),
            ("1,000;2\n3;1,310.75\n", "", "line 1, column 1: \"1,000\" is ambiguous"),
            ("1;1,31.75\n", "'dec': '.'", "is not a number"),
            ("1 234.5\n2 345.5\n", "", "for another separator pass sep="),
            ("a,b\nkg,$\n1,2\n", "", "line 2, column 1: \"kg\" is not a number: the line holds none"),
            ("1,$2\n", "'header': false", "with no unit"),
            ("1,2\nTotal,2\n\nSource: us\n,\n", "'footer': 2", "1|2/"),
            ("1,2\n3,\"4\n", "", "line 2, column 2: this quote is never closed"),
            ("1,2\n", "'rows': 3", "says rows=3, but the data has 1"),
            ("1,0\n", "'nnz': 2", "says nnz=2, but the data has 1"),
            ("a,b\n", "", "holds no rows"),
        ],
    );
}

#[test]
fn tables_of_text_keep_their_cells() {
    let (plain, named) = ("'data_type': 'frame'", "'data_type': 'frame', 'header': true");
    check_all(
        "t.csv",
        &[
            ("a,b\n\"x,\"\"y\"\"\", z \n\"\",\n", named, "a|b/#|S|S/x,\"y\"|z/|null/"),
            (
                "\"1,2\n3,4\n5,6\n7,8\n9,0\n1,2\",5\" disk\nx,y\n",
                plain,
                "C1|C2/#|S|S/1,2\n3,4\n5,6\n7,8\n9,0\n1,2|5\" disk/x|y/",
            ),
            ("Title\n\na;b\nx, y;1,5\n", named, "a|b/#|S|S/x, y|1.5/"),
            ("1;NA\n", "'data_type': 'frame', 'schema': 'INT64,FP64,'", "C1|C2/#|INT64|FP64/1|null/"),
            ("1\n2.5\n", "'data_type': 'frame', 'schema': 'INT64'", "line 2, column 1: \"2.5\" is not a whole number"),
            ("1,2\r3,4\r5,6\n", plain, "line 1, column 2: some lines end in a bare carriage return"),
            ("x;1,5\ny;2,5\n", plain, "pass sep="),
            ("a,b\n1,2,3\n4,5,6\n", named, "line 1, column 3: this row has 2 cells"),
        ],
    );
    assert!(parsed("t.csv", b"a,\xe9\n", plain).contains("line 1, column 2: this is not UTF-8"));
}

#[test]
fn what_a_spreadsheet_adds_to_a_table_of_text_is_read_or_named() {
    let with = |options: &str| format!("'data_type': 'frame', 'header': true{options}");
    let (totalled, grouped) = ("a,b\nx,1.5\ny,2\nTotal:,3.5\n,\n", "a;b\n0,5;250.000\n2;98.000\n");
    check_all(
        "t.csv",
        &[
            (totalled, &with(""), "line 4, column 2: the row \"Total:\" holds the sum of the rows above it; footer=1"),
            (totalled, &with(", 'footer': 1"), "a|b/#|S|S/x|1.5/y|2/"),
            (totalled, &with(", 'footer': 0"), "a|b/#|S|S/x|1.5/y|2/Total:|3.5/"),
            ("a,b\nBP,1\nShell,2\nTotal,7\n", &with(""), "a|b/#|S|S/BP|1/Shell|2/Total|7/"),
            (grouped, &with(""), "in column 2 (b), \"250.000\" is ambiguous"),
            (grouped, &with(", 'dec': ','"), "a|b/#|S|S/0.5|250000/2|98000/"),
            (grouped, &with(", 'dec': ',', 'schema': 'FP64,INT64'"), "a|b/#|FP64|INT64/0.5|250000/2|98000/"),
            (grouped, &with(", 'sep': ';'"), "a|b/#|S|S/0,5|250.000/2|98.000/"),
            ("a;b\nx;250.000\ny;1.310,75\n", &with(""), "a|b/#|S|S/x|250000/y|1310.75/"),
            ("a,b\n\"200,404\",\"1,310.75\"\n,\"2,000\"\n", &with(""), "a|b/#|S|S/200,404|1310.75/null|2000/"),
            ("\"a\",\"b\"\n\"\",\"1\"\n", &with(""), "a|b/#|S|S/null|1/"),
        ],
    );
}

#[test]
fn coordinate_formats_are_checked_against_their_headers() {
    let market = |rest: &str| format!("%%MatrixMarket matrix {rest}");
    check_all(
        "t",
        &[
            ("2 1 5\n1 2 -1\n", "", "0|-1/5|0/"),
            ("0 0 0\n", "'rows': 1, 'cols': 2", "0|0/"),
            ("1 1 1\n3 1 5\n", "'rows': 2", "line 2, column 1: row 3 is beyond the stated 2"),
            ("1,2,3\n", "", "pass format="),
            (&market("coordinate pattern symmetric\n%\n2 2 1\n2 1\n"), "", "0|1/1|0/"),
            (&market("array real skew-symmetric\n2 2\n3\n"), "", "0|-3/3|0/"),
            (&market("coordinate real general\n1 1 2\n1 1 2\n1 1 3\n"), "", "5/"),
            (&market("array real general\n4000000000 4000000000\n1\n"), "", "but the file holds 1"),
            (&market("coordinate real general\n9 9 4000000000\n"), "", "claims 4000000000 cells"),
            (&market("coordinate complex general\n"), "", "\"complex\" is not supported"),
            ("1 2:5 # note\n-1 1:2\n", "'format': 'libsvm', 'cols': 3", "0|5|0|1/2|0|0|-1/"),
            (&market("coordinate real symmetric\n2 2 2\n2 1 5\n1 2 5\n"), "", "cannot hold the cell (2, 1)"),
            (&market("coordinate real symmetric\n2 2 1\n1 2 5\n"), "", "0|5/5|0/"),
            (&market("coordinate real skew-symmetric\n2 2 1\n2 2 5\n"), "", "cannot hold the cell (2, 2)"),
            ("1 2:5 1:3\n0 1:1\n", "'format': 'libsvm'", "3|5|1/1|0|0/"),
            ("1 2:5 1:3 2:6\n", "'format': 'libsvm'", "line 1, column 2: the index 2 is given twice"),
            ("1 2;5\n", "'format': 'libsvm'", "line 1, column 2"),
            ("4000000000 4000000000 1\n", "'format': 'text', 'nnz': 9", "says nnz=9, but the data has 1"),
        ],
    );
}

fn formats() -> impl Iterator<Item = Format> {
    let own =
        [Format::Csv, Format::Text, Format::MatrixMarket, Format::Libsvm, Format::Binary, Format::Npy, Format::Npz];
    own.into_iter().chain(cfg!(feature = "parquet").then_some(Format::Parquet))
}

fn in_format(format: Format) -> Description {
    Description { format: Some(format), ..Description::default() }
}

fn random_matrix(random: &mut fastrand::Rng, rows: usize, cols: usize) -> Matrix {
    let density = random.f64();
    let mut cell = || match random.u8(..8) {
        _ if random.f64() > density => 0.0,
        0 => [f64::INFINITY, f64::MIN, 5e-324, 1e7, 1e-3, f64::NAN][random.usize(..6)],
        1..4 => random.f64() - 0.5,
        _ => f64::from_bits(random.u64(1..f64::MAX.to_bits())),
    };
    Matrix::from(Dense::from_vec(rows, cols, (0..rows * cols).map(|_| cell()).collect())).compact(&context()).unwrap()
}

#[test]
fn matrices_read_back_to_the_same_bits() {
    let (cx, folder, mut random) = (context(), tempfile::tempdir().unwrap(), fastrand::Rng::with_seed(1));
    let bits = |x: &Matrix| (x.shape(), x.cells().unwrap().iter().map(|x| x.to_bits()).collect::<Vec<_>>());
    for round in 0..24 {
        let (rows, cols) =
            [(1001, 2), (2, 1001)].get(round).copied().unwrap_or((random.usize(1..9), random.usize(1..9)));
        let x = random_matrix(&mut random, rows, cols);
        for format in formats() {
            let gzip = round % 3 == 2 && !matches!(format, Format::Npz | Format::Parquet);
            let path = format!("{}/new/{}", folder.path().display(), if gzip { "x.gz" } else { "x" });
            let options = Description { header: Some(random.bool()), sparse: random.bool(), ..in_format(format) };
            write(&cx, &x.clone().into(), &path, options).unwrap();
            let stated = if format.is_foreign() { in_format(format) } else { Description::default() };
            assert_eq!(
                bits(read(&cx, &path, stated).unwrap().matrix().unwrap()),
                bits(&x),
                "{format:?} in round {round}"
            );
        }
    }
}

#[test]
fn frames_read_back_the_same() {
    let (cx, folder, mut random) = (context(), tempfile::tempdir().unwrap(), fastrand::Rng::with_seed(2));
    let path = format!("{}/f", folder.path().display());
    let pieces = ["a", " ", "\"", ",", ";", "\n", "\r\n", "é🙂", "1,5", "#Meta·", "sep=", "\u{feff}", "NA", "\0"];
    for round in 0..150 {
        let (rows, cols) = (random.usize(1..6), random.usize(1..4));
        let mut text = || (0..random.usize(1..4)).map(|_| pieces[random.usize(..pieces.len())]).collect::<String>();
        let texts: Vec<_> = (0..(rows + 1) * cols).map(|_| text()).collect();
        let column = |texts: &[String]| {
            Column::collect(
                CellType::String,
                texts.iter().map(|text| Some(&**text).filter(|text| text.len() != 2).into()),
            )
        };
        let frame =
            Frame::new(rows, texts[cols..].chunks(rows).map(|texts| column(texts).unwrap())).with_names(&texts[..cols]);
        for format in
            formats().filter(|format| matches!(format, Format::Csv | Format::Text | Format::Binary | Format::Parquet))
        {
            let (header, separator) = (round % 2 == 0, [",", ";", "\t", " ", "::"][round % 5]);
            let options = Description { header: Some(header), separator: Some(separator.into()), ..in_format(format) };
            write(&cx, &frame.clone().into(), &path, options).unwrap();
            let back = read(&cx, &path, Description { data_type: Some(DataType::Frame), ..in_format(format) });
            let back = back
                .unwrap_or_else(|error| panic!("{error}: {:?}", fs::read_to_string(&path)))
                .frame()
                .unwrap()
                .clone();
            let same = back.columns().flat_map(Column::iter).eq(frame.columns().flat_map(Column::iter));
            let keeps_names = format != Format::Text && (header || format != Format::Csv);
            assert!(same && (!keeps_names || back.names().eq(frame.names())), "{format:?}: {frame:?} became {back:?}");
        }
    }
}

#[test]
fn a_file_that_is_cut_short_is_refused() {
    let (cx, folder) = (context(), tempfile::tempdir().unwrap());
    let (path, x) = (format!("{}/x", folder.path().display()), Matrix::from(Dense::from_vec(2, 2, vec![1.0; 4])));
    for format in formats().filter(|format| format.is_foreign() || *format == Format::Binary) {
        write(&cx, &x.clone().into(), &path, in_format(format)).unwrap();
        let bytes = fs::read(&path).unwrap();
        for length in (0..bytes.len()).step_by(3) {
            let about = Description { nonzeros: Some(4), ..in_format(format) };
            assert!(
                decode(&cx, &[Part::new("x", bytes[..length].to_vec())], &about).is_err(),
                "{format:?} at {length}"
            );
        }
    }
}

#[test]
fn a_failed_write_leaves_the_old_files() {
    let (cx, folder) = (context(), tempfile::tempdir().unwrap());
    let path = format!("{}/x", folder.path().display());
    write(&cx, &7_i64.into(), &path, Description::default()).unwrap();
    // The binary format has written its header by the time that it meets a text that is too long.
    let frame = Frame::row_of(["x".repeat(70_000)]).unwrap();
    assert!(write(&cx, &frame.into(), &path, in_format(Format::Binary)).unwrap_err().message().contains("65535"));
    assert_eq!(read(&cx, &path, Description::default()).unwrap().scalar().unwrap(), &Scalar::Int(7));
    assert_eq!(fs::read_dir(folder.path()).unwrap().count(), 2);
}

#[test]
fn a_kill_at_any_step_of_a_write_leaves_the_old_value_or_the_new() {
    let (cx, folder) = (context(), tempfile::tempdir().unwrap());
    let path = folder.path().join("x.npy");
    let name = path.to_str().unwrap();
    let versions = [
        (vec![1.0, 2.0, 3.0], Description { header: Some(true), ..in_format(Format::Csv) }),
        (vec![4.0, 0.0], Description { privacy: Privacy::Private, ..in_format(Format::Text) }),
        (vec![5.0], in_format(Format::Npy)),
    ];
    let value = |cells: &[f64]| Value::from(Matrix::from(Dense::from_vec(cells.len(), 1, cells.to_vec())));
    for (old, new) in [(0, 1), (1, 0), (1, 2), (2, 1)].map(|(old, new)| (&versions[old], &versions[new])) {
        for done in 0..=3 {
            write(&cx, &value(&old.0), name, old.1.clone()).unwrap();
            let commit = stage(&cx, &value(&new.0), &path, &new.1.clone().of_value(&value(&new.0))).unwrap();
            commit.steps.into_iter().take(done).try_for_each(commit::Step::run).unwrap();
            let (cells, about) = if done < 2 { old } else { new };
            assert_eq!(*read(&cx, name, Description::default()).unwrap().matrix().unwrap().cells().unwrap(), **cells);
            assert_eq!(Privacy::of_file(name).unwrap(), about.privacy);
        }
    }
    let mut commit = stage(&cx, &value(&[1.0]), &path, &in_format(Format::Text)).unwrap();
    commit.steps.remove(0).run().unwrap();
    fs::write(&path, "another program's file").unwrap();
    assert!(read(&cx, name, Description::default()).unwrap_err().message().contains("a write was interrupted"));
}

#[cfg(unix)]
#[test]
fn data_that_cannot_be_replaced_keeps_its_description() {
    let (cx, folder) = (context(), tempfile::tempdir().unwrap());
    let (path, about, parts) = (folder.path().join("x"), folder.path().join("x.mtd"), folder.path().join("parts"));
    fs::create_dir(&parts).unwrap();
    fs::write(parts.join("old"), "7").unwrap();
    fs::write(&about, "{}").unwrap();
    // The data's folder vanishes while the new file waits.
    std::os::unix::fs::symlink(parts.join("old"), &path).unwrap();
    let commit = stage(&cx, &8_i64.into(), &path, &in_format(Format::Text)).unwrap();
    fs::remove_dir_all(&parts).unwrap();
    assert!(commit.run().is_err());
    assert_eq!(fs::read_to_string(about).unwrap(), "{}");
}

/// The bytes of `x` in a format.
fn encoded(x: impl Into<Value>, format: Format) -> Vec<u8> {
    let folder = tempfile::tempdir().unwrap();
    let path = format!("{}/x", folder.path().display());
    write(&context(), &x.into(), &path, in_format(format)).unwrap();
    fs::read(path).unwrap()
}

#[test]
fn blocks_must_fit_the_stated_shape() {
    let bytes = encoded(Matrix::from(Dense::from_vec(1001, 1, vec![1.0; 1001])), Format::Binary);
    for options in ["'rows': 1002", "'cols': 2", "'rows_in_block': 2000"] {
        assert!(parsed("x", &bytes, options).contains("does not fit"), "{options}");
    }
}

#[test]
fn an_archive_is_checked_against_its_checksums() {
    let mut bytes = encoded(Matrix::from(Dense::from_vec(1, 2, vec![0.0, 1.5])), Format::Npz);
    let cell = memchr::memmem::find(&bytes, &1.5_f64.to_le_bytes()).unwrap();
    bytes[cell] ^= 1;
    assert!(parsed("x.npz", bytes, "").contains("does not match its checksum"));
}

#[cfg(feature = "parquet")]
#[test]
fn a_parquet_file_takes_the_stated_schema_and_survives_damage() {
    let numbers = Column::collect(CellType::Int32, [Cell::Int(7), Cell::Missing]).unwrap();
    let texts = Column::collect(CellType::String, [Cell::Text("1.5"), Cell::Text("2")]).unwrap();
    let bytes = encoded(Frame::new(2, [numbers, texts]), Format::Parquet);
    assert_eq!(
        parsed("x.parquet", &bytes, "'data_type': 'frame', 'schema': 'STRING,FP64'"),
        "C1|C2/#|S|FP64/7|1.5/null|2/"
    );
    for (at, change) in (0..bytes.len()).flat_map(|at| [1, 2, 0x10, 0x80, 0xff].map(|change| (at, change))) {
        let mut damaged = bytes.clone();
        damaged[at] ^= change;
        let found = parsed("x.parquet", damaged, "");
        assert!(found.starts_with("x.parquet: ") || found.ends_with('/'), "{at}: {found}");
    }
}

#[test]
fn a_folder_of_parts_is_one_file() {
    let (cx, folder) = (context(), tempfile::tempdir().unwrap());
    let parts = folder.path().join("x");
    fs::create_dir(&parts).unwrap();
    for (name, text) in [("part-10.csv", "a\n3\n"), ("part-2.csv", "a\n1\n2"), ("_SUCCESS", "")] {
        fs::write(parts.join(name), text).unwrap();
    }
    let path = parts.to_str().unwrap();
    let x = read(&cx, path, Description::default()).unwrap();
    assert_eq!(*x.matrix().unwrap().cells().unwrap(), [1.0, 2.0, 3.0]);
    let refusal = write(&cx, &x, folder.path().to_str().unwrap(), Description::default()).unwrap_err();
    assert!(refusal.message().contains("it is a folder"));
    write(&cx, &x, path, in_format(Format::Csv)).unwrap();
    assert_eq!(fs::read_to_string(path).unwrap(), "1.0\n2.0\n3.0\n");
}

#[test]
fn formats_that_are_left_out_are_refused_by_name() {
    for (path, name) in [("x.h5", "HDF5"), ("x.jsonl", "JSONL"), ("hdfs://x", "hdfs://")] {
        assert!(
            read(&context(), path, Description::default())
                .unwrap_err()
                .message()
                .contains(&format!("{name} is not supported"))
        );
    }
}
