//! Each compressed instruction (C and Zcb) as the full one that it stands for.

use crate::guest::{Bits, require};

const LOAD: u32 = 0x03;
const LOAD_FLOAT: u32 = 0x07;
const IMMEDIATE: u32 = 0x13;
const IMMEDIATE_WORD: u32 = 0x1b;
const STORE: u32 = 0x23;
const STORE_FLOAT: u32 = 0x27;
const REGISTER: u32 = 0x33;
const LUI: u32 = 0x37;
const REGISTER_WORD: u32 = 0x3b;
const BRANCH: u32 = 0x63;
const JALR: u32 = 0x67;
const JAL: u32 = 0x6f;
const SP: u32 = 2;

/// The I type. With a register and `funct7 << 5` as the immediate, the R type.
fn with_immediate(opcode: u32, funct3: u32, rd: u32, rs1: u32, immediate: u32) -> u32 {
    immediate << 20 | rs1 << 15 | funct3 << 12 | rd << 7 | opcode
}

fn store(opcode: u32, funct3: u32, base: u32, src: u32, offset: u32) -> u32 {
    with_immediate(opcode, funct3, offset & 31, base, offset & !31 | src)
}

/// Gathers the instruction's bits from `high` down into the places that the manual lists for them.
fn gather(half: u32, high: u32, places: &[u32]) -> u32 {
    places.iter().zip((0..=high).rev()).fold(0, |value, (place, from)| value | half.bits(from, from) << place)
}

/// The top bit of an immediate, extended from `place` up.
fn sign(half: u32, place: u32) -> u32 {
    (half.signed_bits(12, 12) as u32) << place
}

pub fn expand(half: u32) -> Option<u32> {
    match half & 3 {
        0 => quadrant_0(half),
        1 => quadrant_1(half),
        _ => quadrant_2(half),
    }
}

fn quadrant_0(half: u32) -> Option<u32> {
    let (data, base, middle) = (8 + half.bits(4, 2), 8 + half.bits(9, 7), half.bits(12, 10) << 3);
    let (word, double) = (middle | gather(half, 6, &[2, 6]), middle | half.bits(6, 5) << 6);
    let (byte, halfword) = (gather(half, 6, &[0, 1]), half.bits(5, 5) << 1);
    Some(match (half.bits(15, 13), half.bits(12, 10)) {
        (0, _) => {
            let offset = gather(half, 12, &[5, 4, 9, 8, 7, 6, 2, 3]);
            require(offset != 0)?;
            with_immediate(IMMEDIATE, 0, data, SP, offset)
        }
        (1, _) => with_immediate(LOAD_FLOAT, 3, data, base, double),
        (2, _) => with_immediate(LOAD, 2, data, base, word),
        (3, _) => with_immediate(LOAD, 3, data, base, double),
        (4, 0) => with_immediate(LOAD, 4, data, base, byte),
        (4, 1) => with_immediate(LOAD, if half.bit(6) { 1 } else { 5 }, data, base, halfword),
        (4, 2) => store(STORE, 0, base, data, byte),
        (4, 3) if !half.bit(6) => store(STORE, 1, base, data, halfword),
        (5, _) => store(STORE_FLOAT, 3, base, data, double),
        (6, _) => store(STORE, 2, base, data, word),
        (7, _) => store(STORE, 3, base, data, double),
        _ => return None,
    })
}

fn quadrant_1(half: u32) -> Option<u32> {
    let (rd, immediate) = (half.bits(11, 7), sign(half, 5) | half.bits(6, 2));
    Some(match half.bits(15, 13) {
        0 => with_immediate(IMMEDIATE, 0, rd, rd, immediate),
        1 if rd != 0 => with_immediate(IMMEDIATE_WORD, 0, rd, rd, immediate),
        2 => with_immediate(IMMEDIATE, 0, rd, 0, immediate),
        3 if immediate != 0 && rd == SP => {
            with_immediate(IMMEDIATE, 0, SP, SP, sign(half, 9) | gather(half, 6, &[4, 6, 8, 7, 5]))
        }
        3 if immediate != 0 => immediate << 12 | rd << 7 | LUI,
        4 => arithmetic(half, immediate)?,
        5 => {
            let offset = sign(half, 11) | gather(half, 11, &[4, 9, 8, 10, 6, 7, 3, 2, 1, 5]);
            offset & 0x800f_f000 | offset.bits(10, 1) << 21 | offset.bits(11, 11) << 20 | JAL
        }
        6 | 7 => {
            let offset = sign(half, 8) | half.bits(11, 10) << 3 | gather(half, 6, &[7, 6, 2, 1, 5]);
            store(BRANCH, half.bits(13, 13), 8 + half.bits(9, 7), 0, offset | offset.bits(11, 11))
        }
        _ => return None,
    })
}

fn arithmetic(half: u32, immediate: u32) -> Option<u32> {
    let (rd, rs2) = (8 + half.bits(9, 7), 8 + half.bits(4, 2));
    let (opcode, funct3, operand) = match (half.bits(11, 10), half.bit(12), half.bits(6, 5)) {
        (0, ..) => (IMMEDIATE, 5, immediate & 63),
        (1, ..) => (IMMEDIATE, 5, 0x400 | immediate & 63),
        (2, ..) => (IMMEDIATE, 7, immediate),
        (_, false, 0) => (REGISTER, 0, 0x400 | rs2),
        (_, false, 1) => (REGISTER, 4, rs2),
        (_, false, 2) => (REGISTER, 6, rs2),
        (_, false, _) => (REGISTER, 7, rs2),
        (_, true, 0) => (REGISTER_WORD, 0, 0x400 | rs2),
        (_, true, 1) => (REGISTER_WORD, 0, rs2),
        (_, true, 2) => (REGISTER, 0, 0x20 | rs2),
        // zext.b, sext.b, zext.h, sext.h, zext.w and not
        _ => *[
            (IMMEDIATE, 7, 0xff),
            (IMMEDIATE, 1, 0x604),
            (REGISTER_WORD, 4, 0x80),
            (IMMEDIATE, 1, 0x605),
            (REGISTER_WORD, 0, 0x80),
            (IMMEDIATE, 4, 0xfff),
        ]
        .get(half.bits(4, 2) as usize)?,
    };
    Some(with_immediate(opcode, funct3, rd, rd, operand))
}

fn quadrant_2(half: u32) -> Option<u32> {
    let (rd, rs2, high) = (half.bits(11, 7), half.bits(6, 2), half.bits(12, 12) << 5);
    let load_double = high | half.bits(6, 5) << 3 | half.bits(4, 2) << 6;
    let store_double = half.bits(12, 10) << 3 | half.bits(9, 7) << 6;
    Some(match half.bits(15, 13) {
        0 => with_immediate(IMMEDIATE, 1, rd, rd, high | rs2),
        1 => with_immediate(LOAD_FLOAT, 3, rd, SP, load_double),
        2 if rd != 0 => with_immediate(LOAD, 2, rd, SP, high | half.bits(6, 4) << 2 | half.bits(3, 2) << 6),
        3 if rd != 0 => with_immediate(LOAD, 3, rd, SP, load_double),
        4 if rs2 != 0 => with_immediate(REGISTER, 0, rd, if half.bit(12) { rd } else { 0 }, rs2),
        4 if rd != 0 => with_immediate(JALR, 0, half.bits(12, 12), rd, 0),
        5 => store(STORE_FLOAT, 3, SP, rs2, store_double),
        6 => store(STORE, 2, SP, rs2, half.bits(12, 9) << 2 | half.bits(8, 7) << 6),
        7 => store(STORE, 3, SP, rs2, store_double),
        _ => return None,
    })
}
