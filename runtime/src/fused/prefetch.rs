//! Which part of the next tile each stage fetches. A pass of several stages reads memory in its first only; without
//! this, memory would idle through the others.

use fusedml_kernel::bind::{Domain, Home, Kind, Stage, TileId};

use super::staged::{Staged, width};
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

/// Deals the wide dense streams out to the stages, each in proportion to its time. Empty if none is worth fetching.
#[inline]
pub fn plan<T: Element>(staged: &Staged<T>) -> Vec<Share> {
    if staged.costs.len() < 2 || staged.program.rows.saturating_mul(staged.row_cells) < CACHED_BYTES / size_of::<T>() {
        return Vec::new();
    }
    let tiles = &staged.program.tiles;
    let leaves = (0..tiles.len()).filter(|&id| matches!(tiles[id].home, Home::Leaf(_)));
    let widest = leaves.clone().map(|id| width(tiles[id].domain)).max().unwrap_or(0);
    let is_wide = |domain: Domain| width(domain) * 4 > widest;
    let mut streams = leaves.filter(|&id| is_wide(tiles[id].domain)).peekable();
    let total: usize = streams.clone().map(|id| width(tiles[id].domain)).sum();
    let time = |(stage, &(domain, cost)): (&Stage, &(Domain, usize))| match stage.kind {
        Kind::Loop(_) | Kind::Product(_) | Kind::Cross { .. } | Kind::FoldRows(_) | Kind::FoldColumns(_)
            if is_wide(domain) =>
        {
            cost
        }
        _ => 0,
    };
    let times = staged.program.stages.iter().zip(&staged.costs).map(time);
    let (all_time, mut owed, mut from) = (times.clone().sum::<usize>().max(1) as f32, 0.0, 0.0);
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
    times.map(share).collect()
}
