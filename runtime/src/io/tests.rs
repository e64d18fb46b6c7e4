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
        Ok(value @ Value::Frame(_)) => layout.show(&value).split_once("/#|").unwrap().1.replace("STRING", "S"),
        Ok(value) => layout.show(&value),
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
            ("id,2020\n1,2\n", "", "line 1, column 1: \"id\" is not a number: for a header pass header=TRUE"),
            ("1,2\n3,4\n5\n", "", "line 3, column 2: this row has 1 cells, but the table has 2"),
            ("1,2\n3,4\n5,6,7\n", "", "line 3, column 3: this row has 3 cells"),
            ("1,2\n,4\n", "'fill': false", "line 2, column 1: the cell is empty"),
            ("1,234;5\n", "", "pass dec=\",\""),
            ("1,5;1.234\n", "", "column 2: \"1.234\" is not a number: the file has decimal commas"),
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
            ("x;1,5\ny;2,5\n", plain, "pass sep="),
            ("a,b\n1,2,3\n4,5,6\n", named, "line 1, column 3: this row has 2 cells"),
        ],
    );
    assert!(parsed("t.csv", b"a,\xe9\n", plain).contains("line 1, column 2: this is not UTF-8"));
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
            ("1 2;5\n", "'format': 'libsvm'", "line 1, column 2"),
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
