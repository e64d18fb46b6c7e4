//! Where a run spent its time.

use std::borrow::Cow;
use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::fmt::Write;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Mutex, PoisonError};
use std::time::{Duration, Instant};

use fusedml_kernel::plan::Template;

use crate::matrix::memory;
use crate::{Place, cluster};

/// An instruction that is worth timing.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Site {
    pub place: Place,
    pub operator: Cow<'static, str>,
    /// For a fused operator.
    pub template: Option<Template>,
}

macro_rules! counters {
    ($($variant:ident $key:literal $title:literal,)*) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub enum Count { $(#[doc = $title] $variant,)* }

        /// Each count's key in JSON and title in the table.
        const COUNTS: &[(Count, &str, &str)] = &[$((Count::$variant, $key, $title),)*];
    };
}

counters! {
    PlanningMicros "planning_microseconds" "Microseconds to plan",
    RustcMicros "rustc_microseconds" "Microseconds in rustc",
    RustcCalls "rustc_calls" "Calls of rustc",
    KernelsCompiled "kernels_compiled" "Kernels compiled",
    CacheHits "cache_hits" "Kernels from the cache",
    BundleHits "bundle_hits" "Kernels from bundles",
    KernelsEvaluated "kernels_evaluated" "Kernels left to the evaluator",
    Recompilations "recompilations" "Recompilations",
}

pub struct Stats {
    start: Instant,
    counts: [AtomicU64; COUNTS.len()],
    sites: Mutex<BTreeMap<Site, Usage>>,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Usage {
    pub calls: u64,
    pub time: Duration,
}

/// Charges a site when it is dropped.
pub struct Timer<'a> {
    stats: &'a Stats,
    site: &'a Site,
    start: Instant,
}

impl Default for Stats {
    fn default() -> Self {
        Self { start: Instant::now(), counts: Default::default(), sites: Mutex::default() }
    }
}

impl Stats {
    pub fn add(&self, count: Count, amount: u64) {
        self.counts[count as usize].fetch_add(amount, Relaxed);
    }

    pub fn get(&self, count: Count) -> u64 {
        self.counts[count as usize].load(Relaxed)
    }

    pub(crate) fn timer<'a>(&'a self, site: &'a Site) -> Timer<'a> {
        Timer { stats: self, site, start: Instant::now() }
    }

    pub(crate) fn charge(&self, site: &Site, time: Duration) {
        let mut sites = self.sites.lock().unwrap_or_else(PoisonError::into_inner);
        let usage = match sites.get_mut(site) {
            Some(usage) => usage,
            None => sites.entry(site.clone()).or_default(),
        };
        *usage = Usage { calls: usage.calls + 1, time: usage.time + time };
    }

    /// Every site that ran, the slowest first.
    pub fn heavy_hitters(&self) -> Vec<(Site, Usage)> {
        let mut sites = Vec::from_iter(self.sites.lock().unwrap_or_else(PoisonError::into_inner).clone());
        sites.sort_by_key(|(_, usage)| Reverse(usage.time));
        sites
    }

    /// How often fused operators of each template ran.
    pub fn fused(&self) -> [(Template, u64); 4] {
        let sites = self.heavy_hitters();
        let calls = |template| sites.iter().filter(move |(site, _)| site.template == Some(template));
        Template::ALL.map(|template| (template, calls(template).map(|(_, usage)| usage.calls).sum()))
    }

    /// Each with its key and its title.
    fn counts(&self) -> impl Iterator<Item = (&'static str, &'static str, u64)> {
        let own = COUNTS.iter().map(|&(count, key, title)| (key, title, self.get(count)));
        own.chain(cluster::current().into_iter().flat_map(|cluster| cluster.counts()))
    }

    /// The report for people, with this many heavy hitters.
    pub fn table(&self, hitters: usize) -> String {
        let fused = self.fused().map(|(template, calls)| format!("{} {calls}", template.name())).join(", ");
        let totals = [
            ("Seconds in all", format!("{:.3}", self.start.elapsed().as_secs_f64())),
            ("Peak matrix memory", format!("{:.1} MB", memory::peak_bytes() as f64 / 1e6)),
            ("Fused passes", fused),
        ];
        let counts = self.counts().map(|(_, title, count)| (title, count.to_string()));
        let mut text = String::new();
        for (title, value) in totals.into_iter().chain(counts) {
            let _ = writeln!(text, "{title:<30} {value}");
        }
        let _ = writeln!(text, "\nHeavy hitters\n{:>10} {:>10}  {:<20} place", "seconds", "calls", "operator");
        for (Site { place, operator, .. }, Usage { calls, time }) in self.heavy_hitters().into_iter().take(hitters) {
            let _ = writeln!(text, "{:>10.4} {calls:>10}  {operator:<20} {place}", time.as_secs_f64());
        }
        text
    }

    pub fn json(&self) -> String {
        let fused = self.fused().map(|(template, calls)| format!("\"{}\": {calls}", template.name())).join(", ");
        let mut text =
            format!("{{\n  \"seconds\": {},\n  \"fused\": {{{fused}}},\n", self.start.elapsed().as_secs_f64());
        for (key, _, count) in self.counts() {
            let _ = writeln!(text, "  \"{key}\": {count},");
        }
        let hitters = self.heavy_hitters().into_iter().map(|(site, Usage { calls, time })| {
            let (Place { file, line, column }, seconds) = (&site.place, time.as_secs_f64());
            let [file, operator] = [file, &site.operator].map(|text| json_string(text));
            let place = format!("\"file\": {file}, \"line\": {line}, \"column\": {column}");
            format!("\n    {{{place}, \"operator\": {operator}, \"calls\": {calls}, \"seconds\": {seconds}}}")
        });
        let (peak, hitters) = (memory::peak_bytes(), hitters.collect::<Vec<_>>().join(","));
        text + &format!("  \"peak_matrix_bytes\": {peak},\n  \"heavy_hitters\": [{hitters}\n  ]\n}}\n")
    }
}

impl Drop for Timer<'_> {
    fn drop(&mut self) {
        self.stats.charge(self.site, self.start.elapsed());
    }
}

/// Written here because a compiled program that reads no files links no JSON library.
fn json_string(text: &str) -> String {
    let escape =
        |c: char| if c < ' ' || c == '"' || c == '\\' { format!("\\u{:04x}", c as u32) } else { c.to_string() };
    format!("\"{}\"", text.chars().map(escape).collect::<String>())
}
