//! The calls of MPI.

use std::cell::Cell;
use std::mem::ManuallyDrop;
use std::time::{Duration, Instant};

use mpi::datatype::{Partition, PartitionMut};
use mpi::environment::Universe;
use mpi::request::{Request, Scope};
use mpi::topology::SimpleCommunicator;
pub use mpi::traits::Equivalence as Item;
use mpi::traits::{Communicator, CommunicatorCollectives};
use mpi::{Count, Threading};

use crate::{Result, bail};

/// How long a rank that failed waits to see whether the others fail too. Later ranks wait up to twice as long.
const PATIENCE: Duration = Duration::from_secs(2);
/// A wait longer than this sleeps between polls.
const BUSY_WAIT: Duration = Duration::from_millis(2);
const NAP: Duration = Duration::from_micros(50);

thread_local! {
    /// With a channel for the end of the job. It is never dropped by a panic, as that would wait for the other ranks.
    static JOB: Cell<Option<ManuallyDrop<(SimpleCommunicator, Universe)>>> = const { Cell::new(None) };
}

/// Gives this rank, the number of ranks, and how many are on this machine.
pub fn start() -> Result<(usize, usize, usize)> {
    let Some((universe, level)) = mpi::initialize_with_threading(Threading::Serialized) else {
        bail!("MPI has been started already")
    };
    if level < Threading::Serialized {
        bail!("this MPI library does not support threads");
    }
    let world = universe.world();
    let neighbours = world.split_shared(0).size();
    JOB.set(Some(ManuallyDrop::new((world.duplicate(), universe))));
    Ok((world.rank() as usize, world.size() as usize, neighbours as usize))
}

pub fn stop(fault: Option<&dyn Fn()>) -> bool {
    let job = ManuallyDrop::into_inner(JOB.take().expect("this thread started MPI"));
    let (end, rank) = (&job.0, job.0.rank() as usize);
    let patience = PATIENCE.mul_f64(1.0 + rank as f64 / f64::from(end.size()));
    if let Some((_pending, report)) = wait(end.immediate_barrier(), fault.map(|_| patience)).zip(fault) {
        report();
        // The launcher drops output that it has not forwarded yet.
        std::thread::sleep(PATIENCE / 10);
        SimpleCommunicator::world().abort(1);
    }
    let mut failed = vec![false; end.size() as usize];
    end.all_gather_into(&fault.is_some(), &mut failed[..]);
    let first = failed.iter().position(|&failed| failed);
    fault.filter(|_| first == Some(rank)).inspect(|report| report());
    first.is_none()
}

pub fn all_gather<T: Item>(own: &[T], all: &mut [T], lens: &[usize]) -> Result<()> {
    let (world, (counts, starts)) = (SimpleCommunicator::world(), partition(lens)?);
    let mut all = PartitionMut::new(all, counts, starts);
    // An empty slice of bytes may have the address that Open MPI takes for `MPI_IN_PLACE`.
    let own = if own.is_empty() { &Vec::with_capacity(1)[..] } else { own };
    mpi::request::scope(|scope| drop(wait(world.immediate_all_gather_varcount_into(scope, own, &mut all), None)));
    Ok(())
}

pub fn all_to_all(sent: &[f64], sent_lens: &[usize], all: &mut [f64], lens: &[usize]) -> Result<()> {
    let (world, (sent_counts, sent_starts)) = (SimpleCommunicator::world(), partition(sent_lens)?);
    let (sent, (counts, starts)) = (Partition::new(sent, sent_counts, sent_starts), partition(lens)?);
    let mut all = PartitionMut::new(all, counts, starts);
    mpi::request::scope(|scope| drop(wait(world.immediate_all_to_all_varcount_into(scope, &sent, &mut all), None)));
    Ok(())
}

fn partition(lens: &[usize]) -> Result<(Vec<Count>, Vec<Count>)> {
    let total: usize = lens.iter().sum();
    if total > Count::MAX as usize {
        bail!("MPI cannot exchange {total} items at once: its limit is {}", Count::MAX);
    }
    let counts: Vec<_> = lens.iter().map(|&len| len as Count).collect();
    let starts = counts.iter().scan(0, |next, count| Some(std::mem::replace(next, *next + count))).collect();
    Ok((counts, starts))
}

/// Gives the request back if time runs out. MPI's own wait spins, and would keep a core from the rank that it awaits.
fn wait<'a, D: ?Sized, S: Scope<'a>>(
    mut request: Request<'a, D, S>,
    limit: Option<Duration>,
) -> Option<Request<'a, D, S>> {
    let start = Instant::now();
    loop {
        request = request.test().err()?;
        match start.elapsed() {
            waited if limit.is_some_and(|limit| waited > limit) => return Some(request),
            waited if waited > BUSY_WAIT => std::thread::sleep(NAP),
            _ => std::thread::yield_now(),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_exchange_has_a_size() {
        let half = 1 << 30;
        assert_eq!(partition(&[half, half - 1]).unwrap().1, [0, half as Count]);
        assert!(partition(&[half, half]).unwrap_err().message().ends_with("its limit is 2147483647"));
    }
}
