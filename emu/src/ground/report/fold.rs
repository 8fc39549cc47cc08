//! Finds recursion in a stack, so that it can be shown once.

use std::ops::Range;

/// Longer cycles are shown in full.
const LONGEST_CYCLE: usize = 32;
/// Fewer turns than this are easier to read as they are.
const FEWEST_TURNS: usize = 4;

/// `items[first]` stands `turns` times in a row.
#[derive(Debug, PartialEq, Eq)]
pub(super) struct Run {
    pub first: Range<usize>,
    pub turns: usize,
}

/// Covers all of `items`, in order.
pub(super) fn fold<T: PartialEq>(items: &[T]) -> Vec<Run> {
    let mut runs = Vec::new();
    let mut start = 0;
    while start < items.len() {
        let rest = &items[start..];
        let turns_of = |length: usize| rest.chunks_exact(length).take_while(|turn| **turn == rest[..length]).count();
        let mut cycles = (1..=LONGEST_CYCLE.min(rest.len())).map(|length| (length, turns_of(length)));
        let (length, turns) = cycles.find(|(_, turns)| *turns >= FEWEST_TURNS).unwrap_or((1, 1));
        runs.push(Run { first: start..start + length, turns });
        start += length * turns;
    }
    runs
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn mutual_recursion_is_one_run() {
        let runs: Vec<_> = fold(b"xababababay").into_iter().map(|run| (run.first, run.turns)).collect();
        assert_eq!(runs, [(0..1, 1), (1..3, 4), (9..10, 1), (10..11, 1)]);
    }
}
