use trapbox_machine::{Bits, Mode};

use super::{Abi, THUMB_FRAME_POINTER, span, thumb};
use crate::{
    code::{Effect, Flow, Instruction, gather},
    frame_pointer::Record,
    registers::{FLOAT, Index, indices},
    signal::{Saved, Trampoline},
};

const FP: Index = 11;
const IP: Index = 12;
pub(super) const SP: Index = 13;
pub(super) const LR: Index = 14;
pub(super) const PC: Index = 15;

/// Past the start of a ucontext and three words about the fault. `rt_sigreturn`'s frame begins with a siginfo.
const CONTEXT: u64 = 20 + 12;
const RT_CONTEXT: u64 = 128 + CONTEXT;

pub(super) static ABI: Abi = Abi {
    integers: 16,
    float: |dwarf| match dwarf {
        256..288 => Some(dwarf - 256),
        // gcc describes a double register as its two single halves.
        64..96 if dwarf % 2 == 0 => Some((dwarf - 64) / 2),
        _ => None,
    },
    pc: Some(15),
    sp: SP,
    frame_pointer: FP,
    link: Some(LR),
    preserved: span(4, FP) | span(FLOAT + 8, FLOAT + 15),
    frame_registers: 1 << SP | 1 << FP | 1 << IP | 1 << THUMB_FRAME_POINTER,
    // gcc's, clang's (which saves other registers above it), and that of -mapcs-frame.
    records: &[
        Record { frame_pointer: -4, return_address: 0, sp: Some(4) },
        Record { frame_pointer: 0, return_address: 4, sp: None },
        Record { frame_pointer: -12, return_address: -4, sp: Some(4) },
    ],
    // mov r7, #119 or #173; svc. The kernel's own ARM trampolines repeat the number in the svc.
    trampolines: &[
        trampoline(Mode::Standard, &[119, 0x70, 0xa0, 0xe3, 0, 0, 0, 0xef], 4, CONTEXT),
        trampoline(Mode::Standard, &[173, 0x70, 0xa0, 0xe3, 0, 0, 0, 0xef], 4, RT_CONTEXT),
        trampoline(Mode::Standard, &[119, 0x70, 0xa0, 0xe3, 119, 0, 0x90, 0xef], 4, CONTEXT),
        trampoline(Mode::Standard, &[173, 0x70, 0xa0, 0xe3, 173, 0, 0x90, 0xef], 4, RT_CONTEXT),
        trampoline(Mode::Thumb, &[119, 0x27, 0, 0xdf], 2, CONTEXT),
        trampoline(Mode::Thumb, &[173, 0x27, 0, 0xdf], 2, RT_CONTEXT),
        trampoline(Mode::Thumb, &[0x4f, 0xf0, 119, 0x07, 0, 0xdf], 4, CONTEXT),
        trampoline(Mode::Thumb, &[0x4f, 0xf0, 173, 0x07, 0, 0xdf], 4, RT_CONTEXT),
    ],
    signal_context: &[Saved::Registers(0, LR), Saved::Pc, Saved::Status],
    signal_signature: None,
    call_lengths: &[4, 2],
    plt_header: Some(20),
    prologue_start: Some(prologue_start),
    decode,
};

const fn trampoline(mode: Mode, code: &'static [u8], second: u64, context: u64) -> Trampoline {
    Trampoline { mode, code, second, context }
}

/// Looks for a `push` of the link register as the second instruction. The first belongs to the function if it
/// makes room for variable arguments.
fn prologue_start(bytes: &[u8], address: u64, mode: Mode) -> Option<u64> {
    let (length, is_push, makes_room) = match (mode, bytes) {
        (Mode::Thumb, &[low, high, ref rest @ ..]) => {
            // The second half of a 32-bit instruction may look like anything.
            let is_push = high < 0xe8 && matches!(rest, [_, 0xb5, ..] | [0x2d, 0xe9, _, 0x40..=0x5f, ..]);
            let is_wide_push = matches!(rest, [0x2d, 0xe9, 0xf0 | 0xf8, 0x41..=0x4f, ..]);
            (2, is_push || is_wide_push, matches!((low, high), (0x08..=0x0f, 0xb4) | (0x81..=0x84, 0xb0)))
        }
        (Mode::Standard, [_, _, _, _, _, 0x40..=0x7f, 0x2d, 0xe9, ..]) if address.is_multiple_of(4) => {
            (4, true, matches!(bytes, [0x08..=0x0f, 0, 0x2d, 0xe9, ..] | [0x04..=0x10, 0xd0, 0x4d, 0xe2, ..]))
        }
        _ => return None,
    };
    is_push.then_some(if makes_room { address } else { address + length })
}

/// A conditional instruction counts as executed: that is one of the function's paths, and any path will do.
fn decode(bytes: &[u8], address: u64, mode: Mode) -> Option<Instruction> {
    if mode == Mode::Thumb {
        return thumb::decode(bytes, address);
    }
    let word = u32::from_le_bytes(*bytes.first_chunk().filter(|_| address.is_multiple_of(4))?);
    let target = address.wrapping_add_signed(8 + 4 * word.signed_bits(23, 0)) & 0xffff_ffff;
    let flow = match (word >> 28, word & 0x0fff_ffff) {
        (15, 0x0a00_0000..0x0c00_0000) | (_, 0x0b00_0000..0x0c00_0000) => Flow::Call(Some(target)),
        (15, _) => Flow::Next,
        (14, 0x0a00_0000..0x0b00_0000) => Flow::Jump(target),
        (_, 0x0a00_0000..0x0b00_0000) => Flow::Branch(target),
        (_, 0x012f_ff1e) => Flow::Return(LR),
        (14, 0x012f_ff10..0x012f_ff20) => Flow::Indirect,
        (_, 0x012f_ff30..0x012f_ff40) => Flow::Call(None),
        _ if word & 0xfff0_00f0 == 0xe7f0_00f0 => Flow::Stop,
        _ => return Some(with_pc_writes(4, effects(word))),
    };
    Some(Instruction::with_flow(4, flow))
}

fn effects(word: u32) -> Vec<Effect> {
    let [base, target, operand] = [16, 12, 0].map(|low| word.bits(low + 3, low) as Index);
    let immediate = i64::from(word.bits(7, 0).rotate_right(2 * word.bits(11, 8)));
    let is_load = word.bit(20);
    match word.bits(27, 20) {
        0x28 | 0x29 => vec![Effect::Add { to: target, from: base, amount: immediate }],
        0x24 | 0x25 => vec![Effect::Add { to: target, from: base, amount: -immediate }],
        0x1a if word.bits(11, 4) == 0 => vec![Effect::Add { to: target, from: operand, amount: 0 }],
        0x80..=0x9f => multiple(word, word.bits(15, 0)),
        opcode @ 0x40..=0x5f if opcode & 4 == 0 => {
            Indexing::of_arm(word, word.bits(11, 0)).transfer(is_load, &[target], base)
        }
        // ldrd, strd
        _ if word & 0x0e50_00d0 == 0x0040_00d0 => {
            let indexing = Indexing::of_arm(word, gather(word, &[(11, 8, 4), (3, 0, 0)]));
            indexing.transfer(!word.bit(5), &[target, target | 1], base)
        }
        0xc0..=0xdf => vector_list(word),
        // Comparisons, hints and multiplications have other things in the target's place.
        0x10..=0x17 | 0x31..=0x33 | 0x35..=0x37 => Vec::new(),
        0x00..=0x1f if word & 0x90 == 0x90 => Vec::new(),
        0x00..=0x3f => vec![Effect::Lose(target)],
        0x60..=0x7f if is_load && word & 0x10 == 0 => vec![Effect::Lose(target)],
        _ => Vec::new(),
    }
}

/// Gives an instruction the flow that its write to the pc amounts to.
pub(super) fn with_pc_writes(length: u8, effects: Vec<Effect>) -> Instruction {
    let flow = effects.iter().find_map(|effect| match *effect {
        Effect::Load { register: PC, base: SP | FP, .. } => Some(Flow::Return(PC)),
        Effect::Add { to: PC, from: LR, amount: 0 } => Some(Flow::Return(LR)),
        Effect::Load { register: PC, .. } | Effect::Add { to: PC, .. } | Effect::Lose(PC) => Some(Flow::Indirect),
        _ => None,
    });
    Instruction { length, effects, flow: flow.unwrap_or(Flow::Next) }
}

/// `ldm` and `stm`, whose other fields are the same in ARM and in 32-bit Thumb.
pub(super) fn multiple(word: u32, registers: u32) -> Vec<Effect> {
    let [is_before, is_up, writes_back, is_load] = [24, 23, 21, 20].map(|bit| word.bit(bit));
    let (base, size) = (word.bits(19, 16) as Index, 4 * i64::from(registers.count_ones()));
    let lowest = if is_up { 0 } else { -size } + if is_before == is_up { 4 } else { 0 };
    let moves = indices(registers.into()).zip((lowest..).step_by(4));
    let moves = moves.map(|(register, offset)| Effect::transfer(is_load, register, base, offset));
    moves.chain(writes_back.then_some(Effect::adjust(base, if is_up { size } else { -size }))).collect()
}

/// `vpush`, `vpop` and their kin, which are the same in ARM and in Thumb.
pub(super) fn vector_list(word: u32) -> Vec<Effect> {
    let size = 4 * i64::from(word.bits(7, 0));
    let adjust = Effect::adjust(word.bits(19, 16) as Index, if word.bit(23) { size } else { -size });
    if word.bit(21) { vec![adjust] } else { Vec::new() }
}

pub(super) struct Indexing {
    pub is_before: bool,
    pub is_up: bool,
    pub writes_back: bool,
    pub distance: u32,
}

impl Indexing {
    pub fn of_arm(word: u32, distance: u32) -> Self {
        let [is_before, is_up, writes_back] = [24, 23, 21].map(|bit| word.bit(bit));
        Self { is_before, is_up, writes_back: writes_back || !is_before, distance }
    }

    pub fn transfer(&self, is_load: bool, registers: &[Index], base: Index) -> Vec<Effect> {
        let offset = if self.is_up { i64::from(self.distance) } else { -i64::from(self.distance) };
        let first = if self.is_before { offset } else { 0 };
        let moves = registers.iter().zip([first, first + 4]);
        let moves = moves.map(|(&register, offset)| Effect::transfer(is_load, register, base, offset));
        moves.chain(self.writes_back.then_some(Effect::adjust(base, offset))).collect()
    }
}
