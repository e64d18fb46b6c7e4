//! SystemDS's configuration file, as defaults for our options.

use std::num::NonZeroUsize;

use fusedml::engine::{Jit, PlanCache};
use fusedml_codegen::fusion::Selector;
use fusedml_runtime::Sink;

use crate::cli::Common;

/// Fills in the options that the command line left out.
pub fn apply(common: &mut Common) -> Result<(), String> {
    let Some(path) = common.config.clone() else { return Ok(()) };
    let unreadable = |cause: &dyn std::error::Error| format!("cannot read {}: {cause}", path.display());
    let text = std::fs::read_to_string(&path).map_err(|cause| unreadable(&cause))?;
    let document = roxmltree::Document::parse(&text).map_err(|cause| unreadable(&cause))?;
    let (mut fusion, mut plan_cache, mut ignored) = (None, None, Vec::new());
    for entry in document.root_element().children().filter(|node| node.is_element()) {
        let (key, value) = (entry.tag_name().name(), entry.text().unwrap_or_default().trim().to_ascii_lowercase());
        match (key, &*value) {
            ("sysds.codegen.enabled", "false") => fusion = Some(Selector::Off),
            ("sysds.codegen.optimizer", "fuse_all") => fusion = fusion.or(Some(Selector::All)),
            ("sysds.codegen.optimizer", "fuse_no_redundancy") => fusion = fusion.or(Some(Selector::NoRedundancy)),
            ("sysds.codegen.optimizer", "fuse_cost_based") => fusion = fusion.or(Some(Selector::CostV1)),
            ("sysds.cp.parallel.ops", "false") => common.threads = common.threads.or(Some(NonZeroUsize::MIN)),
            ("sysds.codegen.compiler", "javac") => common.jit = common.jit.or(Some(Jit::Sync)),
            ("sysds.codegen.plancache", "false") => plan_cache = Some(PlanCache::Off),
            ("sysds.codegen.literals", "2") => plan_cache = plan_cache.or(Some(PlanCache::Constant)),
            ("sysds.codegen.enabled" | "sysds.codegen.plancache" | "sysds.cp.parallel.ops", "true")
            | ("sysds.codegen.compiler", "auto" | "janino")
            | ("sysds.codegen.literals", "1")
            | ("sysds.codegen.optimizer", "fuse_cost_based_v2") => {}
            _ => ignored.push(key),
        }
    }
    common.fusion = common.fusion.or(fusion);
    common.plan_cache = common.plan_cache.or(plan_cache);
    if !ignored.is_empty() {
        Sink::Stdout.warn(&format!("{}: these settings are ignored: {}", path.display(), ignored.join(", ")));
    }
    Ok(())
}
