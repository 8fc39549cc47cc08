//! Work on all cores, with results in order.

use std::{
    collections::BTreeMap,
    num::NonZeroUsize,
    ops::ControlFlow,
    sync::{
        atomic::{AtomicU64, Ordering},
        mpsc,
    },
    thread,
};

/// Sandboxes keep their guests' stacks elsewhere, but debug information is read recursively.
const WORKER_STACK: usize = 8 << 20;

/// Calls `work` for `0..count` on `jobs` threads, and `consume` with each result in that order, until it breaks.
pub(crate) fn in_order<T: Send, B>(
    count: u64,
    jobs: Option<NonZeroUsize>,
    work: impl Fn(u64) -> T + Sync,
    mut consume: impl FnMut(u64, T) -> ControlFlow<B>,
) -> std::io::Result<Option<B>> {
    let jobs = jobs.or_else(|| thread::available_parallelism().ok()).map_or(1, NonZeroUsize::get);
    let (next, work) = (&AtomicU64::new(0), &work);
    thread::scope(|scope| {
        let (sender, results) = mpsc::sync_channel(jobs);
        for _ in 0..count.min(jobs as u64) {
            let sender = sender.clone();
            thread::Builder::new().stack_size(WORKER_STACK).spawn_scoped(scope, move || {
                let indices = std::iter::repeat_with(|| next.fetch_add(1, Ordering::Relaxed));
                indices.take_while(|index| *index < count).try_for_each(|index| sender.send((index, work(index))).ok())
            })?;
        }
        drop(sender);
        let (mut early, mut due) = (BTreeMap::new(), 0);
        for (index, result) in results {
            early.insert(index, result);
            while let Some(result) = early.remove(&due) {
                if let ControlFlow::Break(value) = consume(due, result) {
                    return Ok(Some(value));
                }
                due += 1;
            }
        }
        Ok(None)
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn results_come_in_order_until_the_first_break() {
        let mut seen = Vec::new();
        let found = in_order(
            u64::MAX,
            NonZeroUsize::new(4),
            |index| index * 2,
            |index, double| {
                seen.push(double);
                if index == 99 { ControlFlow::Break(index) } else { ControlFlow::Continue(()) }
            },
        );
        assert_eq!(found.unwrap(), Some(99));
        assert_eq!(seen, (0..100).map(|index| index * 2).collect::<Vec<_>>());
    }
}
