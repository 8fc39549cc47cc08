//! The end of a run: what must still reach the host.

use trapbox_machine::Memory;

use super::{Dropped, Files};

#[derive(Clone, Debug, thiserror::Error)]
#[error("can't write {path:?} to the host: {reason}")]
pub struct WriteBackError {
    pub(super) path: String,
    pub(super) reason: String,
}

impl Files {
    /// May be called more than once. `now` is the guest's time.
    pub fn finish(&mut self, memory: &Memory, now: u64) -> Result<Dropped, WriteBackError> {
        // Once the locks are gone, writing the same bytes again could undo another process's work.
        if self.finished_at.replace(now) != Some(now) {
            self.write_back_at_end(memory);
        }
        self.layout.host.unlock_everything();
        self.hand_streams_back();
        self.write_back_error.clone().map_or_else(|| Ok(self.dropped(memory)), Err)
    }
}
