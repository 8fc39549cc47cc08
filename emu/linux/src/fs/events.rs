//! The state of eventfd and timerfd.

use super::Events;

#[derive(Clone, Copy, Debug)]
pub(crate) struct EventCounter {
    pub value: u64,
    pub is_semaphore: bool,
}

impl EventCounter {
    pub const LARGEST: u64 = u64::MAX - 1;

    pub(super) fn readiness(self) -> Events {
        Events::IN.when(self.value > 0) | Events::OUT.when(self.value < Self::LARGEST)
    }
}

/// Times are on the monotonic clock. Nothing happens when it expires: that is worked out when somebody asks.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Timer {
    pub clock: i32,
    /// The first expiry that has not been read.
    pub next: Option<u64>,
    pub interval: u64,
}

impl Timer {
    pub fn expirations(self, now: u64) -> u64 {
        self.next
            .and_then(|next| now.checked_sub(next))
            .map_or(0, |late| 1 + late.checked_div(self.interval).unwrap_or(0))
    }

    /// The first expiry after `now`.
    pub fn upcoming(self, now: u64) -> Option<u64> {
        match self.expirations(now) {
            0 => self.next,
            _ if self.interval == 0 => None,
            count => self.next.map(|next| next.saturating_add(count.saturating_mul(self.interval))),
        }
    }
}
