//! A stable radix sort of doubles, from the most significant digit. NaN is the greatest value, and -0 equals 0.

use super::build;
use crate::matrix::Buffer;
use crate::{Context, Result, parallel};

/// Below this, inserting is faster than another digit.
const FEW: usize = 32;
/// The counts of one digit stay in the first-level cache.
const DIGIT_BITS: u32 = 12;
/// The time that sorting takes for each item, in the units of [`parallel::map`].
pub const ITEM_WORK: usize = 16;

/// Integers in the order of the doubles.
#[inline]
pub fn key(x: f64) -> u64 {
    let bits = (x + 0.0).to_bits();
    if x.is_nan() { u64::MAX } else { bits ^ ((bits as i64 >> 63) as u64 | 1 << 63) }
}

/// Sorts items of `N` doubles, which lie one after another in `cells`, by their first.
pub fn sort<const N: usize>(cx: &Context, cells: &mut [f64], descending: bool) -> Result<()> {
    let order = Order { cx, flip: if descending { u64::MAX } else { 0 } };
    let items = cells.as_chunks_mut::<N>().0;
    if items.len() <= FEW {
        order.insertion_sort(items);
    } else if !items.is_sorted_by_key(|item| order.key(item)) {
        let mut spare = Buffer::for_overwrite(items.len() * N)?;
        order.sort(items, spare.as_chunks_mut().0, false);
    }
    Ok(())
}

struct Order<'a> {
    cx: &'a Context,
    flip: u64,
}

impl Order<'_> {
    #[inline]
    fn key<const N: usize>(&self, item: &[f64; N]) -> u64 {
        key(item[0]) ^ self.flip
    }

    /// Leaves the sorted items in `spare` if `to_spare`, or else in `items`. Each level takes 5 bits or more from the
    /// range of the keys, which bounds the recursion.
    fn sort<const N: usize>(&self, items: &mut [[f64; N]], spare: &mut [[f64; N]], to_spare: bool) {
        let keys = items.iter().map(|item| self.key(item));
        let (low, high) = keys.fold((u64::MAX, 0), |(low, high), key| (low.min(key), high.max(key)));
        if low >= high {
            if to_spare {
                spare.copy_from_slice(items);
            }
            return;
        }
        let bits = (items.len().ilog2() + 1).min(DIGIT_BITS);
        let shift = ((high - low).ilog2() + 1).saturating_sub(bits);
        let digit = |item: &[f64; N]| ((self.key(item) - low) >> shift) as usize;
        let mut ends = vec![0; ((high - low) >> shift) as usize + 1];
        items.iter().for_each(|item| ends[digit(item)] += 1);
        ends.iter_mut().fold(0, |start, count| start + std::mem::replace(count, start));
        for item in items.iter() {
            let next = &mut ends[digit(item)];
            spare[*next] = *item;
            *next += 1;
        }

        // A run of small buckets is finished as one, as no item leaves its bucket.
        let (mut runs, mut start) = (Vec::<(usize, bool)>::new(), 0);
        for end in ends {
            let len = end - std::mem::replace(&mut start, end);
            match runs.last_mut() {
                Some((run, true)) if len <= FEW => *run += len,
                _ => runs.push((len, len <= FEW)),
            }
        }
        let (work, lens) = (items.len() * ITEM_WORK, || runs.iter().map(|&(len, _)| len));
        let pieces = build::split(spare, lens()).zip(build::split(items, lens())).zip(&runs);
        parallel::for_each(self.cx, work, pieces, |((dealt, home), &(_, small))| {
            if !small {
                return self.sort(dealt, home, !to_spare);
            }
            self.insertion_sort(dealt);
            if !to_spare {
                home.copy_from_slice(dealt);
            }
        });
    }

    fn insertion_sort<const N: usize>(&self, items: &mut [[f64; N]]) {
        for next in 1..items.len() {
            let (item, mut at) = (items[next], next);
            while at > 0 && self.key(&items[at - 1]) > self.key(&item) {
                items[at] = items[at - 1];
                at -= 1;
            }
            items[at] = item;
        }
    }
}

/// A copy, made on several threads.
pub fn copy_of(cx: &Context, values: &[f64]) -> Result<Buffer> {
    let copy = build::dense_blocks(cx, (values.len(), 1), values.len(), &|at, out| out.copy_from_slice(&values[at]))?;
    Ok(copy.into_dense()?.into_buffer())
}

pub fn sorted(cx: &Context, values: &[f64]) -> Result<Buffer> {
    let mut copy = copy_of(cx, values)?;
    sort::<1>(cx, &mut copy, false)?;
    Ok(copy)
}
