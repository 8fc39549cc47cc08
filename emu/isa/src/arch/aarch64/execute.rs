//! The A64 instructions that engines decline.

use trapbox_machine::Registers;

use super::{
    SP,
    atomic::{self, Atomic},
    bti,
    extensions::{CSSC, DIT, HBC, PAUTH, SSBS},
    identity::{self, COUNTER_HERTZ, LINE_SIZE},
    pauth::{self, Key},
    system::{self, CNTFRQ, CNTVCT, CNTVCTSS, CTR, DCZID, RNDR, RNDRRS},
};
use crate::{
    Trap,
    arch::arm::condition,
    bits::{Bits, sign_extend, word},
    decode::Kind,
    execute::Step,
};

const LR: usize = 30;

pub fn execute(step: &mut Step) -> Result<(), Trap> {
    step.check_legal()?;
    let word = word(step.bytes).ok_or(Trap::Undefined)?;
    atomic::check_stack_pointer(word, step.registers)?;
    let is_ours = |atomic: &Atomic| step.decoded.kind == Kind::Special || atomic.is_misaligned(step.registers);
    let atomic = Atomic::decode(word).filter(is_ours);
    match step.decoded.needs {
        _ if let Some(atomic) = atomic => atomic.execute(step)?,
        SSBS => state_bit(step.registers, word, 12),
        DIT => state_bit(step.registers, word, 24),
        _ if step.decoded.kind == Kind::Special && word >> 22 == 0x354 => system(step, word)?,
        PAUTH => authentication(step, word)?,
        CSSC => short_compare_or_count(step.registers, word),
        HBC if condition::holds(word.bits(3, 0), step.registers.flags) => {
            step.next = step.registers.pc.wrapping_add_signed(word.signed_bits(23, 5) * 4);
        }
        HBC => {}
        _ => return Err(step.not_emulated()),
    }
    // The platform doesn't say whether this page is guarded, so `braa` gets the more lenient type.
    let btype = if step.cpu.has("bti") { bti::type_after(word, false) } else { 0 };
    step.registers.flags = step.registers.flags & !bti::MASK | u64::from(btype) << bti::SHIFT;
    Ok(())
}

/// Where number 31 is the zero register.
pub fn get(registers: &Registers, number: usize) -> u64 {
    if number == SP { 0 } else { registers.gpr[number] }
}

pub fn set(registers: &mut Registers, number: usize, value: u64) {
    if number != SP {
        registers.gpr[number] = value;
    }
}

/// As in Linux, an address in the kernel's half keeps its top byte.
pub fn without_tag(pointer: u64) -> u64 {
    pointer & sign_extend(pointer, 56) as u64
}

fn system(step: &mut Step, word: u32) -> Result<(), Trap> {
    let name = system::name(word);
    let value = match name {
        (0, 3, 2, ..) => {
            hint(step.registers, word.bits(11, 5));
            return Ok(());
        }
        // Waiting may end early for no reason.
        (0, ..) => return Ok(()),
        (1, ..) => return Err(step.not_emulated()),
        CTR => identity::cache_type(step.cpu),
        DCZID => (LINE_SIZE / 4).ilog2().into(),
        CNTFRQ => COUNTER_HERTZ,
        CNTVCT | CNTVCTSS => step.ticks(COUNTER_HERTZ),
        RNDR | RNDRRS => {
            // Clear flags mean success.
            step.registers.flags &= !0xf000_0000;
            step.platform.random()
        }
        _ => identity::id_register(step.cpu, name),
    };
    set(step.registers, word.register(0), value);
    Ok(())
}

/// `mrs` and `msr` of a bit of PSTATE that bears only on timing. Its register has it at the same position.
fn state_bit(registers: &mut Registers, word: u32, position: u32) {
    let bit = 1 << position;
    let value = match (word.bit(21), word.bits(20, 19)) {
        (true, _) => return set(registers, word.register(0), registers.flags & bit),
        (false, 0) => u64::from(word.bits(8, 8)) << position,
        (false, _) => get(registers, word.register(0)),
    };
    registers.flags = registers.flags & !bit | value & bit;
}

fn hint(registers: &mut Registers, number: u32) {
    let gpr = &mut registers.gpr;
    let (register, modifier) = match number {
        7 => return gpr[LR] = pauth::strip(gpr[LR]),
        8..=14 => (17, gpr[16]),
        24..=31 => (LR, if number.bit(0) { gpr[SP] } else { 0 }),
        _ => return,
    };
    let operation = if number.bit(2) { pauth::authenticate } else { pauth::sign };
    gpr[register] = operation(gpr[register], modifier, Key::from_bits(number.bits(1, 1)));
}

fn authentication(step: &mut Step, word: u32) -> Result<(), Trap> {
    let registers = &mut *step.registers;
    let (rd, rn) = (word.register(0), word.register(5));
    let result = match word >> 24 {
        0x9a => pauth::generic_code(get(registers, rn), registers.gpr[word.register(16)]),
        0xda if word.bit(14) => pauth::strip(get(registers, rd)),
        0xda => {
            let operation = if word.bit(12) { pauth::authenticate } else { pauth::sign };
            let modifier = if word.bit(13) { 0 } else { registers.gpr[rn] };
            operation(get(registers, rd), modifier, Key::from_bits(word.bits(11, 10)))
        }
        0xf8 => load_authenticated(step, word)?,
        _ => {
            branch_authenticated(step, word);
            return Ok(());
        }
    };
    set(step.registers, rd, result);
    Ok(())
}

fn load_authenticated(step: &mut Step, word: u32) -> Result<u64, Trap> {
    let (base, key) = (word.register(5), Key::from_bits(2 | word.bits(23, 23)));
    let offset = sign_extend((word.bits(22, 22) << 9 | word.bits(20, 12)).into(), 10) * 8;
    let address = pauth::authenticate(step.registers.gpr[base], 0, key).wrapping_add_signed(offset);
    let value = step.load(without_tag(address), 8)?;
    if word.bit(11) {
        step.registers.gpr[base] = address;
    }
    Ok(value as u64)
}

fn branch_authenticated(step: &mut Step, word: u32) {
    let registers = &mut *step.registers;
    let (pointer, modifier) = if word.bit(22) {
        (registers.gpr[LR], registers.gpr[SP])
    } else {
        (get(registers, word.register(5)), if word.bit(24) { registers.gpr[word.register(0)] } else { 0 })
    };
    if word.bit(21) {
        registers.gpr[LR] = step.next;
    }
    step.next = sign_extend(pauth::authenticate(pointer, modifier, Key::from_bits(word.bits(10, 10))), 56) as u64;
}

/// FEAT_CSSC.
fn short_compare_or_count(registers: &mut Registers, word: u32) {
    let width = if word.bit(31) { 64 } else { 32 };
    let mask = u64::MAX >> (64 - width);
    let signed = |value| sign_extend(value, width);
    let a = get(registers, word.register(5)) & mask;
    // Two bits choose: the smaller, and unsigned.
    let compare = |b: u64, choice: u32| {
        let a_is_less = if choice.bit(0) { a < b & mask } else { signed(a) < signed(b) };
        if a_is_less == choice.bit(1) { a } else { b }
    };
    let result = match (word.bits(30, 24), word.bits(15, 10)) {
        (0x11, _) if word.bit(18) => compare(word.bits(17, 10).into(), word.bits(19, 18)),
        (0x11, _) => compare(word.signed_bits(17, 10) as u64, word.bits(19, 18)),
        (0x1a, _) => compare(get(registers, word.register(16)), word.bits(11, 10)),
        (_, 6) => a.trailing_zeros().min(width).into(),
        (_, 7) => a.count_ones().into(),
        _ => signed(a).unsigned_abs(),
    };
    set(registers, word.register(0), result & mask);
}
