//! The tiers: a loop starts on the evaluator or the VM, and moves to compiled code when there is some.
//!
//! Work is counted in vectorised additions, of which a core does about forty a nanosecond.

mod bundle;
mod kernel;
mod native;
mod rustc;
mod store;
mod supply;
mod system;

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError};
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use blake3::Hash;
use fusedml_runtime::fused::{LoopCompiler, LoopKernel};
use fusedml_runtime::stats::{Count, Stats};
use fusedml_runtime::{Result, Sink};

pub(super) use self::kernel::Kernel;
pub(super) use self::native::Address;
pub use self::store::{Listed, Store};
use self::supply::Supply;

/// A loop has repaid a look into the cache after this much work.
const WORTH_LOOKING: u64 = 1 << 20;
/// A loop that has done this much starts a compilation...
const HOT: u64 = 1 << 29;
/// ...which those that have done this much join, since the first kernel of a batch costs the most.
pub(super) const WARM: u64 = HOT >> 6;
/// What the evaluator spends on a call, however few its cells.
const CALL_WORK: u64 = 500;
/// A plan with this much work will outlast rustc, which takes a core for 0.07 s, and 0.01 s more for each kernel.
const LASTING: u64 = 10 << 30;
/// Lets the loops beside a hot one warm up.
const GATHERING: Duration = Duration::from_millis(10);
/// Spares a script that keeps every core busy and is about to end: rustc would slow it, and bring nothing.
const PATIENCE: Duration = Duration::from_millis(120);
/// A call with less work than this leaves the other cores idle.
const SERIAL_WORK: u64 = 1 << 19;
/// The hottest kernels do not wait for more than this many.
const BATCH: usize = 16;
const PLANS_IN_MEMORY: usize = 1024;

/// When kernels are compiled.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Jit {
    /// In the background, once their time repays it.
    #[default]
    Auto,
    /// Before they first run.
    Sync,
    /// Never. Bundles are still used.
    Off,
}

/// What goes into a kernel, and whether it is kept.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum PlanCache {
    /// The literals that the script spells are compiled in; constants that the compiler worked out are arguments.
    #[default]
    Adaptive,
    /// Every constant is compiled in.
    Constant,
    /// As `Adaptive`, but nothing is kept on disk.
    Off,
}

#[derive(Clone, Debug, Default)]
pub struct TierOptions {
    pub jit: Jit,
    pub plan_cache: PlanCache,
    /// In place of [`Store::default_folder`].
    pub cache_folder: Option<PathBuf>,
    pub bundles: Vec<PathBuf>,
}

/// The compiled kernels of any number of programs. Dropping it ends the compilation that is under way.
pub struct Tiers {
    options: TierOptions,
    shared: Arc<Shared>,
    worker: Mutex<Option<JoinHandle<()>>>,
}

struct Shared {
    supply: Supply,
    plans: Mutex<Plans>,
    /// Whether rustc is known to be worth its core, or to find one idle.
    is_urgent: AtomicBool,
}

#[derive(Default)]
struct Plans {
    /// Each with the time of its last look-up.
    slots: HashMap<Hash, (Arc<Slot>, u64)>,
    clock: u64,
    /// Whether the worker will look at the slots again.
    is_compiling: bool,
}

/// One kernel, wherever it is used.
struct Slot {
    kernel: Kernel,
    address: OnceLock<Address>,
    work: AtomicU64,
    /// Whether it has been sent to rustc.
    is_taken: AtomicBool,
}

/// What the known sizes and counts of a plan foretell.
#[derive(Default)]
pub(super) struct Forecast {
    /// The loops that will be busy, each with its work.
    pub kernels: Vec<(Kernel, u64)>,
    /// That of the whole plan, reading included.
    pub work: u64,
}

/// One place where a kernel is used.
#[derive(Default)]
pub(super) struct Watch {
    /// Counts until the slot is sought. Threads may lose each other's additions, which costs less than exactness.
    work: AtomicU64,
    slot: OnceLock<Arc<Slot>>,
}

impl Watch {
    #[inline]
    pub fn has_started(&self) -> bool {
        self.work.load(Relaxed) > 0
    }

    #[inline]
    pub fn address(&self) -> Option<Address> {
        self.slot.get()?.address.get().copied()
    }
}

impl Tiers {
    /// Fails if a bundle is missing or damaged.
    pub fn new(options: TierOptions, stats: Arc<Stats>, sink: Sink) -> Result<Self> {
        let folder = options.cache_folder.clone().or_else(Store::default_folder);
        let folder = folder.filter(|_| options.plan_cache != PlanCache::Off);
        let supply = Supply::new(folder, &options.bundles, stats, sink)?;
        Ok(Self {
            options,
            shared: Arc::new(Shared { supply, plans: Mutex::default(), is_urgent: false.into() }),
            worker: Mutex::default(),
        })
    }

    pub(super) fn options(&self) -> &TierOptions {
        &self.options
    }

    /// Whether any loop can get compiled code.
    pub(super) fn is_active(&self) -> bool {
        self.options.jit != Jit::Off || self.shared.supply.has_bundles()
    }

    /// Whether a loop's code is sought before it has done any work.
    pub(super) fn is_eager(&self) -> bool {
        self.options.jit == Jit::Sync || self.shared.supply.has_bundles()
    }

    /// Notes work that a loop does without compiled code, and gives that code if there is some by now.
    pub(super) fn poll(
        &self,
        watch: &Watch,
        work: u64,
        is_serial: bool,
        kernel: impl FnOnce() -> Kernel,
    ) -> Option<Address> {
        let before = watch.work.load(Relaxed);
        if is_serial && watch.slot.get().is_some_and(|slot| slot.work.load(Relaxed) >= WARM) {
            self.shared.is_urgent.store(true, Relaxed);
        }
        let address = if watch.slot.get().is_none() {
            let work = before.saturating_add(work.max(1));
            watch.work.store(work, Relaxed);
            let worthwhile = self.is_eager() || (self.is_active() && work >= WORTH_LOOKING);
            worthwhile.then(|| self.heat(watch.slot.get_or_init(|| self.slot(kernel())), work)).flatten()
        } else {
            watch.slot.get().and_then(|slot| self.heat(slot, work))
        };
        if before == 0 && address.is_none() {
            self.shared.supply.stats.add(Count::KernelsEvaluated, 1);
        }
        address
    }

    fn heat(&self, slot: &Arc<Slot>, work: u64) -> Option<Address> {
        let before = slot.work.load(Relaxed);
        if slot.address.get().is_none() && before < HOT {
            let total = before.saturating_add(work);
            slot.work.store(total, Relaxed);
            match self.options.jit {
                Jit::Sync => self.shared.compile(std::slice::from_ref(slot)),
                Jit::Auto if total >= HOT => self.wake_worker(slot),
                Jit::Auto | Jit::Off => {}
            }
        }
        slot.address.get().copied()
    }

    /// Under [`Jit::Sync`], compiles in one batch those of the kernels that are not found.
    pub(super) fn foresee(&self, kernels: impl FnOnce() -> Vec<Kernel>) {
        if self.options.jit == Jit::Sync {
            self.shared.compile(&kernels().into_iter().map(|kernel| self.slot(kernel)).collect::<Vec<_>>());
        }
    }

    /// Under [`Jit::Auto`], counts the work that a plan's sizes foretell, so that rustc need not wait for it to be done.
    pub(super) fn expect(&self, forecast: impl FnOnce() -> Forecast) {
        if self.options.jit == Jit::Auto {
            let Forecast { kernels, work } = forecast();
            self.shared.is_urgent.fetch_or(work >= LASTING, Relaxed);
            kernels.into_iter().for_each(|(kernel, work)| _ = self.heat(&self.slot(kernel), work));
        }
    }

    /// The bytes of a bundle that holds these kernels.
    pub(super) fn bundle(&self, mut kernels: Vec<Kernel>) -> Result<Vec<u8>> {
        kernels.sort_by_key(|kernel| *kernel.id.as_bytes());
        kernels.dedup_by_key(|kernel| kernel.id);
        Ok(self.shared.supply.bundle(&kernels).map_err(|cause| format!("cannot make the bundle: {cause}"))?)
    }

    /// Looks in memory, then in the bundles, then on disk.
    fn slot(&self, kernel: Kernel) -> Arc<Slot> {
        let mut plans = lock(&self.shared.plans);
        let slot = plans.slots.get(&kernel.id).map(|(slot, _)| slot.clone()).unwrap_or_else(|| {
            let supply = &self.shared.supply;
            let cached = || (self.options.jit != Jit::Off).then(|| supply.cached(&kernel)).flatten();
            let address = supply.bundled(&kernel).or_else(cached).map_or_else(OnceLock::new, OnceLock::from);
            Arc::new(Slot { kernel, address, work: 0.into(), is_taken: false.into() })
        });
        plans.remember(&slot);
        slot
    }

    fn wake_worker(&self, hot: &Arc<Slot>) {
        let mut plans = lock(&self.shared.plans);
        plans.remember(hot);
        if !std::mem::replace(&mut plans.is_compiling, true) {
            let shared = self.shared.clone();
            // With no thread to be had, the evaluator carries on.
            *lock(&self.worker) = std::thread::Builder::new().spawn(move || shared.work()).ok();
        }
    }
}

impl Plans {
    fn remember(&mut self, slot: &Arc<Slot>) {
        self.clock += 1;
        self.slots.insert(slot.kernel.id, (slot.clone(), self.clock));
        if self.slots.len() > PLANS_IN_MEMORY {
            let oldest = self.slots.values().map(|&(_, used)| used).min();
            self.slots.retain(|_, (_, used)| Some(*used) != oldest);
        }
    }
}

impl Shared {
    /// Compiles batches for as long as some loop is hot.
    fn work(&self) {
        let start = Instant::now();
        loop {
            std::thread::park_timeout(GATHERING);
            if start.elapsed() < PATIENCE && !self.is_urgent.load(Relaxed) && !self.supply.stop.load(Relaxed) {
                continue;
            }
            let mut plans = lock(&self.plans);
            let waiting = plans.slots.values().map(|(slot, _)| slot).filter(|slot| slot.is_waiting());
            let mut batch: Vec<_> = waiting.filter(|slot| slot.work.load(Relaxed) >= WARM).cloned().collect();
            plans.is_compiling = batch.iter().any(|slot| slot.work.load(Relaxed) >= HOT);
            if !plans.is_compiling {
                return;
            }
            drop(plans);
            batch.sort_by_cached_key(|slot| std::cmp::Reverse(slot.work.load(Relaxed)));
            batch.truncate(BATCH);
            batch.sort_by_key(|slot| *slot.kernel.id.as_bytes());
            self.compile(&batch);
        }
    }

    fn compile(&self, slots: &[Arc<Slot>]) {
        let taken: Vec<_> =
            slots.iter().filter(|slot| slot.is_waiting() && !slot.is_taken.swap(true, Relaxed)).collect();
        if !taken.is_empty() {
            let addresses = self.supply.compile(&taken.iter().map(|slot| &slot.kernel).collect::<Vec<_>>());
            for (slot, address) in taken.into_iter().zip(addresses) {
                address.map(|address| slot.address.set(address));
            }
        }
    }
}

impl Slot {
    fn is_waiting(&self) -> bool {
        self.address.get().is_none() && !self.is_taken.load(Relaxed)
    }
}

impl LoopCompiler for Tiers {
    fn evaluating(&self, loops: &[(&Arc<LoopKernel>, usize)]) {
        for &(site, cells) in loops {
            let note = site.note.get_or_init(|| Arc::new((Watch::default(), site.code().cost() as u64)));
            let Some((watch, cost)) = note.downcast_ref::<(Watch, u64)>() else { continue };
            let work = (cells as u64).saturating_mul(*cost).saturating_add(CALL_WORK);
            if let Some(address) = self.poll(watch, work, work < SERIAL_WORK, || Kernel::cell_loop(site.code())) {
                address.install(site);
            }
        }
    }
}

impl Drop for Tiers {
    fn drop(&mut self) {
        self.shared.supply.stop.store(true, Relaxed);
        if let Some(worker) = lock(&self.worker).take() {
            worker.thread().unpark();
            let _ = worker.join();
        }
    }
}

pub(super) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn memory_forgets_the_least_recently_used_plan() {
        let options = TierOptions { jit: Jit::Off, ..TierOptions::default() };
        let tiers = Tiers::new(options, Arc::default(), Sink::Stdout).unwrap();
        let slot = |number: usize| tiers.slot(Kernel::scalar_loop(number.to_string(), 0));
        let first: Vec<_> = (0..PLANS_IN_MEMORY).map(slot).collect();
        slot(0);
        slot(PLANS_IN_MEMORY);
        assert!(Arc::ptr_eq(&first[0], &slot(0)) && Arc::ptr_eq(&first[2], &slot(2)));
        assert!(!Arc::ptr_eq(&first[1], &slot(1)));
    }
}
