//! A stable radix sort of doubles, from the most significant digit. NaN is the greatest value, and -0 becomes 0.
//!
//! While they are sorted, the items hold the bits of their [`key`] in place of their first double.

use super::build;
use crate::matrix::Buffer;
use crate::{Context, Result, parallel};

/// Below this, inserting is faster than another digit.
const FEW: usize = 24;
/// Up to this many items lie in the cache, where one wide digit leaves about one in each bucket.
const CACHED: usize = 1 << 16;
/// Beyond that, each bucket is a stream of writes, and they must be few.
const STREAM_BITS: u32 = 11;
/// The time that sorting takes for each item, in the units of [`parallel::map`].
pub const ITEM_WORK: usize = 16;
const SIGN: u64 = 1 << 63;

/// Integers in the order of the doubles.
#[inline]
pub fn key(x: f64) -> u64 {
    let bits = if x.is_nan() { f64::NAN.abs() } else { x + 0.0 }.to_bits();
    bits ^ ((bits as i64 >> 63) as u64 | SIGN)
}

/// Sorts items of `N` doubles, which lie one after another in `cells`, by their first.
pub fn sort<const N: usize>(cx: &Context, cells: &mut [f64], descending: bool) -> Result<()> {
    let (items, flip) = (cells.as_chunks_mut::<N>().0, if descending { u64::MAX } else { 0 });
    if items.is_sorted_by_key(|item| key(item[0]) ^ flip) {
        return Ok(());
    }
    map_firsts(cx, items, |bits| key(f64::from_bits(bits)) ^ flip);
    if N == 1 && items.len() <= 256 {
        items.sort_unstable_by_key(held);
    } else if items.len() <= FEW {
        insertion_sort(items);
    } else {
        let mut spare = Buffer::for_overwrite(items.len() * N)?;
        sort_keys(cx, items, spare.as_chunks_mut().0, false);
    }
    map_firsts(cx, items, |key| key ^ flip ^ ((!(key ^ flip) as i64 >> 63) as u64 | SIGN));
    Ok(())
}

fn map_firsts<const N: usize>(cx: &Context, items: &mut [[f64; N]], map: impl Fn(u64) -> u64 + Sync) {
    parallel::for_each(cx, items.len(), items.chunks_mut(CACHED), |items| {
        items.iter_mut().for_each(|item| item[0] = f64::from_bits(map(held(item))));
    });
}

#[inline]
fn held<const N: usize>(item: &[f64; N]) -> u64 {
    item[0].to_bits()
}

/// The leading bits in which some keys differ.
#[derive(Clone, Copy)]
struct Digit {
    low: u64,
    shift: u32,
    buckets: usize,
}

impl Digit {
    #[inline]
    fn of<const N: usize>(self, item: &[f64; N]) -> usize {
        ((held(item) - self.low) >> self.shift) as usize
    }

    fn count<const N: usize>(self, items: &[[f64; N]]) -> Vec<u32> {
        let mut counts = vec![0; self.buckets];
        items.iter().for_each(|item| counts[self.of(item)] += 1);
        counts
    }
}

/// Leaves the sorted items in `spare` if `to_spare`, or else in `items`. Each level takes 5 bits or more from the range
/// of the keys, which bounds the recursion.
fn sort_keys<const N: usize>(cx: &Context, items: &mut [[f64; N]], spare: &mut [[f64; N]], to_spare: bool) {
    let (len, piece) = (items.len(), (items.len() / parallel::threads() / 2).clamp(CACHED, 1 << 30));
    let widen = |(low, high): (u64, u64), (a, b): (u64, u64)| (low.min(a), high.max(b));
    let range = |items: &[[f64; N]]| items.iter().map(|item| (held(item), held(item))).fold((u64::MAX, 0), widen);
    let (low, high) = parallel::map(cx, len, items.chunks(piece), range).into_iter().fold((u64::MAX, 0), widen);
    if low >= high {
        if to_spare {
            spare.copy_from_slice(items);
        }
        return;
    }
    let bits = if len <= CACHED { len.ilog2() + 1 } else { STREAM_BITS };
    let shift = ((high - low).ilog2() + 1).saturating_sub(bits);
    let digit = Digit { low, shift, buckets: ((high - low) >> shift) as usize + 1 };
    let runs = if len <= CACHED { deal(digit, items, spare) } else { deal_in_pieces(cx, digit, piece, items, spare) };

    let lens = || runs.iter().map(|&(len, _)| len);
    let parts = build::split(spare, lens()).zip(build::split(items, lens())).zip(&runs);
    parallel::for_each(cx, len * ITEM_WORK, parts, |((dealt, home), &(_, is_nearly_sorted))| {
        if !is_nearly_sorted {
            return sort_keys(cx, dealt, home, !to_spare);
        }
        insertion_sort(dealt);
        if !to_spare {
            home.copy_from_slice(dealt);
        }
    });
}

/// The lengths of consecutive runs of buckets, and whether each is nearly sorted: one large bucket, or any small ones.
type Runs = Vec<(usize, bool)>;

fn runs(counts: impl Iterator<Item = usize>) -> Runs {
    let (mut runs, mut small) = (Runs::new(), 0);
    for count in counts {
        if count > FEW {
            runs.extend([(std::mem::take(&mut small), true), (count, false)]);
        } else {
            small += count;
        }
    }
    runs.push((small, true));
    runs
}

fn deal<const N: usize>(digit: Digit, items: &[[f64; N]], out: &mut [[f64; N]]) -> Runs {
    let mut next = digit.count(items);
    let runs = runs(next.iter().map(|&count| count as usize));
    next.iter_mut().fold(0, |start, count| start + std::mem::replace(count, start));
    for item in items {
        let at = &mut next[digit.of(item)];
        out[*at as usize] = *item;
        *at += 1;
    }
    runs
}

/// Each piece of the items gets its own part of every bucket.
fn deal_in_pieces<const N: usize>(
    cx: &Context,
    digit: Digit,
    piece: usize,
    items: &[[f64; N]],
    out: &mut [[f64; N]],
) -> Runs {
    let counts = parallel::map(cx, items.len(), items.chunks(piece), |items| digit.count(items));
    let of_bucket = |bucket: usize| counts.iter().map(move |counts| counts[bucket] as usize);
    let mut slots: Vec<Vec<_>> = counts.iter().map(|_| Vec::with_capacity(digit.buckets)).collect();
    for (at, part) in build::split(out, (0..digit.buckets).flat_map(of_bucket)).enumerate() {
        slots[at % counts.len()].push(part.iter_mut());
    }
    parallel::for_each(cx, 4 * items.len(), items.chunks(piece).zip(slots), |(items, mut slots)| {
        for item in items {
            *slots[digit.of(item)].next().expect("it was counted") = *item;
        }
    });
    runs((0..digit.buckets).map(|bucket| of_bucket(bucket).sum()))
}

fn insertion_sort<const N: usize>(items: &mut [[f64; N]]) {
    // Two sweeps with no branch put most items in place, and leave few insertions to be mispredicted.
    for _ in 0..2 {
        let Some(mut largest) = items.first().map(|item| item.map(f64::to_bits)) else { return };
        for at in 1..items.len() {
            let item = items[at].map(f64::to_bits);
            let pick = |a: [u64; N], b: [u64; N]| -> [u64; N] {
                std::array::from_fn(|part| std::hint::select_unpredictable(item[0] < largest[0], a[part], b[part]))
            };
            (items[at - 1], largest) = (pick(item, largest).map(f64::from_bits), pick(largest, item));
        }
        items[items.len() - 1] = largest.map(f64::from_bits);
    }
    for next in 1..items.len() {
        let (item, mut at) = (items[next], next);
        while at > 0 && held(&items[at - 1]) > held(&item) {
            items[at] = items[at - 1];
            at -= 1;
        }
        items[at] = item;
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
