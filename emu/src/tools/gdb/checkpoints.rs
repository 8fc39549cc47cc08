//! States to replay from: many near the present, and ever fewer further away.

use crate::{runner::Moment, sandbox::Checkpoint};

const MOST: usize = 64;
/// These stay whatever memory they take: the start, and the two nearest to the present.
const FEWEST: usize = 3;
/// The host memory that checkpoints may take, beside as much as the guest itself has, and within its limit.
const MOST_BYTES: u64 = 256 << 20;

/// In order, and never empty.
#[derive(Clone)]
pub(super) struct Checkpoints(Vec<Checkpoint>);

impl Checkpoints {
    pub fn starting_at(state: &Checkpoint) -> Self {
        Self(vec![state.clone()])
    }

    pub fn start(&self) -> Moment {
        self.0[0].guest().moment()
    }

    /// The last one that is not after `moment`, or else the first.
    pub fn up_to(&self, moment: Moment) -> &Checkpoint {
        &self.0[self.0.partition_point(|state| state.guest().moment() <= moment).saturating_sub(1)]
    }

    pub fn before(&self, moment: Moment) -> Option<&Checkpoint> {
        self.0.iter().rfind(|state| state.guest().moment() < moment)
    }

    pub fn add(&mut self, present: &Checkpoint) {
        let Err(index) = self.0.binary_search_by_key(&present.guest().moment(), |state| state.guest().moment()) else {
            return;
        };
        self.0.insert(index, present.clone());
        let memory = present.guest().kernel.memory();
        let most_bytes = (2 * memory.used() + MOST_BYTES).min(memory.options().limit);
        while self.0.len() > MOST || self.0.len() > FEWEST && memory.used_by_all_clones() > most_bytes {
            let counts: Vec<_> = self.0.iter().map(|state| state.guest().moment().instructions).collect();
            self.0.remove(least_useful(&counts, present.guest().moment().instructions));
        }
    }

    /// The present has been edited: what lies ahead is invalid, and so is a checkpoint of the present itself.
    pub fn rewrite(&mut self, present: &Checkpoint) {
        self.0.retain(|state| state.guest().moment() < present.guest().moment());
        if self.0.is_empty() {
            self.0.push(present.clone());
        }
    }
}

/// The one whose loss leaves the smallest gap for its distance from the present; never the first. So going back
/// by some distance replays a stretch that is in proportion to it.
fn least_useful(counts: &[u64], present: u64) -> usize {
    let harm = |index: &usize| {
        let next = counts.get(index + 1).map_or(present.max(counts[*index]), |next| *next);
        (next - counts[index - 1] + 1) as f64 / counts[*index].abs_diff(present) as f64
    };
    (1..counts.len()).min_by(|a, b| harm(a).total_cmp(&harm(b))).unwrap_or(0)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn gaps_grow_with_the_distance_from_the_present() {
        let (mut counts, end) = (vec![0], 100_000);
        for present in 1..=end {
            counts.push(present);
            if counts.len() > MOST {
                counts.remove(least_useful(&counts, present));
            }
        }
        assert_eq!((counts[0], &counts[MOST - 2..]), (0, &[end - 1, end][..]));
        assert!(counts.windows(2).all(|pair| pair[1] - pair[0] <= end - pair[1] + 1), "{counts:?}");
    }
}
