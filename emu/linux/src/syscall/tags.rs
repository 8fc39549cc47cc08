//! Pointers with a tag in their top byte, as syscalls take them.
//!
//! Linux's `Documentation/arch/arm64/tagged-address-abi.rst` has three cases. An address that only names a mapping, as
//! for `mprotect`, may always be tagged. One that the kernel reads or writes may be once the thread has asked for that.
//! One that could make a mapping (`mmap`, `brk`, `shmat`, the target of `mremap`) is taken as it is.

use super::Call;
use crate::{Errno, Kernel, ThreadId};

impl Kernel {
    /// Where an access on the thread's behalf goes. A tag that it may not pass stays, so that the access faults.
    pub(crate) fn user_address(&self, thread: ThreadId, address: u64) -> u64 {
        let plain = self.arch.untagged(address);
        if plain == address || self.threads[thread].passes_tags { plain } else { address }
    }
}

impl Call<'_> {
    /// The same for the caller, but fails at once, as `access_ok` does.
    #[inline]
    pub fn user_address(&mut self, address: u64) -> Result<u64, Errno> {
        let plain = self.arch.untagged(address);
        if plain == address || self.kernel.threads[self.thread].passes_tags {
            return Ok(plain);
        }
        if self.kernel.memory.mapping(self.space, plain).is_some() {
            let cure = "a thread must ask for those with prctl's PR_SET_TAGGED_ADDR_CTRL";
            self.kernel.note(format!("{} got EFAULT for a tagged pointer: {cure}", self.sysno.name()));
        }
        Err(Errno::EFAULT)
    }
}
