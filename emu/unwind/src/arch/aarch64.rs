use trapbox_machine::{Bits, Mode};

use super::{Abi, span};
use crate::{
    code::{Effect, Flow, Instruction},
    frame_pointer::Record,
    registers::{FLOAT, Index},
    signal::{Saved, Trampoline},
};

const FP: Index = 29;
const LR: Index = 30;
const SP: Index = 31;

pub(super) static ABI: Abi = Abi {
    integers: 32,
    float: |dwarf| matches!(dwarf, 64..96).then(|| dwarf - 64),
    pc: Some(32),
    sp: SP,
    frame_pointer: FP,
    link: Some(LR),
    preserved: span(19, FP) | span(FLOAT + 8, FLOAT + 15),
    frame_registers: 1 << SP | 1 << FP,
    // gcc puts the record at the bottom of the frame and clang near its top, so it says nothing of the stack pointer.
    records: &[Record { frame_pointer: 0, return_address: 8, sp: None }],
    // mov x8, #139; svc #0. Past a siginfo, the start of a ucontext and the fault address.
    trampolines: &[Trampoline {
        mode: Mode::Standard,
        code: &[0x68, 0x11, 0x80, 0xd2, 0x01, 0x00, 0x00, 0xd4],
        second: 4,
        context: 128 + 176 + 8,
    }],
    signal_context: &[Saved::Registers(0, SP), Saved::Pc],
    // The magic number and the size of the floating-point record.
    signal_signature: Some((128 + 176 + 288, 528 << 32 | 0x4650_8001)),
    call_lengths: &[4],
    plt_header: Some(32),
    prologue_start: None,
    decode,
};

fn decode(bytes: &[u8], address: u64, _: Mode) -> Option<Instruction> {
    let word = u32::from_le_bytes(*bytes.first_chunk()?);
    Some(Instruction { length: 4, effects: effects(word), flow: flow(word, address) })
}

fn flow(word: u32, address: u64) -> Flow {
    let target = |high, low| address.wrapping_add_signed(4 * word.signed_bits(high, low));
    match word {
        _ if word & 0xfc00_0000 == 0x1400_0000 => Flow::Jump(target(25, 0)),
        _ if word & 0xfc00_0000 == 0x9400_0000 => Flow::Call(Some(target(25, 0))),
        _ if word & 0xff00_0000 == 0x5400_0000 || word & 0x7e00_0000 == 0x3400_0000 => Flow::Branch(target(23, 5)),
        _ if word & 0x7e00_0000 == 0x3600_0000 => Flow::Branch(target(18, 5)),
        // ret, retaa, retab, br x30
        0xd65f_03c0 | 0xd65f_0bff | 0xd65f_0fff | 0xd61f_03c0 => Flow::Return(LR),
        _ if word & 0xfeff_0000 == 0xd63f_0000 => Flow::Call(None),
        _ if word & 0xfe00_0000 == 0xd600_0000 => Flow::Indirect,
        // udf, brk, hlt
        0..=0xffff | 0xd420_0000..=0xd45f_ffff => Flow::Stop,
        _ => Flow::Next,
    }
}

fn effects(word: u32) -> Vec<Effect> {
    let (target, base) = (word.bits(4, 0) as Index, word.bits(9, 5) as Index);
    let (is_load, is_vector) = (word.bit(22), word.bit(26));
    if word & 0xbf80_0000 == 0x9100_0000 {
        let amount = i64::from(word.bits(21, 10)) << (12 * word.bits(22, 22));
        vec![Effect::Add { to: target, from: base, amount: if word >> 30 == 3 { -amount } else { amount } }]
    } else if word & 0x3a00_0000 == 0x2800_0000 {
        // A pair.
        let scale = if is_vector { 4 << (word >> 30) } else { 4 << (word >> 31) };
        let registers = [target, word.bits(14, 10) as Index];
        let registers = if word >> 30 == 2 && !is_vector { &registers[..] } else { &[] };
        transfer(is_load, registers, base, scale * word.signed_bits(21, 15), word.bits(24, 23))
    } else if word & 0xff80_0000 == 0xf900_0000 {
        transfer(is_load, &[target], base, 8 * i64::from(word.bits(21, 10)), 0)
    } else if word & 0x3b20_0000 == 0x3800_0000 {
        // One register, with a signed offset.
        let registers = if word & 0xc480_0000 == 0xc000_0000 { &[target][..] } else { &[] };
        transfer(is_load, registers, base, word.signed_bits(20, 12), word.bits(11, 10))
    } else if word & 0xffe0_ffe0 == 0xaa00_03e0 && target != SP && word.bits(20, 16) != 31 {
        vec![Effect::Add { to: target, from: word.bits(20, 16) as Index, amount: 0 }]
    } else {
        // Extended add and sub, logic with an immediate, and SVE's addvl can also write sp.
        let adds = word & 0x3fe0_0000 == 0x0b20_0000 || word & 0xffa0_f800 == 0x0420_5000;
        let masks = word & 0x1f80_0000 == 0x1200_0000 && word.bits(30, 29) != 3;
        if target == SP && (adds || masks) { vec![Effect::Lose(SP)] } else { Vec::new() }
    }
}

/// `indexing` is 1 for post-indexed and 3 for pre-indexed, in both encodings.
fn transfer(is_load: bool, registers: &[Index], base: Index, offset: i64, indexing: u32) -> Vec<Effect> {
    let first = if indexing == 1 { 0 } else { offset };
    // As data, register 31 is zero.
    let moves = registers.iter().zip([first, first + 8]).filter(|(register, _)| **register != SP);
    let moves = moves.map(|(&register, offset)| Effect::transfer(is_load, register, base, offset));
    moves.chain((indexing & 1 == 1).then_some(Effect::adjust(base, offset))).collect()
}
