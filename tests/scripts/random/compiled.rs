//! The same random programs on compiled kernels, which must give the evaluator's bits.
//!
//! `FUSEDML_COMPILED_BATCHES` sets how many batches; the kernels of each are compiled together, as a bundle.

use std::sync::Arc;

use fusedml::engine::{Jit, Program, TierOptions};
use fusedml_codegen::Script;
use fusedml_runtime::Value;
use fusedml_runtime::stats::{Count, Stats};

use super::{Case, MAX_STATEMENTS, compare, matrix};
use crate::{program, run, run_on, tiers};

const BATCH: u64 = 40;

#[test]
fn compiled_kernels_give_the_same_bits() {
    let batches = std::env::var("FUSEDML_COMPILED_BATCHES").map_or(1, |text| text.parse().unwrap());
    let (folder, stats) = (tempfile::tempdir().unwrap(), Arc::<Stats>::default());
    let options = TierOptions { cache_folder: Some(folder.path().join("cache")), ..TierOptions::default() };
    let compiler = tiers(options, Arc::default());
    for batch in 0..batches {
        let seeds = batch * BATCH..(batch + 1) * BATCH;
        let cases: Vec<_> = seeds.map(|seed| Case::new(seed, 1 + seed as usize % MAX_STATEMENTS)).collect();
        let script = |case: &Case| Script::new("random.dml", &case.script);
        let programs = cases.iter().map(|case| program(compiler.clone(), script(case), &case.options).unwrap());
        let bundle = folder.path().join("bundle");
        std::fs::write(&bundle, Program::bundle(&programs.collect::<Vec<_>>(), &compiler).unwrap()).unwrap();
        let compiled =
            tiers(TierOptions { jit: Jit::Off, bundles: vec![bundle], ..TierOptions::default() }, stats.clone());
        for case in &cases {
            let inputs = || case.inputs.iter().map(|(input, is_sparse)| matrix(&input.value, *is_sparse)).collect();
            let fast = run_on(compiled.clone(), script(case), &case.options, case.settings.clone(), inputs());
            let slow = run(script(case), &case.options, case.settings.clone(), inputs());
            for ((wanted, fast), slow) in case.outputs.iter().zip(fast.results.unwrap()).zip(slow.results.unwrap()) {
                let same = if bits(&fast) == bits(&slow) { Ok(()) } else { Err(format!("{} differs", wanted.name)) };
                if let Err(fault) = compare(wanted, &fast).and(same) {
                    panic!("{fault}\n{}", case.describe(&case.options));
                }
            }
        }
    }
    let [compiled, left] = [Count::BundleHits, Count::KernelsEvaluated].map(|count| stats.get(count));
    println!("{compiled} kernels ran compiled; {left} loops were not foreseen");
    assert!(compiled > left, "too few loops were foreseen");
}

/// One NaN stands for all, as no DML operator can tell them apart.
fn bits(value: &Value) -> Vec<u64> {
    let cells = value.matrix().map_or_else(|_| vec![value.to_double().unwrap()], |x| x.cells().unwrap().into());
    cells.into_iter().map(|x| if x.is_nan() { f64::NAN } else { x }.to_bits()).collect()
}
