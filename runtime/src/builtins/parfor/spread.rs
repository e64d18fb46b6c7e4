//! Gives each rank of a job a share of the iterations, and merges the ranks' results as if they were chunks.

use std::sync::atomic::Ordering::Relaxed;

use super::{Body, Merge, is_same, merge, start};
use crate::cluster::{Cluster, wire};
use crate::flow::Counter;
use crate::{Context, Result, Value};

/// The unseeded draws that are set aside for one rank in one loop.
const SEEDS_PER_RANK: i64 = 1 << 32;

pub fn run(
    cx: &Context,
    cluster: &Cluster,
    mut counter: Counter,
    carried: Vec<(Value, Merge)>,
    body: &Body,
) -> Result<Vec<Value>> {
    let own = cluster.team.own(counter.remaining() as usize);
    counter.split_off(own.start as u64);
    let starts = carried.iter().map(|(value, merge)| Ok((start(cx, value, *merge)?, *merge))).collect::<Result<_>>()?;
    let (initial, merges): (Vec<Value>, Vec<Merge>) = carried.into_iter().unzip();

    let seeds = cx.next_seed.as_ref().map(|next| (next, next.load(Relaxed)));
    let draw_as =
        |rank| seeds.map(|(next, first)| next.store(first.wrapping_add(rank as i64 * SEEDS_PER_RANK), Relaxed));
    draw_as(cluster.team.rank);
    let results = cluster.apart(cx, || super::run(cx, counter.split_off(own.len() as u64), starts, body))?;
    draw_as(cluster.team.ranks);

    let mut message = wire::Writer::default();
    results.into_iter().zip(&initial).try_for_each(|(result, before)| message.value(&result, before, is_same))?;
    let mut totals = initial.clone();
    for message in cluster.messages(&message.0)? {
        let mut reader = wire::Reader(&message);
        let values = initial.iter().map(|before| reader.value(before)).collect::<Result<_>>()?;
        merge(cx, &merges, &initial, &mut totals, values)?;
    }
    Ok(totals)
}
