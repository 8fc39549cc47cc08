use trapbox_machine::{Bits, Mode};

use super::{Abi, span};
use crate::{
    code::{Effect, Flow, Instruction, gather},
    frame_pointer::Record,
    registers::{FLOAT, Index},
    signal::{Saved, Trampoline},
};

const RA: Index = 1;
const SP: Index = 2;
const FP: Index = 8;
const SAVED: u64 = span(8, 9) | span(18, 27);

pub(super) static ABI: Abi = Abi {
    integers: 32,
    float: |dwarf| matches!(dwarf, 32..64).then(|| dwarf - 32),
    pc: None,
    sp: SP,
    frame_pointer: FP,
    link: Some(RA),
    preserved: span(3, 4) | SAVED | SAVED << FLOAT,
    frame_registers: 1 << SP | 1 << FP,
    records: &[Record { frame_pointer: -16, return_address: -8, sp: Some(0) }],
    // li a7, 139; ecall. Past a siginfo and the start of a ucontext.
    trampolines: &[Trampoline {
        mode: Mode::Standard,
        code: &[0x93, 0x08, 0xb0, 0x08, 0x73, 0x00, 0x00, 0x00],
        second: 4,
        context: 128 + 176,
    }],
    signal_context: &[Saved::Pc, Saved::Registers(1, 31)],
    signal_signature: None,
    call_lengths: &[4, 2],
    plt_header: Some(0),
    prologue_start: None,
    decode,
};

fn decode(bytes: &[u8], address: u64, _: Mode) -> Option<Instruction> {
    let half = u16::from_le_bytes(*bytes.first_chunk()?);
    if half & 3 != 3 {
        return Some(compressed(half.into(), address));
    }
    let word = u32::from_le_bytes(*bytes.first_chunk()?);
    let [rd, rs1, rs2] = [7, 15, 20].map(|low| word.bits(low + 4, low) as Index);
    let immediate = word.signed_bits(31, 20);
    let target = |pieces, width: u32| address.wrapping_add_signed(gather(word, pieces).signed_bits(width - 1, 0));
    let effect = |effect| Instruction::with_effects(4, [effect]);
    let flow = |flow| Instruction::with_flow(4, flow);
    Some(match (word & 0x7f, word.bits(14, 12)) {
        (0x13, 0) => effect(Effect::Add { to: rd, from: rs1, amount: immediate }),
        (0x03, 3) => effect(Effect::Load { register: rd, base: rs1, offset: immediate }),
        (0x23, 3) => effect(Effect::Store {
            register: rs2,
            base: rs1,
            offset: gather(word, &[(31, 25, 5), (11, 7, 0)]).signed_bits(11, 0),
        }),
        (0x63, _) => flow(Flow::Branch(target(&[(31, 31, 12), (30, 25, 5), (11, 8, 1), (7, 7, 11)], 13))),
        (0x6f, _) => {
            let target = target(&[(31, 31, 20), (30, 21, 1), (20, 20, 11), (19, 12, 12)], 21);
            flow(match rd {
                0 => Flow::Jump(target),
                RA => Flow::Call(Some(target)),
                // Millicode, which moves the stack pointer for its caller.
                _ => Flow::Stop,
            })
        }
        (0x67, _) => flow(jump_through(rd, rs1)),
        // ebreak, unimp
        _ if word == 0x0010_0073 || word == 0xc000_1073 => flow(Flow::Stop),
        (0x03 | 0x13 | 0x17 | 0x1b | 0x33 | 0x37 | 0x3b, _) => effect(Effect::Lose(rd)),
        _ => flow(Flow::Next),
    })
}

fn jump_through(rd: Index, rs1: Index) -> Flow {
    match (rd, rs1) {
        (0, RA) => Flow::Return(RA),
        (0, _) => Flow::Indirect,
        (RA, _) => Flow::Call(None),
        _ => Flow::Stop,
    }
}

fn compressed(half: u32, address: u64) -> Instruction {
    let (rd, rs2) = (half.bits(11, 7) as Index, half.bits(6, 2) as Index);
    let unsigned = |pieces| i64::from(gather(half, pieces));
    let target = |pieces, width: u32| address.wrapping_add_signed(gather(half, pieces).signed_bits(width - 1, 0));
    let effect = |effect| Instruction::with_effects(2, [effect]);
    let flow = |flow| Instruction::with_flow(2, flow);
    match (half & 3, half >> 13) {
        _ if half == 0 || half == 0x9002 => flow(Flow::Stop),
        (0, 0) => {
            let amount = unsigned(&[(12, 11, 4), (10, 7, 6), (6, 6, 2), (5, 5, 3)]);
            effect(Effect::Add { to: 8 + half.bits(4, 2) as Index, from: SP, amount })
        }
        (1, 0) => effect(Effect::adjust(rd, gather(half, &[(12, 12, 5), (6, 2, 0)]).signed_bits(5, 0))),
        (1, 3) if rd == SP => {
            let pieces = [(12, 12, 9), (6, 6, 4), (5, 5, 6), (4, 3, 7), (2, 2, 5)];
            effect(Effect::adjust(SP, gather(half, &pieces).signed_bits(9, 0)))
        }
        (1, 5) => {
            let pieces =
                &[(12, 12, 11), (11, 11, 4), (10, 9, 8), (8, 8, 10), (7, 7, 6), (6, 6, 7), (5, 3, 1), (2, 2, 5)];
            flow(Flow::Jump(target(pieces, 12)))
        }
        (1, 6 | 7) => flow(Flow::Branch(target(&[(12, 12, 8), (11, 10, 3), (6, 5, 6), (4, 3, 1), (2, 2, 5)], 9))),
        (2, 3) => {
            effect(Effect::Load { register: rd, base: SP, offset: unsigned(&[(12, 12, 5), (6, 5, 3), (4, 2, 6)]) })
        }
        (2, 7) => effect(Effect::Store { register: rs2, base: SP, offset: unsigned(&[(12, 10, 3), (9, 7, 6)]) }),
        (2, 4) if rs2 == 0 => flow(jump_through(half.bits(12, 12) as Index, rd)),
        (2, 4) if !half.bit(12) => effect(Effect::Add { to: rd, from: rs2, amount: 0 }),
        (1, 1..=3) | (2, 0 | 2 | 4) => effect(Effect::Lose(rd)),
        _ => flow(Flow::Next),
    }
}
