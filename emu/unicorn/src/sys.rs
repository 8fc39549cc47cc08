//! Unicorn's C interface. The crate's safe wrapper lacks raw hooks, contexts as bytes and sized register access.

use std::{
    ffi::{c_int, c_void},
    ops::RangeInclusive,
    ptr::{self, NonNull},
};

use trapbox_machine::{EngineError, memory::PAGE_SIZE};
use unicorn_engine::{self as uc, ControlType, HookType, MemType, TlbEntry, TlbType, uc_engine, uc_error};

/// What Unicorn passes to each hook first.
pub type Handle = *mut uc_engine;
pub type CodeHook<T> = unsafe extern "C" fn(Handle, u64, u32, *mut T);
pub type FillHook<T> = unsafe extern "C" fn(Handle, u64, MemType, *mut TlbEntry, *mut T) -> bool;
pub type MemoryHook<T> = unsafe extern "C" fn(Handle, MemType, u64, c_int, u64, *mut T) -> bool;
pub type InterruptHook<T> = unsafe extern "C" fn(Handle, u32, *mut T);

pub const EVERYWHERE: RangeInclusive<u64> = 0..=u64::MAX;
/// What the library in release 2.1.5 of the crate says of itself.
const BUNDLED_VERSION: [u8; 3] = [2, 1, 4];

fn check(what: &str, result: uc_error) -> Result<(), EngineError> {
    if result == uc_error::OK { Ok(()) } else { Err(EngineError(format!("Unicorn can't {what}: {result:?}"))) }
}

/// The workarounds, and the offsets into a saved context, hold for one build of Unicorn.
fn unknown_build() -> EngineError {
    let advice = "rebuild on a 64-bit host with UNICORN_NO_PKG_CONFIG=1, so that the bundled one is used";
    EngineError(format!("trapbox was linked with an unknown build of Unicorn: {advice}"))
}

/// The `UC_CTL_WRITE` macro.
fn write_request(control: ControlType, arguments: u32) -> ControlType {
    ControlType(control.0 | arguments << 26 | 1 << 30)
}

/// One instance of Unicorn, in virtual-TLB mode once [`Self::use_virtual_tlb`] is called.
pub struct Unicorn(Handle);

pub struct Hook(uc::uc_hook);

impl Unicorn {
    pub fn open(arch: uc::Arch, mode: uc::Mode, model: c_int, code_buffer: u32) -> Result<Self, EngineError> {
        // SAFETY: it takes null for the parts that aren't wanted.
        if unsafe { uc::uc_version(ptr::null_mut(), ptr::null_mut()) }.to_be_bytes()[..3] != BUNDLED_VERSION {
            return Err(unknown_build());
        }
        let mut handle = ptr::null_mut();
        // SAFETY: `handle` is a place for the result.
        check("start", unsafe { uc::uc_open(arch, mode, &mut handle) })?;
        let unicorn = Self(handle);
        if matches!(arch, uc::Arch::ARM | uc::Arch::ARM64) {
            // The default is 1 KiB.
            unicorn.configure(ControlType::UC_PAGE_SIZE, PAGE_SIZE as c_int)?;
        }
        unicorn.configure(ControlType::CPU_MODEL, model)?;
        unicorn.configure(ControlType::TCG_BUFFER_SIZE, code_buffer as c_int)?;
        // Otherwise each run has one exit, and a jump to that address would end it.
        unicorn.configure(ControlType::UC_USE_EXITS, 1)?;
        Ok(unicorn)
    }

    pub fn use_virtual_tlb(&self) -> Result<(), EngineError> {
        self.configure(ControlType::TLB_TYPE, TlbType::VIRTUAL as c_int)?;
        self.flush_tlb();
        Ok(())
    }

    fn configure(&self, control: ControlType, value: c_int) -> Result<(), EngineError> {
        // SAFETY: every control that comes here takes one 32-bit integer.
        check("be configured", unsafe { uc::uc_ctl(self.0, write_request(control, 1), value) })
    }

    /// Reads a register of at most 128 bits.
    pub fn read(&self, register: c_int) -> u128 {
        let mut value = 0_u128;
        // SAFETY: no register that this crate names is wider than `value`.
        unsafe { uc::uc_reg_read(self.0, register, (&raw mut value).cast()) };
        value
    }

    /// Reads a register of at most 64 bits.
    pub fn read_word(&self, register: c_int) -> u64 {
        let mut halves = [0_u64; 2];
        // SAFETY: as in `read`.
        unsafe { uc::uc_reg_read(self.0, register, halves.as_mut_ptr().cast()) };
        halves[0]
    }

    pub fn write(&self, register: c_int, value: impl Into<u128>) {
        let value: u128 = value.into();
        // SAFETY: as in `read`.
        unsafe { uc::uc_reg_write(self.0, register, (&raw const value).cast()) };
    }

    /// Reads or writes a register that is selected by a structure, such as a coprocessor's.
    pub fn exchange<T: Selector>(&self, selector: &mut T, write: bool) {
        let selector = ptr::from_mut(selector).cast();
        // SAFETY: `Selector` promises that this is the structure that the register takes.
        unsafe {
            if write {
                uc::uc_reg_write(self.0, T::REGISTER, selector)
            } else {
                uc::uc_reg_read(self.0, T::REGISTER, selector)
            }
        };
    }

    /// Maps RAM that isn't executable, so that each fetch of the translator comes to a `MEM_FETCH_PROT` hook.
    ///
    /// # Safety
    /// The host range must be valid whenever the instance runs.
    pub unsafe fn map(&self, physical: u64, (host, length): (*mut u8, usize)) -> Result<(), EngineError> {
        let prot = uc::Prot::READ | uc::Prot::WRITE;
        // SAFETY: the caller's promise.
        check("map memory", unsafe { uc::uc_mem_map_ptr(self.0, physical, length as u64, prot.0, host.cast()) })
    }

    /// Maps a range that drops stores. Each load goes to a `MEM_READ_PROT` hook, and then in aligned pieces to `read`.
    ///
    /// # Safety
    /// As for [`Self::hook`].
    pub unsafe fn map_window(
        &self,
        physical: u64,
        length: u64,
        read: uc::uc_cb_mmio_read_t,
        state: *mut c_void,
    ) -> Result<(), EngineError> {
        // SAFETY: the caller's promise.
        unsafe {
            check("map memory", uc::uc_mmio_map(self.0, physical, length, read, state, None, state))?;
            check("protect memory", uc::uc_mem_protect(self.0, physical, length, uc::Prot::WRITE.0))
        }
    }

    /// Runs a few instructions that end in a jump to just after themselves, before any hook is set.
    pub fn run_stub(&self, address: u64, code: &[u8]) -> Result<(), EngineError> {
        let length = code.len() as u64;
        self.set_exit(Some(address + length));
        // SAFETY: Unicorn owns the page, `code` is valid for `length`, and there are no hooks.
        unsafe {
            check("map memory", uc::uc_mem_map(self.0, address, PAGE_SIZE, uc::Prot::ALL.0))?;
            check("write memory", uc::uc_mem_write(self.0, address, code.as_ptr().cast(), length))?;
            check("enter user mode", uc::uc_emu_start(self.0, address, 0, 0, 0))?;
            check("unmap memory", uc::uc_mem_unmap(self.0, address, PAGE_SIZE))?;
        }
        self.set_exit(None);
        Ok(())
    }

    /// # Safety
    /// `callback` must be a function of the type that `kind` calls for, and `state` what it expects.
    pub unsafe fn hook<T>(
        &self,
        kind: HookType,
        callback: *const (),
        state: *mut T,
        addresses: RangeInclusive<u64>,
    ) -> Hook {
        let (mut hook, (first, last)) = (0, addresses.into_inner());
        // SAFETY: the caller's promise. It fails only where `calloc` does.
        unsafe { uc::uc_hook_add(self.0, &mut hook, kind.0 as c_int, callback as _, state.cast(), first, last) };
        Hook(hook)
    }

    /// Also drops the blocks whose translation ended while the hook covered their first address.
    pub fn unhook(&self, hook: Hook) {
        // SAFETY: a `Hook` is deleted once at most.
        unsafe { uc::uc_hook_del(self.0, hook.0) };
    }

    /// Makes a block that is translated from now on end before this address, and stop there. Unicorn drops the
    /// block before an exit that is still set when a run ends.
    pub fn set_exit(&self, address: Option<u64>) {
        let exits = address.as_slice();
        // SAFETY: the control takes an array and its length.
        unsafe { uc::uc_ctl(self.0, write_request(ControlType::UC_EXITS, 2), exits.as_ptr(), exits.len()) };
    }

    pub fn flush_tlb(&self) {
        // SAFETY: the control takes no argument.
        unsafe { uc::uc_ctl(self.0, write_request(ControlType::TLB_FLUSH, 0)) };
    }

    /// Not from a hook.
    pub fn drop_all_blocks(&self) {
        // SAFETY: the control takes no argument.
        unsafe { uc::uc_ctl(self.0, write_request(ControlType::TB_FLUSH, 0)) };
    }

    /// From a hook: ends the run before the block or the instruction that the hook is for.
    pub fn stop(&self) {
        // SAFETY: it only sets flags.
        unsafe { uc::uc_emu_stop(self.0) };
    }

    /// For the calls that come back through hooks, during which nothing may borrow the hooks' state.
    pub fn detached(&self) -> Detached {
        Detached(self.0)
    }
}

impl Drop for Unicorn {
    fn drop(&mut self) {
        // SAFETY: the instance isn't running, and isn't used again.
        unsafe { uc::uc_close(self.0) };
    }
}

#[derive(Clone, Copy)]
pub struct Detached(Handle);

impl Detached {
    /// Returns whether the run ended at an instruction that Unicorn calls invalid.
    ///
    /// # Safety
    /// The instance must be alive, and its hooks' state valid and not borrowed.
    pub unsafe fn start(self, pointer: u64) -> bool {
        // SAFETY: the caller's promise.
        unsafe { uc::uc_emu_start(self.0, pointer, 0, 0, 0) == uc_error::INSN_INVALID }
    }

    /// Drops the blocks that hold the physical byte which this address fetches from.
    ///
    /// # Safety
    /// As for [`Self::start`].
    pub unsafe fn drop_blocks_at(self, address: u64) {
        let request = write_request(ControlType::TB_REMOVE_CACHE, 2);
        // SAFETY: the control takes two addresses; the rest is the caller's promise.
        unsafe { uc::uc_ctl(self.0, request, address, address.wrapping_add(1)) };
    }
}

/// # Safety
/// The type must be the structure that Unicorn takes for `REGISTER`.
pub unsafe trait Selector {
    const REGISTER: c_int;
}

// SAFETY: as Unicorn's headers have it.
unsafe impl Selector for uc::RegisterARMCP {
    const REGISTER: c_int = uc::RegisterARM::CP_REG as c_int;
}

// SAFETY: as Unicorn's headers have it.
unsafe impl Selector for uc::RegisterARM64CP {
    const REGISTER: c_int = uc::RegisterARM64::CP_REG as c_int;
}

// SAFETY: as Unicorn's headers have it.
unsafe impl Selector for uc::uc_x86_msr {
    const REGISTER: c_int = uc::RegisterX86::MSR as c_int;
}

/// A saved CPU state. It is the only way to what has no register, such as a pending exception.
pub struct Context {
    saved: NonNull<uc::uc_context>,
}

impl Context {
    /// Refuses a build of Unicorn whose context has another size.
    pub fn new(unicorn: &Unicorn, size: usize) -> Result<Self, EngineError> {
        let mut saved = ptr::null_mut();
        // SAFETY: the instance is alive, and `saved` is a place for the result.
        unsafe {
            if uc::uc_context_size(unicorn.0) != size {
                return Err(unknown_build());
            }
            check("save its state", uc::uc_context_alloc(unicorn.0, &mut saved))?;
        }
        let saved = NonNull::new(saved).ok_or_else(|| EngineError("Unicorn can't save its state".into()))?;
        let mut context = Self { saved };
        context.save(unicorn);
        Ok(context)
    }

    pub fn save(&mut self, unicorn: &Unicorn) {
        // SAFETY: the context was allocated for this instance.
        unsafe { uc::uc_context_save(unicorn.0, self.saved.as_ptr()) };
    }

    pub fn restore(&self, unicorn: &Unicorn) {
        // SAFETY: as in `save`, and `new` has filled it.
        unsafe { uc::uc_context_restore(unicorn.0, self.saved.as_ptr()) };
    }
}

impl Drop for Context {
    fn drop(&mut self) {
        // SAFETY: it came from `uc_context_alloc`, and isn't used again.
        unsafe { uc::uc_context_free(self.saved.as_ptr()) };
    }
}

/// Owns what hooks point to. Unlike a `Box`, it may move without voiding those pointers.
pub struct Pinned<T: ?Sized>(NonNull<T>);

impl<T: ?Sized> Pinned<T> {
    pub fn new(value: Box<T>) -> Self {
        Self(NonNull::from(Box::leak(value)))
    }

    pub fn pointer(&self) -> *mut T {
        self.0.as_ptr()
    }

    pub fn get(&mut self) -> &mut T {
        // SAFETY: hooks use their pointers only during the calls of `Detached`, which forbid a live borrow.
        unsafe { self.0.as_mut() }
    }
}

impl<T: ?Sized> Drop for Pinned<T> {
    fn drop(&mut self) {
        // SAFETY: it came from a `Box`.
        drop(unsafe { Box::from_raw(self.0.as_ptr()) });
    }
}
