//! The instructions that control the x87, and its environment in memory. See the Intel SDM, volume 1, section 8.1.10.

use trapbox_isa::Trap;
use trapbox_machine::{Arch, Registers, X87};

use super::{
    Instruction, settle,
    unit::{PENDING, STACK_FAULT, top},
    wait,
};
use crate::{
    ir::{Helper, Machine, Procedure, Reg},
    soft::{Class, Number, extended::is_denormal, sse::EXCEPTIONS},
};

/// FCW, FSW, FTW, and four of the last instruction's pointers, which are stored as zeros.
const FIELDS: usize = 7;
const REGISTER_BYTES: usize = 10;
/// With the fields at four bytes.
const LARGEST_IMAGE: usize = 4 * FIELDS + 8 * REGISTER_BYTES;

/// A tag's values.
const VALID: u16 = 0;
const ZERO: u16 = 1;
const SPECIAL: u16 = 2;
const EMPTY: u16 = 3;

pub const CONTROL_WORD: Helper = Helper { name: "control_word", run: |units, _, _| units.x87.control.into() };
pub const STATUS_WORD: Helper = Helper { name: "status_word", run: |units, _, _| units.x87.status.into() };
const SET_CONTROL_WORD: Helper = Helper {
    name: "set_control_word",
    run: |units, [control, ..], _| {
        units.x87.control = control as u16;
        settle(units.x87);
        0
    },
};
pub const FNCLEX: Helper = Helper {
    name: "fnclex",
    run: |units, _, _| {
        units.x87.status &= !(EXCEPTIONS | STACK_FAULT | PENDING);
        0
    },
};
pub const FNINIT: Helper = Helper {
    name: "fninit",
    run: |units, _, _| {
        initialize(units.x87);
        0
    },
};

/// The physical registers keep their bits.
fn initialize(state: &mut X87) {
    set_words(state, Registers::new(Arch::X86_64).x87.control, 0);
    state.in_use = 0;
}

fn set_words(state: &mut X87, control: u16, status: u16) {
    let old_top = top(state);
    state.control = control;
    state.status = status;
    let count = (top(state) + 8 - old_top) % 8;
    state.stack.rotate_left(count.into());
    settle(state);
}

pub fn without_operands(x: &mut Instruction<'_>, helper: Helper) {
    x.b.call(helper, Reg::DISCARD, &[], 0);
}

/// `fnstcw` and `fnstsw`.
pub fn store_word(x: &mut Instruction<'_>, word: Helper) {
    x.produce(|x, dst| x.b.call(word, dst, &[], 0));
}

pub fn fldcw(x: &mut Instruction<'_>) {
    wait(x);
    let control = x.read(0);
    x.b.call(SET_CONTROL_WORD, Reg::DISCARD, &[control], 0);
}

/// `fnstenv` and `fnsave`.
pub fn save(x: &mut Instruction<'_>) {
    let address = x.linear_address();
    x.b.execute(Procedure { name: "save_x87", run: save_image }, Reg::DISCARD, &[address], x.memory_bytes().into());
}

/// `fldenv` and `frstor`.
pub fn restore(x: &mut Instruction<'_>) {
    wait(x);
    let address = x.linear_address();
    x.b.execute(
        Procedure { name: "restore_x87", run: restore_image },
        Reg::DISCARD,
        &[address],
        x.memory_bytes().into(),
    );
}

/// How many bytes of an image of this size are the environment. The registers may follow.
fn environment_bytes(size: u32) -> usize {
    size as usize % (8 * REGISTER_BYTES)
}

fn tag_word(state: &X87) -> u16 {
    let tag = |physical: u8| {
        let bits = state.stack[usize::from((physical + 8 - top(state)) % 8)];
        match Number::from_extended(bits).map(|number| number.class) {
            _ if state.in_use >> physical & 1 == 0 => EMPTY,
            Some(Class::Zero) => ZERO,
            Some(Class::Finite) if !is_denormal(bits) => VALID,
            _ => SPECIAL,
        }
    };
    (0..8).map(|physical| tag(physical) << (2 * physical)).sum()
}

fn save_image(machine: &mut Machine<'_>, [address, ..]: [u64; 3], size: u32) -> Result<u64, Trap> {
    const RESERVED: u32 = 0xffff_0000;
    let state = &mut machine.state.x87;
    let [control, status, tags] = [state.control, state.status, tag_word(state)].map(|word| RESERVED | u32::from(word));
    let fields: [u32; FIELDS] = [control, status, tags, 0, 0, 0, RESERVED];
    let environment =
        fields.iter().flat_map(|field| field.to_le_bytes().into_iter().take(environment_bytes(size) / FIELDS));
    let registers = state.stack.iter().flat_map(|bits| bits.to_le_bytes().into_iter().take(REGISTER_BYTES));
    let image: Vec<u8> = environment.chain(registers).take(size as usize).collect();
    machine.bus.write(address, &image)?;
    if image.len() > environment_bytes(size) {
        initialize(state);
    } else {
        state.control |= EXCEPTIONS;
        settle(state);
    }
    Ok(0)
}

fn restore_image(machine: &mut Machine<'_>, [address, ..]: [u64; 3], size: u32) -> Result<u64, Trap> {
    let image = &mut [0; LARGEST_IMAGE][..size as usize];
    machine.bus.read(address, image)?;
    let (environment, registers) = image.split_at(environment_bytes(size));
    let field = |index: usize| {
        let offset = index * environment.len() / FIELDS;
        u16::from_le_bytes([environment[offset], environment[offset + 1]])
    };
    let state = &mut machine.state.x87;
    set_words(state, field(0), field(1));
    state.in_use = (0..8).map(|physical| u8::from(field(2) >> (2 * physical) & 3 != EMPTY) << physical).sum();
    for (register, bytes) in state.stack.iter_mut().zip(registers.chunks(REGISTER_BYTES)) {
        *register = bytes.iter().rev().fold(0, |bits, &byte| bits << 8 | u128::from(byte));
    }
    Ok(0)
}
