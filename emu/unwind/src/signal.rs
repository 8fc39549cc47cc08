//! Signal frames, recognised by their trampoline's instructions, so that they need no table.

use trapbox_machine::Mode;

use crate::{End, Process, Registers, registers::Index};

/// The instructions that ask Linux to return from a handler.
pub(crate) struct Trampoline {
    pub mode: Mode,
    pub code: &'static [u8],
    /// Where in `code` its second instruction begins.
    pub second: u64,
    /// From the stack pointer to the saved registers.
    pub context: u64,
}

/// A part of the saved registers, which are a word each.
#[derive(Clone, Copy)]
pub(crate) enum Saved {
    /// From the first to the last.
    Registers(Index, Index),
    Pc,
    /// arm's CPSR, after the pc.
    Status,
}

/// The trampoline that a frame is in. Only an interrupted one can be past its first instruction.
pub(crate) fn trampoline(
    process: &dyn Process,
    registers: &Registers,
    is_interrupted: bool,
) -> Option<&'static Trampoline> {
    let candidates = registers.abi().trampolines.iter().filter(|trampoline| trampoline.mode == registers.mode);
    let mut buffer = [0; 16];
    let code = process.code(registers.pc, &mut buffer);
    if code.is_empty() {
        return by_signature(process, registers);
    }
    let at_start = candidates.clone().find(|trampoline| code.starts_with(trampoline.code));
    let mut at_second = candidates.filter(|it| is_interrupted && code.starts_with(&it.code[it.second as usize..]));
    at_start.or_else(|| {
        at_second.find(|it| process.code(registers.pc.wrapping_sub(it.second), &mut [0; 16]).starts_with(it.code))
    })
}

/// For a trampoline that can't be read, as the vDSO in qemu's cores can't.
fn by_signature(process: &dyn Process, registers: &Registers) -> Option<&'static Trampoline> {
    let (offset, signature) = registers.abi().signal_signature?;
    let is_signed = process.number(registers.sp()?.wrapping_add(offset), 8) == Ok(signature);
    registers.abi().trampolines.first().filter(|_| is_signed && process.is_code(registers.pc))
}

/// The registers that the signal interrupted.
pub(crate) fn interrupted(
    process: &dyn Process,
    trampoline: &Trampoline,
    callee: &Registers,
) -> Result<Registers, End> {
    const THUMB_STATE: u64 = 1 << 5;
    let (arch, abi) = (callee.arch, callee.abi());
    let mut address = callee.require(abi.sp)?.wrapping_add(trampoline.context);
    let mut next = || {
        let word = process.word(arch, address);
        address = address.wrapping_add(arch.word_size() as u64);
        word
    };
    let mut registers = Registers::unknown(arch, 0);
    for saved in abi.signal_context {
        match *saved {
            Saved::Registers(first, last) => {
                for index in first..=last {
                    registers.put(index, Some(next()?));
                }
            }
            Saved::Pc => registers.pc = next()?,
            Saved::Status if next()? & THUMB_STATE != 0 => registers.mode = Mode::Thumb,
            Saved::Status => {}
        }
    }
    Ok(registers)
}
