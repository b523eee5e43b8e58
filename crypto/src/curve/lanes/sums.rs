//! Sums over groups, with one group's points in each lane.

use std::cmp::Reverse;

use super::edwards::{IDENTITY, Point};
use super::{Lanes, MOST_LANES, in_lane};
use crate::Groups;
use crate::curve::points::Coordinates;
use crate::groups::Keep;

/// One place of a group's records, and where its first sum goes.
struct Run<'a> {
    members: &'a [u32],
    place: usize,
    out: usize,
}

/// See [`Curve::sum`](crate::curve::Curve::sum).
pub(super) fn sum<V: Lanes>(
    v: V,
    records: &[Coordinates],
    width: usize,
    groups: &Groups,
    keep: Keep,
) -> Vec<Coordinates> {
    let term = |run: &Run, step: usize| {
        run.members.get(step).map_or(&IDENTITY, |&at| &records[at as usize * width + run.place])
    };
    let kept = |members: &[u32]| if keep == Keep::Total { 1 } else { members.len() };
    let mut sums = Vec::with_capacity(groups.iter().map(kept).sum::<usize>() * width);
    let mut runs = Vec::new();
    for members in groups.iter().filter(|members| kept(members) > 0) {
        let first = sums.len();
        for place in 0..width {
            let run = Run { members, place, out: first + place };
            sums.push(*term(&run, 0));
            runs.extend((members.len() > 1).then_some(run));
        }
        sums.resize(first + kept(members) * width, IDENTITY);
    }

    // Runs of like length go together. One that ends early adds the identity.
    runs.sort_by_key(|run| Reverse(run.members.len()));
    let mut lanes = [IDENTITY; MOST_LANES];
    for runs in runs.chunks(V::WIDTH) {
        let terms = |step| {
            let terms: [_; MOST_LANES] = std::array::from_fn(|lane| {
                if lane < V::WIDTH { term(in_lane(runs, lane), step) } else { &IDENTITY }
            });
            compiled!(v, Point::gather(v, |lane| terms[lane]))
        };
        let (mut sum, steps) = (terms(0), runs[0].members.len());
        for step in 1..steps {
            sum = sum.plus(&terms(step));
            if keep == Keep::Total && step + 1 < steps {
                continue;
            }
            sum.store(&mut lanes);
            for (run, point) in runs.iter().zip(&lanes) {
                sums[run.out + step.min(kept(run.members) - 1) * width] = *point;
            }
        }
    }
    sums
}
