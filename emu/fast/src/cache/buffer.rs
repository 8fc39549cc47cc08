//! Memory for host code, mapped twice so that no address is both writable and executable.

use std::{ffi::c_void, io, ptr};

use rustix::mm::{self, Advice, MapFlags, MprotectFlags, MremapFlags, ProtFlags};

/// Unmaps itself.
struct View {
    start: *mut c_void,
    length: usize,
}

impl Drop for View {
    fn drop(&mut self) {
        // SAFETY: the view is ours alone, and its code runs only while the buffer is borrowed.
        let _ = unsafe { mm::munmap(self.start, self.length) };
    }
}

pub struct CodeBuffer {
    writable: View,
    executable: View,
}

impl CodeBuffer {
    /// Pages are committed as they are written.
    pub fn new(length: usize) -> io::Result<Self> {
        let (prot, flags) = (ProtFlags::READ | ProtFlags::WRITE, MapFlags::SHARED | MapFlags::NORESERVE);
        // SAFETY: a new anonymous mapping at an address of the kernel's choice aliases nothing.
        let writable = View { start: unsafe { mm::mmap_anonymous(ptr::null_mut(), length, prot, flags) }?, length };
        // SAFETY: with an old length of zero this makes a second mapping of the same pages, and leaves the first.
        let start = unsafe { mm::mremap(writable.start, 0, length, MremapFlags::MAYMOVE) }?;
        let executable = View { start, length };
        // SAFETY: nothing refers to the second mapping yet.
        unsafe { mm::mprotect(start, length, MprotectFlags::READ | MprotectFlags::EXEC) }?;
        Ok(Self { writable, executable })
    }

    pub fn write(&mut self, offset: u32, bytes: &[u8]) {
        assert!(offset as usize + bytes.len() <= self.writable.length, "code must fit its buffer");
        // SAFETY: the range lies in the view, as just checked, and no Rust reference points there.
        unsafe { self.writable.start.cast::<u8>().add(offset as usize).copy_from(bytes.as_ptr(), bytes.len()) };
    }

    /// Where the code at `offset` runs.
    pub fn address(&self, offset: u32) -> *const c_void {
        self.executable.start.wrapping_byte_add(offset as usize)
    }

    /// Empties the writable view's page tables, since a page that is present in both views counts twice towards
    /// the process's resident size.
    pub fn release_writable_view(&mut self) {
        // SAFETY: a shared mapping keeps its contents under this advice.
        let _ = unsafe { mm::madvise(self.writable.start, self.writable.length, Advice::LinuxDontNeed) };
    }
}
