//! Exception flags and control bits of SSE and the x87.
//!
//! Unicorn's softfloat collects the flags but never shows them in MXCSR or the status word. They are moved there
//! whenever the guest or the caller could look.

use std::ffi::c_int;

use trapbox_isa::x86_64::StackUse;
use trapbox_machine::{Exception, Registers, X87};
use unicorn_engine::RegisterX86 as Id;

use super::opcodes::{self, Repair};
use crate::{
    instruction::{Effects, Instruction},
    sys::{Context, Unicorn},
};

/// Where a context has softfloat's state for each unit, and where that has its flags and its flush-to-zero switch.
const X87_SOFTFLOAT: usize = 816;
const SSE_SOFTFLOAT: usize = 848;
const SOFTFLOAT_FLAGS: usize = 2;
const SOFTFLOAT_FLUSH: usize = 4;

/// The six exceptions, as flags of both units and as masks of the x87.
const EXCEPTIONS: u32 = 0x3f;
const MXCSR_MASKS_SHIFT: u32 = 7;
const MXCSR_FLUSH: u32 = 1 << 15;
pub const MXCSR_DENORMALS_ARE_ZERO: u32 = 1 << 6;
const INEXACT: u32 = 0x20;
const X87_ZERO_DIVIDE: u32 = 4;
const X87_TOP: u32 = 7 << 11;
/// The x87's error summary and busy bits.
const X87_PENDING: u32 = 0x8080;

pub struct Floats {
    context: Context,
    /// As last written or published.
    mxcsr: u32,
    x87_control: u32,
    /// Before a division.
    x87_status: u32,
}

fn read(unicorn: &Unicorn, id: Id) -> u32 {
    unicorn.read_word(id as c_int) as u32
}

/// Softfloat's flags in the order of x86.
fn exception_flags(softfloat: u8) -> u32 {
    const FLUSHED: u8 = 0x80;
    const UNDERFLOW_AND_INEXACT: u32 = 0x30;
    u32::from(softfloat & 0x3d) | if softfloat & FLUSHED != 0 { UNDERFLOW_AND_INEXACT } else { 0 }
}

impl Floats {
    pub fn new(context: Context) -> Self {
        Self { context, mxcsr: 0, x87_control: 0, x87_status: 0 }
    }

    pub fn may_trap(&self) -> bool {
        self.unmasked_sse() != 0 || self.x87_control & EXCEPTIONS != EXCEPTIONS
    }

    fn unmasked_sse(&self) -> u32 {
        !self.mxcsr >> MXCSR_MASKS_SHIFT & EXCEPTIONS
    }

    pub fn load(&mut self, unicorn: &Unicorn, registers: &Registers) {
        // An instruction whose results were dropped may have left some.
        self.take_flags(unicorn);
        load_x87(unicorn, &registers.x87);
        self.x87_control = registers.x87.control.into();
        self.write_mxcsr(unicorn, registers.fp_control);
    }

    pub fn store(&mut self, unicorn: &Unicorn, effects: Effects, registers: &mut Registers) {
        if effects.contains(Effects::FLOAT) {
            self.publish(unicorn, 0);
            registers.fp_control = self.mxcsr;
        }
        if effects.contains(Effects::X87) {
            registers.x87 = read_x87(unicorn);
        }
    }

    pub fn before(&mut self, unicorn: &Unicorn, instruction: &Instruction) -> Result<(), Exception> {
        match opcodes::repair(instruction.bytes()) {
            Some(Repair::Status | Repair::Control | Repair::Environment) => {
                self.publish(unicorn, 0);
                // `Registers` has no place for the last instruction's pointers, so they must not show in a saved state.
                [Id::FIP, Id::FCS, Id::FDP, Id::FDS, Id::FOP].iter().for_each(|&id| unicorn.write(id as c_int, 0_u64));
            }
            Some(Repair::Exact) if self.mxcsr & INEXACT == 0 => _ = self.publish(unicorn, 0),
            Some(Repair::Division) => self.x87_status = read(unicorn, Id::FPSW),
            _ => {}
        }
        let unmasked = !self.x87_control & EXCEPTIONS;
        if unmasked != 0 && opcodes::waits(instruction.bytes()) && read(unicorn, Id::FPSW) & unmasked != 0 {
            return Err(Exception::FloatingPoint);
        }
        match StackUse::of(instruction.bytes()) {
            Some(stack_use) if !is_ordinary(unicorn, stack_use) => Err(Exception::Undefined),
            _ => Ok(()),
        }
    }

    pub fn after(&mut self, unicorn: &Unicorn, instruction: &Instruction) -> Result<(), Exception> {
        if instruction.effects.contains(Effects::EXTREME) && self.mxcsr & MXCSR_DENORMALS_ARE_ZERO != 0 {
            flush_result(unicorn, instruction);
        }
        let mut ignored = 0;
        match opcodes::repair(instruction.bytes()) {
            Some(Repair::Control) => return self.follow_controls(unicorn, 0),
            Some(Repair::Environment) => return self.follow_controls(unicorn, EXCEPTIONS),
            Some(Repair::Exact) => ignored = INEXACT,
            Some(Repair::Division) => {
                let kept = X87_ZERO_DIVIDE | X87_PENDING;
                unicorn.write(Id::FPSW as c_int, read(unicorn, Id::FPSW) & !kept | self.x87_status & kept);
            }
            Some(Repair::Comparison) => unicorn.write(Id::RFLAGS as c_int, read(unicorn, Id::RFLAGS) & !0x890),
            Some(Repair::Mmx) => {
                unicorn.write(Id::FPSW as c_int, read(unicorn, Id::FPSW) & !X87_TOP);
                unicorn.write(Id::FPTAG as c_int, 0_u16);
            }
            Some(Repair::Status) | None => {}
        }
        let must_look = ignored & !self.mxcsr != 0 || self.may_trap() && instruction.effects.contains(Effects::FLOAT);
        if must_look && self.publish(unicorn, ignored) & self.unmasked_sse() != 0 {
            return Err(Exception::FloatingPoint);
        }
        Ok(())
    }

    /// Takes the flags that each unit's softfloat has collected: those of SSE, then of the x87.
    fn take_flags(&mut self, unicorn: &Unicorn) -> [u32; 2] {
        self.context.save(unicorn);
        let take = |unit| std::mem::take(&mut self.context.field::<1>(unit + SOFTFLOAT_FLAGS)[0]);
        let flags = [SSE_SOFTFLOAT, X87_SOFTFLOAT].map(take);
        if flags != [0, 0] {
            self.context.restore(unicorn);
        }
        flags.map(exception_flags)
    }

    /// Moves softfloat's flags to where the guest sees them, but for the `ignored` ones of SSE. Returns those of SSE.
    fn publish(&mut self, unicorn: &Unicorn, ignored: u32) -> u32 {
        let [sse, x87] = self.take_flags(unicorn);
        if sse & !ignored & !self.mxcsr != 0 {
            self.write_mxcsr(unicorn, self.mxcsr | sse & !ignored);
        }
        if x87 != 0 {
            self.write_x87_status(unicorn, read(unicorn, Id::FPSW) | x87);
        }
        sse & !ignored
    }

    fn write_x87_status(&self, unicorn: &Unicorn, status: u32) {
        let pending = if status & !self.x87_control & EXCEPTIONS == 0 { 0 } else { X87_PENDING };
        unicorn.write(Id::FPSW as c_int, status & !X87_PENDING | pending);
    }

    fn write_mxcsr(&mut self, unicorn: &Unicorn, value: u32) {
        unicorn.write(Id::MXCSR as c_int, value);
        self.mxcsr = value;
        // Unicorn has set flush-to-zero for the wrong unit.
        self.context.save(unicorn);
        *self.context.field(SSE_SOFTFLOAT + SOFTFLOAT_FLUSH) = [u8::from(value & MXCSR_FLUSH != 0)];
        *self.context.field(X87_SOFTFLOAT + SOFTFLOAT_FLUSH) = [0];
        self.context.restore(unicorn);
    }

    /// After the guest has loaded control bits, to which `masks` are added.
    fn follow_controls(&mut self, unicorn: &Unicorn, masks: u32) -> Result<(), Exception> {
        let mxcsr = read(unicorn, Id::MXCSR);
        if mxcsr >> 16 != 0 {
            return Err(Exception::GeneralProtection);
        }
        if mxcsr != self.mxcsr || mxcsr & MXCSR_FLUSH != 0 {
            self.write_mxcsr(unicorn, mxcsr);
        }
        // The reserved bits are fixed.
        self.x87_control = read(unicorn, Id::FPCW) & 0x1f3f | 0x40 | masks;
        unicorn.write(Id::FPCW as c_int, self.x87_control);
        self.write_x87_status(unicorn, read(unicorn, Id::FPSW));
        Ok(())
    }
}

/// Unicorn sees no stack fault, and leaves a stored NaN signalling. Such cases are emulated instead.
fn is_ordinary(unicorn: &Unicorn, stack_use: StackUse) -> bool {
    let is_signalling = |value: u128| value >> 62 & 0x1_ffff == 0x1_fffe && value << 66 != 0;
    !(stack_use.faults(read(unicorn, Id::FPSW) as u16, x87_in_use(unicorn))
        || stack_use.narrows && is_signalling(unicorn.read(Id::ST0 as c_int)))
}

/// A minimum or maximum compares a denormal as zero, but Unicorn returns it as it was.
fn flush_result(unicorn: &Unicorn, instruction: &Instruction) {
    let (number, width, lanes) = opcodes::extreme_result(instruction.bytes());
    let (register, magnitude) = (Id::XMM0 as c_int + number as c_int, (1 << (width - 1)) - 1);
    let least_normal = if width == 32 { f32::MIN_POSITIVE.to_bits().into() } else { f64::MIN_POSITIVE.to_bits() };
    let flushed = (0..lanes).map(|lane| lane * width).fold(unicorn.read(register), |value, shift| {
        if value >> shift & magnitude < least_normal.into() { value & !(magnitude << shift) } else { value }
    });
    unicorn.write(register, flushed);
}

fn x87_in_use(unicorn: &Unicorn) -> u8 {
    let tags = read(unicorn, Id::FPTAG);
    (0..8).fold(0, |in_use, n| in_use | u8::from(tags >> (2 * n) & 3 != 3) << n)
}

fn load_x87(unicorn: &Unicorn, x87: &X87) {
    unicorn.write(Id::FPCW as c_int, x87.control);
    // This sets the top of the stack, which the next registers are counted from.
    unicorn.write(Id::FPSW as c_int, x87.status);
    (0..8).for_each(|n| unicorn.write(Id::ST0 as c_int + n, x87.stack[n as usize]));
    let empty = (0..8).filter(|n| x87.in_use >> n & 1 == 0).fold(0_u16, |tags, n| tags | 3 << (2 * n));
    unicorn.write(Id::FPTAG as c_int, empty);
}

fn read_x87(unicorn: &Unicorn) -> X87 {
    X87 {
        stack: std::array::from_fn(|n| unicorn.read(Id::ST0 as c_int + n as c_int)),
        control: unicorn.read_word(Id::FPCW as c_int) as u16,
        status: unicorn.read_word(Id::FPSW as c_int) as u16,
        in_use: x87_in_use(unicorn),
    }
}
