//! The `Engine`: inputs and outputs, threads, cancellation, recompilation and the switch of tiers.

use std::sync::Arc;

use fusedml::engine::{Cancel, Jit};
use fusedml::runtime::stats::{Count, Stats};
use fusedml::{Engine, ErrorKind, Matrix, Scalar};
use ndarray::{Array1, Array2, array};

fn engine() -> (Engine, Arc<Stats>) {
    let stats = Arc::<Stats>::default();
    (Engine::new().jit(Jit::Off).stats(stats.clone()), stats)
}

#[test]
fn a_run_that_names_no_outputs_gets_every_variable_that_has_a_value() {
    let source = "for (i in 1:n) { X = X * 2 }\nparfor (j in 1:2) { local = j }\nif (n > 9) rare = 1\n\
                  total = sum(X %*% v); label = $name + n; print(label)";
    let script = engine().0.prepare(source).unwrap();
    let x = array![[1.0, 2.0], [3.0, 4.0]];
    let run = script.input("X", x.t()).input("v", vec![1.0, 10.0]).input("n", 2).argument("name", "n=");
    let mut out = run.capture_print().run().unwrap();
    assert_eq!(out.get::<f64>("total").unwrap(), 292.0);
    assert_eq!(out.value("label").unwrap().scalar().unwrap(), &Scalar::from("n=2"));
    assert_eq!(out.printed(), "n=2\n");
    assert!(out.get::<Array1<f64>>("X").unwrap_err().message().contains("2 x 2"));
    assert_eq!(out.take::<Array2<f64>>("X").unwrap(), &x.t() * 4.0);
    assert!(["X", "i", "local", "rare"].iter().all(|name| out.value(name).is_err()));
}

#[test]
fn an_owned_input_is_updated_in_place_and_a_shared_one_is_left_alone() {
    let script = engine().0.prepare("for (i in 1:nrow(X)) X[i, i] = i").unwrap();
    let x = Array2::<f64>::zeros((3, 3));
    let address = x.as_ptr();
    let updated: Array2<f64> = script.input("X", x).run().unwrap().take("X").unwrap();
    assert_eq!((updated.as_ptr(), updated.diag().sum()), (address, 6.0));
    let shared = Matrix::cell(5.0);
    assert_eq!(script.input("X", &shared).run().unwrap().get::<f64>("X").unwrap(), 1.0);
    assert_eq!(shared.get(0, 0), 5.0);
}

#[test]
fn mistakes_name_their_place() {
    let engine = engine().0;
    let place = |error: fusedml::Error| error.trace()[0].to_string();
    assert_eq!(place(engine.prepare("x = (1 +").err().unwrap()), "<script>:1:9");
    let script = engine.prepare("\ny = X %*% X").unwrap();
    assert_eq!(place(script.run().unwrap_err()), "<script>:2:5");
    let error = script.input("X", Array2::<f64>::ones((2, 3))).run().unwrap_err();
    assert!(error.report().contains("2 | y = X %*% X") && error.message().contains("2 x 3"), "{}", error.report());
    assert!(script.input("X", Matrix::cell(1.0)).output("z").run().unwrap_err().message().contains('z'));
}

#[test]
fn one_script_runs_on_many_threads() {
    let script = engine().0.prepare("s = 0; for (i in 1:20) s = s + sum(X * k)").unwrap();
    std::thread::scope(|scope| {
        for k in 1..=8_usize {
            let script = &script;
            scope.spawn(move || {
                let out = script.input("X", Array2::<f64>::ones((k, 2))).input("k", k).output("s").run().unwrap();
                assert_eq!(out.get::<usize>("s").unwrap(), 40 * k * k);
            });
        }
    });
}

#[test]
fn cancelling_ends_loops_of_every_kind() {
    let sources = [
        "print(1); while (TRUE) { }",
        "parfor (i in 1:4) { print(i); for (j in 1:1e15) { if (time() < 0) print(j) } }",
        "f = function(int n) { if (n > 0) { f(n - 1); f(n - 1) } else print(n) }\nf(80)",
    ];
    for source in sources {
        let cancel = Cancel::new();
        let run = engine().0.prepare(source).unwrap().start().cancel_with(&cancel);
        assert_eq!(run.on_print(move |_| cancel.cancel()).run().unwrap_err().kind(), ErrorKind::Cancelled);
    }
}

#[test]
fn a_product_is_reordered_once_its_sizes_are_seen() {
    let (engine, stats) = engine();
    // In the order of the text, this would take a matrix of 100,000 x 100,000.
    let script = engine.prepare("P = A %*% B %*% C; s = sum(P) + median(P)").unwrap();
    for _ in 0..3 {
        let [a, c] = [(); 2].map(|()| Array2::<f64>::ones((100_000, 1)));
        let out = script.input("B", a.t()).input("A", &a).input("C", c).output("s").run().unwrap();
        assert_eq!(out.get::<f64>("s").unwrap(), 1e10 + 1e5);
    }
    assert_eq!(stats.get(Count::Recompilations), 1);
}

#[test]
fn a_loop_whose_shapes_keep_changing_stops_recompiling() {
    let (engine, stats) = engine();
    let source = "s = 0\nfor (i in 1:12) {\nX = matrix(1, 100000 + i, 2 + i %% 2); X[1, 1] = 0\n\
                  j = 1; while (j <= 2) { X = X * j; s = s + sum(X); j = j + 1 } }";
    let out = engine.prepare(source).unwrap().start().output("s").run().unwrap();
    assert_eq!(out.get::<i64>("s").unwrap(), (1..=12).map(|i| 3 * ((100_000 + i) * (2 + i % 2) - 1)).sum::<i64>());
    assert_eq!(stats.get(Count::Recompilations), 2);
}

#[test]
fn hot_loops_move_to_compiled_code_while_they_run_and_can_still_be_cancelled() {
    let (folder, (engine, stats), cancel) = (tempfile::tempdir().unwrap(), engine(), Cancel::new());
    let engine = engine.jit(Jit::Auto).cache_folder(folder.path().join("cache"));
    // Only compiled code can end the first loop soon.
    let source = "x = 0.0; for (i in 1:2e9) { if (i > n) x = x + 1 }\nprint(x)\nwhile (x > 0) x = abs(x) + 1";
    let (printed, lines) = std::sync::mpsc::channel();
    let run = engine.prepare(source).unwrap().input("n", 1_999_999_990).cancel_with(&cancel);
    let runner = std::thread::spawn(|| run.on_print(move |line| printed.send(line.to_owned()).unwrap()).run());
    assert_eq!(lines.recv().unwrap(), "10.0");
    assert!(stats.get(Count::KernelsCompiled) > 0);
    for _ in (0..1000).take_while(|_| stats.get(Count::KernelsCompiled) < 2) {
        std::thread::sleep(std::time::Duration::from_millis(50));
    }
    std::thread::sleep(std::time::Duration::from_millis(20));
    cancel.cancel();
    assert_eq!(runner.join().unwrap().unwrap_err().kind(), ErrorKind::Cancelled);
    assert_eq!(stats.get(Count::KernelsCompiled), 2);
}
