//! Which part of the next tile each stage fetches. A pass of several stages reads memory in its first only; without
//! this, memory would idle through the others.

use fusedml_kernel::bind::{Domain, Home, Kind, Stage, TileId};

use super::staged::width;
use super::sweep::Sweep;
use crate::Element;

/// Operands smaller than this are likely in the cache already.
const CACHED_BYTES: usize = 1 << 20;

/// A part of one stream's tile, as fractions.
#[derive(Default)]
pub struct Share {
    pub tile: TileId,
    pub from: f32,
    pub to: f32,
}

/// Deals the wide dense streams out to the stages, each in proportion to its time. The shares that follow those of the
/// stages are the narrow streams, to be fetched at once. Empty if nothing is worth fetching.
#[inline]
pub fn plan<T: Element>(sweep: &Sweep<T>) -> Vec<Share> {
    let staged = sweep.staged;
    if (staged.costs.len() < 2 && staged.kernels.len() == 1)
        || staged.program.rows.saturating_mul(staged.row_cells) < CACHED_BYTES / size_of::<T>()
    {
        return Vec::new();
    }
    let tiles = &staged.program.tiles;
    let leaves = (0..tiles.len()).filter(|&id| matches!(tiles[id].home, Home::Leaf(_)));
    let widest = leaves.clone().map(|id| width(tiles[id].domain)).max().unwrap_or(0);
    let is_wide = |domain: Domain| width(domain) * 4 > widest;
    let narrow = leaves.clone().filter(|&id| width(tiles[id].domain) > 0 && !is_wide(tiles[id].domain));
    let mut streams = leaves.filter(|&id| is_wide(tiles[id].domain)).peekable();
    let total: usize = streams.clone().map(|id| width(tiles[id].domain)).sum();
    let time = |(stage, &(domain, cost)): (&Stage, &(Domain, usize))| match stage.kind {
        Kind::Loop(_)
        | Kind::Product(_)
        | Kind::Cross { .. }
        | Kind::FoldRows(_)
        | Kind::IndexRows(_)
        | Kind::FoldColumns(_)
            if is_wide(domain) =>
        {
            cost
        }
        _ => 0,
    };
    let mut times: Vec<_> = staged.program.stages.iter().zip(&staged.costs).map(time).collect();
    // Fetching at less than a line a tick is slower, so only the longest stages take part. One more may if the tiles
    // are too small to push each other out of the first cache.
    let keep =
        streams.clone().count() + usize::from(sweep.tile_rows * staged.row_cells <= sweep.cx.settings.tile_cells);
    let mut order: Vec<_> = (0..times.len()).collect();
    order.sort_by_key(|&stage| std::cmp::Reverse(times[stage]));
    order.iter().skip(keep).for_each(|&stage| times[stage] = 0);
    let (all_time, mut owed, mut from) = (times.iter().sum::<usize>().max(1) as f32, 0.0, 0.0);
    let share = |time: usize| {
        let (Some(&tile), true) = (streams.peek(), time > 0) else { return Share::default() };
        let cells = width(tiles[tile].domain) as f32;
        owed += time as f32 / all_time * total as f32;
        let to = (from + owed / cells + 0.01).clamp(from, 1.0);
        owed -= (to - from) * cells;
        let share = Share { tile, from, to };
        from = to.fract();
        streams.next_if(|_| to == 1.0);
        share
    };
    times.into_iter().map(share).chain(narrow.map(|tile| Share { tile, from: 0.0, to: 1.0 })).collect()
}
