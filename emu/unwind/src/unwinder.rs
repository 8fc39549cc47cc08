//! Which method is tried when, and when a walk ends.

use std::cell::Cell;

use trapbox_loader::Contents;
use trapbox_machine::{Arch, Mode};

use crate::{CodeAddress, End, Frame, Method, Module, Process, Registers, code, exidx, signal};

/// Instructions that one walk may decode, so that hostile code can't make it slow.
const FUEL: u32 = 1 << 23;

/// Walks the stacks of one stopped process.
pub struct Unwinder<'a> {
    pub(crate) process: &'a dyn Process,
    methods: u32,
    address_bits: u32,
    max_frames: usize,
    fuel: Cell<u32>,
}

/// A caller, before it has been checked.
struct Step {
    registers: Registers,
    method: Method,
    is_interrupted: bool,
}

impl Step {
    fn to_caller(registers: Registers, method: Method) -> Self {
        Self { registers, method, is_interrupted: false }
    }
}

impl<'a> Unwinder<'a> {
    /// An unwinder that may use every method.
    pub fn new(process: &'a dyn Process) -> Self {
        Self { process, methods: u32::MAX, address_bits: 48, max_frames: 1 << 20, fuel: Cell::new(FUEL) }
    }

    /// Permits only these methods. The order in which they are tried is fixed.
    pub fn methods(self, methods: impl IntoIterator<Item = Method>) -> Self {
        Self { methods: methods.into_iter().fold(0, |mask, method| mask | 1 << method as u32), ..self }
    }

    /// On aarch64, the width of an address, above which a signed return address has its code. The default is 48.
    pub fn address_bits(self, bits: u32) -> Self {
        Self { address_bits: bits.clamp(1, 64), ..self }
    }

    /// Ends a walk with [`End::TooDeep`] after this many frames. The default is 1,048,576.
    pub fn max_frames(self, count: usize) -> Self {
        Self { max_frames: count, ..self }
    }

    /// The frames of the thread that has these registers, innermost first.
    pub fn walk(&self, registers: Registers) -> Walk<'_> {
        self.fuel.set(FUEL);
        self.walk_from(self.frame(Step { registers, method: Method::Registers, is_interrupted: true }))
    }

    /// For trapbox itself: the caller of one frame.
    #[doc(hidden)]
    pub fn caller(&self, frame: &Frame) -> Result<Frame, End> {
        let address = frame.address.for_lookup();
        let module = self.process.module(address);
        let step = match self.by_signal(frame).or_else(|| self.by_table(frame, module.as_ref()?)) {
            Some(Ok(step)) if step.method == Method::Exidx && frame.is_interrupted() => self.vet_exidx(frame, step)?,
            Some(Ok(step)) => step,
            None if module.as_ref().is_some_and(|module| module.is_entry_code(address)) => return Err(End::Outermost),
            None => self.without_table(frame, module.as_ref())?,
            Some(Err(error @ (End::BadTable(_) | End::UnknownRegister(_) | End::NoUnwindInfo(_)))) => {
                self.without_table(frame, module.as_ref()).map_err(|_| error)?
            }
            Some(Err(error)) => return Err(error),
        };
        let caller = self.frame(step);
        match caller.address {
            // A thread may start with zero for its link. On the stack of any other function, a zero may be an overrun.
            CodeAddress::Return(0) => {
                let is_entry = module.is_some_and(|module| module.is_entry_code(address));
                let is_first = is_entry || caller.registers.sp() == frame.registers.sp();
                Err(if is_first { End::Outermost } else { End::BadReturnAddress(0) })
            }
            CodeAddress::Return(pc) if !self.process.is_code(pc - 1) && !self.process.is_code(pc) => {
                Err(End::BadReturnAddress(pc))
            }
            _ if identity(&caller) == identity(frame) => Err(End::Cycle),
            _ => Ok(caller),
        }
    }

    fn permits(&self, method: Method) -> bool {
        self.methods >> method as u32 & 1 != 0
    }

    fn frame(&self, Step { registers, method, is_interrupted }: Step) -> Frame {
        let is_trampoline = signal::trampoline(self.process, &registers, is_interrupted).is_some();
        // No call leads to a trampoline, so the byte before it belongs to something else.
        let kind = if is_interrupted || is_trampoline { CodeAddress::Instruction } else { CodeAddress::Return };
        let address = kind(registers.pc);
        let is_marked = |module: Module| matches!(module.rules(Method::EhFrame, address.for_lookup()), Ok(Some(rules)) if rules.is_signal());
        let is_signal = is_trampoline || self.process.module(address.for_lookup()).is_some_and(is_marked);
        Frame { address, method, is_signal, registers }
    }

    /// The kernel's layout comes before a table's account of it: aarch64's vDSO describes only a frame record.
    fn by_signal(&self, frame: &Frame) -> Option<Result<Step, End>> {
        if !frame.is_signal || !self.permits(Method::Signal) {
            return None;
        }
        let trampoline = signal::trampoline(self.process, &frame.registers, true)?;
        let registers = signal::interrupted(self.process, trampoline, &frame.registers);
        Some(registers.map(|registers| Step { registers, method: Method::Signal, is_interrupted: true }))
    }

    /// The answer of the first table that gives one, else the first table's trouble.
    fn by_table(&self, frame: &Frame, module: &Module) -> Option<Result<Step, End>> {
        let mut trouble = None;
        for method in [Method::EhFrame, Method::DebugFrame, Method::Exidx].into_iter().filter(|it| self.permits(*it)) {
            let step =
                if method == Method::Exidx { self.by_exidx(frame, module) } else { self.by_cfi(frame, module, method) };
            match step {
                Ok(Some(step)) => return Some(Ok(step)),
                Ok(None) => {}
                Err(End::Outermost) => return Some(Err(End::Outermost)),
                Err(error) => trouble = trouble.or(Some(error)),
            }
        }
        trouble.map(Err)
    }

    fn by_cfi(&self, frame: &Frame, module: &Module, method: Method) -> Result<Option<Step>, End> {
        let Some(rules) = module.rules(method, frame.address.for_lookup())? else { return Ok(None) };
        let mut registers = rules.apply(self.process, &frame.registers)?;
        if rules.is_return_signed() {
            registers.pc = self.strip(registers.arch, registers.pc);
        }
        Ok(Some(Step { registers, method, is_interrupted: rules.is_signal() }))
    }

    fn by_exidx(&self, frame: &Frame, module: &Module) -> Result<Option<Step>, End> {
        let Some(program) = module.exidx_program(frame.address.for_lookup())? else { return Ok(None) };
        let registers = exidx::run(&program, self.process, &frame.registers)?;
        Ok(Some(Step { registers, method: Method::Exidx, is_interrupted: frame.is_signal }))
    }

    /// EXIDX doesn't describe prologues and epilogues, so the code has the last word on an interrupted frame.
    fn vet_exidx(&self, frame: &Frame, step: Step) -> Result<Step, End> {
        match code::read(self, frame).filter(|_| !frame.is_signal) {
            Some(reading) if place(&reading.caller) != place(&step.registers) => match self.permits(Method::Code) {
                true => Ok(Step::to_caller(reading.caller, Method::Code)),
                false => Err(End::NoUnwindInfo(frame.registers.pc)),
            },
            // A register that isn't saved yet, or is restored already, has its right value only in the reading.
            Some(reading) => Ok(Step { registers: reading.caller, ..step }),
            None => Ok(step),
        }
    }

    fn without_table(&self, frame: &Frame, module: Option<&Module>) -> Result<Step, End> {
        let (registers, pc) = (&frame.registers, frame.registers.pc);
        let none = End::NoUnwindInfo(pc);
        let step = |registers, methods: &[Method]| {
            let method = methods.iter().find(|method| self.permits(**method)).ok_or_else(|| none.clone())?;
            Ok(Step::to_caller(registers, *method))
        };
        if frame.is_signal || !(self.permits(Method::FramePointer) || self.permits(Method::Code)) {
            return Err(none);
        }
        if frame.is_interrupted() && (!self.process.is_code(pc) || module.is_some_and(|it| it.is_in_plt_entry(pc))) {
            return step(self.at_entry(registers).ok_or_else(|| none.clone())?, &[Method::Code, Method::FramePointer]);
        }
        // A function that keeps no record leaves its caller's in the register, and to follow that would lose a frame.
        match code::read(self, frame) {
            Some(code::Reading { caller, used_frame_pointer }) => {
                let has_record = used_frame_pointer || self.keeps_frame_pointer(registers, &caller);
                match (has_record, frame.is_interrupted()) {
                    (true, _) => step(caller, &[Method::FramePointer, Method::Code]),
                    (false, true) => step(caller, &[Method::Code, Method::FramePointer]),
                    (false, false) => step(caller, &[Method::Code]),
                }
            }
            None if frame.is_interrupted() => step(self.link_or_record(frame)?, &[Method::FramePointer]),
            None => step(self.follow_record(registers)?, &[Method::FramePointer]),
        }
    }

    /// Removes an authentication code.
    pub(crate) fn strip(&self, arch: Arch, pointer: u64) -> u64 {
        if arch == Arch::Aarch64 { pointer & u64::MAX >> (64 - self.address_bits) } else { pointer }
    }

    /// What a return address that no table vouches for must satisfy.
    pub(crate) fn is_return_site(&self, caller: &Registers) -> bool {
        self.process.is_code(caller.pc.wrapping_sub(1)) && code::call_before(self.process, caller).is_some()
            || self.process.is_code(caller.pc) && signal::trampoline(self.process, caller, false).is_some()
    }

    pub(crate) fn spend_fuel(&self) -> bool {
        self.fuel.get().checked_sub(1).map(|left| self.fuel.set(left)).is_some()
    }
}

// For trapbox itself, which knows some frames from another source.
#[doc(hidden)]
impl Unwinder<'_> {
    pub fn frame_at(&self, registers: Registers, is_interrupted: bool) -> Frame {
        self.frame(Step { registers, method: Method::Registers, is_interrupted })
    }

    /// For a pc that was recorded without its Thumb bit.
    pub fn frame_in_either_mode(&self, mut registers: Registers, is_interrupted: bool) -> Frame {
        if registers.arch == Arch::Arm {
            let pc = registers.pc;
            let contents = self.process.module(pc).and_then(|it| it.binary()?.contents_at(it.file_address(pc)));
            registers.mode = Mode::Thumb;
            let is_thumb = if is_interrupted {
                contents != Some(Contents::Code(Mode::Standard))
            } else {
                self.is_return_site(&registers)
            };
            registers.jump(if is_thumb { Mode::Thumb.pointer_to(pc) } else { pc });
        }
        self.frame_at(registers, is_interrupted)
    }

    /// Whether a call instruction ends at this pointer. On arm its low bit selects Thumb.
    pub fn follows_call(&self, arch: Arch, pointer: u64) -> bool {
        let mut registers = Registers::unknown(arch, 0);
        registers.jump(pointer);
        self.is_return_site(&registers)
    }

    /// The same for the address of a frame.
    pub fn was_left_by_call(&self, frame: &Frame) -> bool {
        self.is_return_site(&frame.registers)
    }

    pub fn instructions_read(&self) -> usize {
        (FUEL - self.fuel.get()) as usize
    }

    pub fn walk_from(&self, frame: Frame) -> Walk<'_> {
        Walk { unwinder: self, landmark: identity(&frame), next: Ok(frame), count: 0 }
    }

    /// What the tables say, unchecked, with the return address as the pc. `None` where none covers the frame.
    pub fn claim(&self, frame: &Frame) -> Option<Result<Frame, End>> {
        let step = self.by_table(frame, &self.process.module(frame.address.for_lookup())?)?;
        Some(step.map(|Step { registers, method, is_interrupted }| Frame {
            address: CodeAddress::Return(registers.pc),
            method,
            is_signal: is_interrupted,
            registers,
        }))
    }
}

fn place(registers: &Registers) -> (u64, Option<u64>) {
    (registers.pc, registers.sp())
}

type Identity = (CodeAddress, Option<u64>);

fn identity(frame: &Frame) -> Identity {
    (frame.address, frame.registers.sp().or_else(|| frame.registers.at(frame.registers.frame_pointer())))
}

/// The frames of one stack. When they run out, [`Walk::end`] says why.
pub struct Walk<'a> {
    unwinder: &'a Unwinder<'a>,
    next: Result<Frame, End>,
    count: usize,
    /// Renewed at each power of two, so that a cycle of any length comes round to it.
    landmark: Identity,
}

impl Walk<'_> {
    /// Why there are no more frames; `None` while there are.
    pub fn end(&self) -> Option<&End> {
        self.next.as_ref().err()
    }
}

impl Iterator for Walk<'_> {
    type Item = Frame;

    fn next(&mut self) -> Option<Frame> {
        let frame = self.next.as_ref().ok()?;
        self.count += 1;
        if self.count.is_power_of_two() {
            self.landmark = identity(frame);
        }
        let caller = match self.unwinder.caller(frame) {
            Ok(caller) if identity(&caller) == self.landmark => Err(End::Cycle),
            Ok(_) if self.count >= self.unwinder.max_frames => Err(End::TooDeep),
            caller => caller,
        };
        std::mem::replace(&mut self.next, caller).ok()
    }
}
