//! The instance of Unicorn whose blocks are one instruction each. It fetches from a copy of that instruction, so
//! it knows nothing of guest memory and no change of it needs a flush.

use std::{
    ffi::{c_int, c_uint, c_void},
    ptr,
};

use trapbox_isa::Cpu;
use trapbox_machine::{Access, DataAccess, EngineError, Exception, MemoryFault, Stop, memory::PAGE_SIZE};
use unicorn_engine::{HookType, MemType, Prot, TlbEntry};

use super::bus::{self, Bus};
use crate::{
    arch::{self, arm},
    instruction::{Effects, Instruction, LONGEST},
    processor::Processor,
    run::Run,
    sys::{CodeHook, EVERYWHERE, FillHook, Handle, InterruptHook, MemoryHook, Pinned},
};

const CODE_BUFFER: u32 = 32 << 20;
/// Addresses share the copy modulo this. Unicorn lists blocks by physical page, and walks the list to drop one.
const COPY_SIZE: usize = 64 * PAGE_SIZE as usize;
const COPY: u64 = 0;
const WINDOW: u64 = 1 << 32;
/// What follows the instruction in the copy: x86's `int3`, should Unicorn take it for a longer one.
const PADDING: u8 = 0xcc;

pub struct Executor(Pinned<State>);

struct State {
    processor: Processor,
    copy: Pinned<[u8]>,
    bus: Bus,
    refused: Option<MemoryFault>,
    /// Valid while Unicorn runs.
    run: *mut Run<'static>,
    instruction: *const Instruction,
    is_translating: bool,
    has_begun: bool,
    interrupt: Option<u32>,
}

impl Executor {
    pub fn new(cpu: &Cpu) -> Result<Self, EngineError> {
        let mut state = Pinned::new(Box::new(State {
            processor: Processor::open(cpu, crate::code_buffer_size(CODE_BUFFER))?,
            copy: Pinned::new(vec![0; COPY_SIZE].into_boxed_slice()),
            bus: Bus::default(),
            refused: None,
            run: ptr::null_mut(),
            instruction: ptr::null(),
            is_translating: false,
            has_begun: false,
            interrupt: None,
        }));
        let pointer = state.pointer();
        let State { processor: Processor { unicorn, .. }, copy, .. } = state.get();
        // SAFETY: each callback has the type of its kind of hook, and the state and the copy outlive the instance.
        unsafe {
            unicorn.map(COPY, (copy.pointer().cast(), COPY_SIZE))?;
            unicorn.map_window(WINDOW, bus::WINDOW_SIZE, Some(on_window_read), pointer.cast())?;
            for (kind, callback) in [
                (HookType::TLB_FILL, on_fill as FillHook<State> as *const ()),
                (HookType::MEM_FETCH_PROT, on_fetch as MemoryHook<State> as _),
                (HookType::MEM_READ_PROT, on_load as MemoryHook<State> as _),
                (HookType::MEM_WRITE, on_store as MemoryHook<State> as _),
                (HookType::BLOCK, on_block as CodeHook<State> as _),
                (HookType::INTR, on_interrupt as InterruptHook<State> as _),
            ] {
                unicorn.hook(kind, callback, pointer, EVERYWHERE);
            }
        }
        Ok(Self(state))
    }

    /// Drops what was translated at this address.
    pub fn forget(&mut self, address: u64) {
        let unicorn = self.0.get().processor.unicorn.detached();
        // SAFETY: the state isn't borrowed, and the one hook that this calls, a fill for a fetch, needs no run.
        unsafe { unicorn.drop_blocks_at(address) };
    }

    pub fn forget_all(&mut self) {
        self.0.get().processor.unicorn.drop_all_blocks();
    }

    /// Runs a native instruction, and returns its watched accesses.
    pub fn execute(&mut self, run: &mut Run<'_>, instruction: &Instruction) -> Result<Vec<DataAccess>, Stop> {
        let is_invalid = self.attempt(run, instruction);
        let state = self.0.get();
        if let Some(fault) = state.bus.fault {
            if state.interrupt.is_some() {
                // The rest of the instruction has run on zeros, and may have divided by them.
                state.processor.recover();
            }
            if !instruction.effects.contains(Effects::STEP) {
                self.retrace(run, instruction, fault);
            }
            return Err(Stop::Memory(fault));
        }
        if let Some(exception) = state.exception(run, instruction, is_invalid) {
            state.processor.recover();
            return Err(Stop::Exception(exception));
        }
        state.processor.store(instruction.effects, run.registers);
        Ok(if run.probes.watches.is_empty() { Vec::new() } else { state.bus.watched(run) })
    }

    /// Runs the instruction without reading back its results. Returns whether Unicorn calls it invalid.
    fn attempt(&mut self, run: &mut Run<'_>, instruction: &Instruction) -> bool {
        let state = self.0.get();
        if state.bus.reset() {
            state.processor.unicorn.flush_tlb();
        }
        let pointer = state.processor.load(run.registers);
        (state.run, state.instruction) = (ptr::from_mut(run).cast(), instruction);
        (state.has_begun, state.interrupt) = (false, None);
        let unicorn = state.processor.unicorn.detached();
        // SAFETY: `run` and `instruction` outlive the call, and neither they nor the state are used during it.
        let is_invalid = unsafe { unicorn.start(pointer) };
        self.0.get().end_translation();
        is_invalid
    }

    /// A load of several registers keeps those that it got before its fault, as the architectures allow. To leave
    /// just what the runner leaves, this runs the instruction again and refuses the bad page as the runner does.
    fn retrace(&mut self, run: &mut Run<'_>, instruction: &Instruction, fault: MemoryFault) {
        let state = self.0.get();
        state.refused = Some(fault);
        state.processor.unicorn.flush_tlb();
        self.attempt(run, instruction);
        let state = self.0.get();
        state.refused = None;
        let flags = run.registers.flags;
        state.processor.store(instruction.effects, run.registers);
        run.registers.flags = flags;
    }
}

impl State {
    fn exception(&self, run: &Run<'_>, instruction: &Instruction, is_invalid: bool) -> Option<Exception> {
        if let Some(interrupt) = self.interrupt {
            return Some(arch::exception(run.arch, interrupt, instruction, run.registers));
        }
        (!self.has_begun || is_invalid).then_some(Exception::Undefined)
    }

    /// A memory hook leaks ITSTATE just as a fill does.
    fn clear_leaked_it_state(&self, instruction: &Instruction) {
        if instruction.it_state != 0 {
            arm::clear_leaked_it_state(&self.processor.unicorn);
        }
    }

    fn fill_data(&mut self, run: &Run<'_>, instruction: &Instruction, page: u64, kind: MemType) -> Option<TlbEntry> {
        let refused = self.refused.filter(|fault| fault.address / PAGE_SIZE == run.arch.untagged(page) / PAGE_SIZE);
        let perms = match refused.map(|fault| fault.access) {
            None => Prot::READ | Prot::WRITE,
            Some(Access::Write) if kind == MemType::READ => Prot::READ,
            Some(_) => return None,
        };
        self.clear_leaked_it_state(instruction);
        Some(TlbEntry { paddr: WINDOW + self.bus.place(page), perms })
    }

    fn begin_translation(&mut self, instruction: &Instruction) {
        self.is_translating = true;
        let bytes = instruction.bytes().iter().copied().chain([PADDING; LONGEST + 1]);
        for (index, byte) in bytes.enumerate() {
            self.copy.get()[(instruction.address as usize).wrapping_add(index) % COPY_SIZE] = byte;
        }
        self.processor.unicorn.set_exit(Some(instruction.end()));
    }

    fn end_translation(&mut self) {
        if std::mem::take(&mut self.is_translating) {
            self.processor.unicorn.set_exit(None);
        }
    }
}

unsafe extern "C" fn on_fill(_: Handle, page: u64, kind: MemType, entry: *mut TlbEntry, state: *mut State) -> bool {
    let filled = match kind {
        MemType::FETCH => Some(TlbEntry { paddr: COPY + page % COPY_SIZE as u64, perms: Prot::EXEC }),
        // SAFETY: `attempt` has set the run, and nobody else uses it or the state during a hook.
        _ => unsafe { (*state).fill_data(&*(*state).run, &*(*state).instruction, page, kind) },
    };
    // SAFETY: Unicorn passes a place for the entry.
    filled.inspect(|&filled| unsafe { entry.write(filled) }).is_some()
}

/// Lets the translator read the instruction, and not whatever it branches to.
unsafe extern "C" fn on_fetch(_: Handle, _: MemType, _: u64, _: c_int, _: u64, state: *mut State) -> bool {
    // SAFETY: `attempt` has set the instruction, and nobody else uses the state during a hook.
    let (state, instruction) = unsafe { (&mut *state, &*(*state).instruction) };
    if !state.has_begun && !state.is_translating {
        state.begin_translation(instruction);
    }
    !state.has_begun
}

unsafe extern "C" fn on_block(_: Handle, _: u64, _: u32, state: *mut State) {
    // SAFETY: nobody else uses the state during a hook.
    let state = unsafe { &mut *state };
    state.end_translation();
    if std::mem::replace(&mut state.has_begun, true) {
        state.processor.unicorn.stop();
    }
}

unsafe extern "C" fn on_load(_: Handle, _: MemType, physical: u64, size: c_int, _: u64, state: *mut State) -> bool {
    // SAFETY: `attempt` has set the run, and nobody else uses it or the state during a hook.
    let (state, run, instruction) = unsafe { (&mut *state, &mut *(*state).run, &*(*state).instruction) };
    state.bus.load(run, physical - WINDOW, size as usize);
    state.clear_leaked_it_state(instruction);
    true
}

unsafe extern "C" fn on_window_read(_: Handle, offset: u64, _: c_uint, state: *mut c_void) -> u64 {
    // SAFETY: nobody else uses the state during a hook.
    unsafe { (*state.cast::<State>()).bus.loaded_piece(offset) }
}

unsafe extern "C" fn on_store(
    _: Handle,
    _: MemType,
    physical: u64,
    size: c_int,
    value: u64,
    state: *mut State,
) -> bool {
    // SAFETY: as in `on_load`.
    let (state, run, instruction) = unsafe { (&mut *state, &mut *(*state).run, &*(*state).instruction) };
    state.bus.store(run, physical - WINDOW, size as usize, value);
    state.clear_leaked_it_state(instruction);
    true
}

unsafe extern "C" fn on_interrupt(_: Handle, interrupt: u32, state: *mut State) {
    // SAFETY: nobody else uses the state during a hook.
    let state = unsafe { &mut *state };
    state.interrupt = Some(interrupt);
    state.processor.unicorn.stop();
}
