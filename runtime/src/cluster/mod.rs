//! One script on several MPI ranks.
//!
//! Every rank runs the whole script, and holds the same scalars, lists, frames and small matrices. Of a large matrix
//! it holds a `Split`. Whatever leads to an exchange must therefore rest on values that all ranks agree on: shapes
//! and layouts, and never the format of one rank's part. Only the script's thread exchanges, and not inside `parfor`.
#![forbid(unsafe_code)]
#![cfg_attr(not(feature = "io"), allow(dead_code, reason = "some exchanges serve only files"))]

pub(crate) mod exchange;
#[cfg_attr(not(feature = "mpi"), path = "no_link.rs")]
mod link;
mod operator;
pub(crate) mod wire;

use std::hash::{BuildHasher, RandomState};
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::sync::{Mutex, OnceLock, PoisonError};

use fusedml_kernel::Level;
use fusedml_kernel::distribute::{Layout, Team};

pub(crate) use self::operator::Stages;
use crate::{Context, Element, Matrix, Result, bail};

static CLUSTER: OnceLock<Cluster> = OnceLock::new();

pub(crate) struct Cluster {
    pub team: Team,
    /// The ranks on this machine.
    pub neighbours: usize,
    /// Set while each rank runs its own iterations of a `parfor`.
    is_apart: AtomicBool,
    /// What it has printed meanwhile, for the first rank to show, and which lines are warnings.
    held: Mutex<Vec<(String, bool)>>,
    exchanges: AtomicU64,
    bytes_sent: AtomicU64,
}

/// One rank's share of a matrix.
#[derive(Debug)]
pub(crate) struct Split<T: Element = f64> {
    pub layout: Layout,
    pub shape: (usize, usize),
    pub part: Matrix<T>,
    /// Kept once it has been gathered, so that a loop gathers it once.
    whole: OnceLock<Matrix<T>>,
    sparse_len: OnceLock<Option<usize>>,
}

impl Split {
    /// The matrix of this shape of which this rank holds `part`.
    pub fn matrix(layout: Layout, shape: (usize, usize), part: Matrix) -> Matrix {
        match layout {
            Layout::Whole => part,
            _ => Self { layout, shape, part, whole: OnceLock::new(), sparse_len: OnceLock::new() }.into(),
        }
    }
}

/// The job, if this process is one of its ranks.
#[inline]
pub(crate) fn current() -> Option<&'static Cluster> {
    if cfg!(feature = "mpi") { CLUSTER.get() } else { None }
}

/// The job, while all its ranks take the same steps.
#[inline]
pub(crate) fn together() -> Option<&'static Cluster> {
    current().filter(|cluster| !cluster.is_apart.load(Relaxed))
}

/// The job, for one who holds a [`Split`].
fn joined() -> &'static Cluster {
    together().expect("a matrix is split only while the ranks are together")
}

/// Whether this process speaks for the run: it is the first rank, or there is no job.
pub fn is_first() -> bool {
    current().is_none_or(|cluster| cluster.team.rank == 0)
}

/// The layout of a new matrix, and the rows of it that this process is to make.
pub(crate) fn own_rows(shape: (usize, usize)) -> (Layout, std::ops::Range<usize>) {
    match together() {
        Some(Cluster { team, .. }) if team.layout(shape) == Layout::Rows => (Layout::Rows, team.own(shape.0)),
        _ => (Layout::Whole, 0..shape.0),
    }
}

/// Fails on every rank if `outcome` is an error on one, with the first such rank's message.
pub(crate) fn agree<R>(outcome: Result<R>) -> Result<R> {
    let Some(cluster) = together() else { return outcome };
    let faults = cluster.messages(outcome.as_ref().err().map_or("", |error| error.message()).as_bytes())?;
    let fault = faults.iter().find(|fault| !fault.is_empty());
    fault.map_or(outcome, |fault| Err(String::from_utf8_lossy(fault).into_owned().into()))
}

/// Takes a line of output, unless this process is to show it now.
#[inline]
pub(crate) fn withholds(line: &str, is_warning: bool) -> bool {
    let Some(cluster) = current().filter(|cluster| cluster.team.rank > 0) else { return false };
    if cluster.is_apart.load(Relaxed) {
        cluster.held.lock().unwrap_or_else(PoisonError::into_inner).push((line.into(), is_warning));
    }
    true
}

/// The non-zeros of a sparse matrix, the same on every rank.
pub fn sparse_len(x: &Matrix) -> Option<usize> {
    let Some(Split { part, sparse_len, .. }) = x.split() else { return x.is_sparse().then(|| x.stored_len()) };
    *sparse_len.get_or_init(|| {
        let all = joined().each([part.is_sparse().into(), part.stored_len()]);
        all.iter().any(|part| part[0] == 1).then(|| all.iter().map(|part| part[1]).sum())
    })
}

impl Cluster {
    /// Joins the job that the launcher started. Call [`Self::leave`] from the same thread.
    pub fn join(threshold: u64) -> Result<&'static Self> {
        let (rank, ranks, neighbours) = link::start()?;
        let (is_apart, held, exchanges, bytes_sent) = Default::default();
        let team = Team { rank, ranks, threshold };
        let cluster = CLUSTER.get_or_init(|| Self { team, neighbours, is_apart, held, exchanges, bytes_sent });
        // Levels sum in different orders, and ranks whose last bits differ would take different branches.
        let level = [Level::active() as usize];
        if cluster.each(level).iter().any(|&other| other != level) {
            bail!("the ranks have different SIMD levels; set FUSEDML_SIMD to the lowest, such as avx2, on all");
        }
        Ok(cluster)
    }

    /// Ends this rank's part, and returns whether every rank succeeded. Of those with a `fault`, one reports it; and
    /// ends the job, if the others are still running.
    pub fn leave(&self, fault: Option<&dyn Fn()>) -> bool {
        link::stop(fault)
    }

    /// How many ranks, this one included, have the same cores. A launcher may have given each its own.
    #[cfg(feature = "threads")]
    pub fn ranks_on_these_cores(&self) -> usize {
        let read = |file| std::fs::read_to_string(file).unwrap_or_default();
        let (machine, status) = (read("/proc/sys/kernel/random/boot_id"), read("/proc/self/status"));
        let cores = status.lines().find(|line| line.starts_with("Cpus_allowed:"));
        let own =
            [std::hash::BuildHasherDefault::<std::hash::DefaultHasher>::new().hash_one((machine, cores)) as usize];
        self.each(own).iter().filter(|&&other| other == own).count().min(self.neighbours)
    }

    /// A fresh seed, the same on every rank.
    pub fn seed(&self) -> i64 {
        self.each([RandomState::new().hash_one(0) as usize])[0][0] as i64
    }

    /// This rank's counts for the statistics, each with its key and title.
    pub fn counts(&self) -> [(&'static str, &'static str, u64); 3] {
        [
            ("ranks", "Ranks", self.team.ranks as u64),
            ("exchanges", "Exchanges", self.exchanges.load(Relaxed)),
            ("bytes_sent", "Bytes sent by this rank", self.bytes_sent.load(Relaxed)),
        ]
    }

    /// Runs `work`, which differs from rank to rank and makes no exchange, then shows what the ranks printed in it.
    pub fn apart<R>(&self, cx: &Context, work: impl FnOnce() -> Result<R>) -> Result<R> {
        self.is_apart.store(true, Relaxed);
        let outcome = work();
        self.is_apart.store(false, Relaxed);
        let (outcome, mut message) = (outcome?, wire::Writer::default());
        for (line, is_warning) in self.held.lock().unwrap_or_else(PoisonError::into_inner).drain(..) {
            message.number(is_warning.into());
            message.text(&line);
        }
        for message in self.messages(&message.0)? {
            let mut lines = wire::Reader(&message);
            while !lines.0.is_empty() {
                if lines.number() == 1 { cx.warn(lines.text()) } else { cx.print(lines.text())? }
            }
        }
        Ok(outcome)
    }

    /// A number for each item, of which each rank works out a share.
    pub fn map<T>(&self, items: &[T], work: impl FnOnce(&[T]) -> Vec<usize>) -> Result<Vec<usize>> {
        let mut all = vec![0; items.len()];
        self.gather(&work(&items[self.team.own(items.len())]), &mut all, &self.team.shares(items.len()))?;
        Ok(all)
    }

    /// Every rank's numbers.
    pub fn each<const N: usize>(&self, own: [usize; N]) -> Vec<[usize; N]> {
        let mut all = vec![[0; N]; self.team.ranks];
        self.gather(&own, all.as_flattened_mut(), &vec![N; self.team.ranks]).expect("a few numbers fit in a message");
        all
    }

    /// Every rank's bytes.
    pub fn messages(&self, own: &[u8]) -> Result<Vec<Vec<u8>>> {
        let lens = self.each([own.len()]).into_flattened();
        crate::matrix::memory::check(lens.iter().sum(), 2)?;
        let mut all = vec![0; lens.iter().sum()];
        self.gather(own, &mut all, &lens)?;
        Ok(crate::builtins::build::split(&mut all, lens.into_iter()).map(|message| message.to_vec()).collect())
    }

    /// Fills `all` with every rank's items, which have these lengths.
    pub fn gather<T: link::Item>(&self, own: &[T], all: &mut [T], lens: &[usize]) -> Result<()> {
        if all.is_empty() {
            return Ok(());
        }
        self.count(size_of_val(own) * (self.team.ranks - 1));
        link::all_gather(own, all, lens)
    }

    /// Sends each rank its share of `cells`, and fills `all` with this rank's share from each.
    fn scatter(&self, cells: &[f64], all: &mut [f64], lens: &[usize]) -> Result<()> {
        self.count(8 * (cells.len() - lens[self.team.rank]));
        link::all_to_all(cells, lens, all, &vec![lens[self.team.rank]; lens.len()])
    }

    fn count(&self, bytes: usize) {
        self.exchanges.fetch_add(1, Relaxed);
        self.bytes_sent.fetch_add(bytes as u64, Relaxed);
    }
}
