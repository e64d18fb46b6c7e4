//! Times `dml!` against ndarray's operators and against hand-fused loops: `cargo run --release [FILTER]`.

mod cases;

use std::hint::black_box;
use std::time::{Duration, Instant};

use ndarray::{Array, Dimension};

/// 100, 10,000 and 10 million cells.
const SHAPES: [(usize, usize); 3] = [(10, 10), (100, 100), (100_000, 100)];
const ROUNDS: usize = 7;
const BATCH: Duration = Duration::from_millis(5);

/// What a case computes, as numbers to compare.
trait Answer {
    fn numbers(&self) -> Vec<f64>;
}

impl Answer for f64 {
    fn numbers(&self) -> Vec<f64> {
        vec![*self]
    }
}

impl<D: Dimension> Answer for Array<f64, D> {
    fn numbers(&self) -> Vec<f64> {
        self.iter().copied().collect()
    }
}

struct Bench {
    filter: String,
    cells: usize,
    /// For each case, the seconds of `dml!`, of the operators and of the loop.
    times: Vec<(usize, [f64; 3])>,
}

impl Bench {
    fn case<A: Answer>(
        &mut self,
        name: &str,
        dml: impl Fn() -> fusedml::Result<A>,
        operators: impl Fn() -> A,
        zip: impl Fn() -> A,
    ) {
        if !name.contains(&self.filter) {
            return;
        }
        let dml = || dml().unwrap_or_else(|error| panic!("{error}"));
        let wanted = operators().numbers();
        for found in [dml().numbers(), zip().numbers()] {
            let close = |(a, b): (&f64, &f64)| (a - b).abs() <= 1e-8 * (1.0 + b.abs());
            assert!(found.len() == wanted.len() && found.iter().zip(&wanted).all(close), "{name} disagrees");
        }
        // The three take turns, so that a busy moment costs each the same.
        let mut best = [f64::INFINITY; 3];
        for _ in 0..ROUNDS {
            let round = [seconds(dml), seconds(&operators), seconds(&zip)];
            best = [0, 1, 2].map(|at| best[at].min(round[at]));
        }
        let [ours, operators, zip] = best.map(|seconds| seconds * 1e6);
        let (cells, to_operators, to_zip) = (self.cells, operators / ours, zip / ours);
        println!("{name:<14}{cells:>10}{ours:>13.3}{operators:>13.3}{zip:>13.3}{to_operators:>12.2}{to_zip:>9.2}");
        self.times.push((cells, best));
    }
}

/// The mean time of a call over one batch.
fn seconds<A>(call: impl Fn() -> A) -> f64 {
    let (start, mut calls) = (Instant::now(), 0_u32);
    while start.elapsed() < BATCH {
        let more = calls.div_ceil(2).max(1);
        (0..more).for_each(|_| drop(black_box(black_box(&call)())));
        calls += more;
    }
    start.elapsed().as_secs_f64() / f64::from(calls)
}

fn main() {
    let mut bench = Bench { filter: std::env::args().nth(1).unwrap_or_default(), cells: 0, times: Vec::new() };
    println!("expression         cells      dml! µs operators µs       Zip µs  vs operators  vs Zip");
    for (rows, cols) in SHAPES {
        bench.cells = rows * cols;
        cases::run(&mut bench, rows, cols);
    }
    let speedups = |peer: usize, from_cells: usize| {
        bench.times.iter().filter(move |(cells, _)| *cells >= from_cells).map(move |(_, times)| times[peer] / times[0])
    };
    let mean = (speedups(1, 0).map(f64::ln).sum::<f64>() / bench.times.len() as f64).exp();
    let [worst, worst_to_zip] = [speedups(1, 0), speedups(2, 10_000)].map(|all| all.fold(f64::INFINITY, f64::min));
    println!("\nagainst the operators: geometric mean {mean:.2}, worst {worst:.2}");
    println!("against Zip, from 10,000 cells: worst {worst_to_zip:.2}");
}
