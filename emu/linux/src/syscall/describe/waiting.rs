//! What a blocked thread waits for, in words.

use trapbox_machine::SpaceId;

use crate::{
    Kernel, ThreadId,
    process::Thread,
    wait::{FutexKey, WaitKey},
};

impl Kernel {
    /// Completes "waiting for ...".
    pub(crate) fn describe_wait(&self, thread: &Thread) -> String {
        let Some(blocked) = &thread.blocked else { return String::new() };
        let [WaitKey::Futex(key), ..] = blocked.wait.keys[..] else {
            return format!("{}, in {}", blocked.wait.what, blocked.call.name.unwrap_or("a syscall"));
        };
        let address = match key {
            FutexKey::Private(_, address) | FutexKey::Unshared(_, address) => address,
            FutexKey::Shared(..) => blocked.call.args[0],
        };
        let siblings = || self.processes[thread.pid].threads.iter().map(|&id| &self.threads[id]);
        if let Some(joined) = siblings().find(|other| other.clear_on_exit == address && other.id != thread.id) {
            return format!("thread {} to exit", joined.id);
        }
        match self.mutex_owner(thread.space, address) {
            Some(owner) if owner == thread.id => format!("a mutex at {address:#x}, which it holds itself"),
            Some(owner) => format!("a mutex at {address:#x}, which thread {owner} holds"),
            None => format!("a futex at {address:#x}"),
        }
    }

    /// Where the futex word looks like the start of a contended `pthread_mutex_t` of glibc's, whose third field names
    /// a live thread.
    fn mutex_owner(&self, space: SpaceId, address: u64) -> Option<ThreadId> {
        const CONTENDED: u32 = 2;
        const OWNER_BITS: u32 = (1 << 30) - 1;
        let field = |offset: u64| Some(self.memory.peek_number(space, address.checked_add(offset)?, 4)? as u32);
        let (lock, owner) = (field(0)?, ThreadId(field(8)?));
        ((lock == CONTENDED || lock & OWNER_BITS == owner.0) && self.threads.contains(owner)).then_some(owner)
    }
}
