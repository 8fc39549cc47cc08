//! Hints, barriers, cache maintenance and system registers, as Linux leaves them to a program, and the instructions
//! that rearrange the flags.

use trapbox_isa::aarch64_identity::{self as identity, COUNTER_HERTZ, ZEROED_BYTES};
use trapbox_machine::Bits;

use super::{
    Instruction, NZCV_SHIFT, nothing,
    table::{Row, rows},
};
use crate::{
    guest::atomic,
    ir::{
        Accesses, BinaryOp, Builder,
        CacheMaintenance::{self, CleanDataLine, InvalidateInstructionLine},
        Condition, Flags, Helper, Op, Operand, Query, Reg, Shift, Size, Source, Test, Usage, Width,
    },
    soft::arm::fpcr,
};

pub const ROWS: &[Row] = rows! {
    // Hints. Waiting may end early for no reason, and `bti` only matters to the branch that leads to it.
    "hint nop yield wfe wfi sev sevl bti" "1101010100 0 00 011 0010 CRm op2 11111" nothing();
    "wfet" "1101010100 0 00 011 0001 0000 000 Rd" nothing();
    "wfit" "1101010100 0 00 011 0001 0000 001 Rd" nothing();

    // Barriers
    "clrex" "1101010100 0 00 011 0011 CRm 010 11111" clear_exclusive();
    "ssbb pssbb" "1101010100 0 00 011 0011 0x00 100 11111" nothing();
    "dsb" "1101010100 0 00 011 0011 CRm 100 11111" data_synchronization_barrier();
    "dmb" "1101010100 0 00 011 0011 CRm 101 11111" data_memory_barrier();
    "isb" "1101010100 0 00 011 0011 CRm 110 11111" instruction_synchronization_barrier();
    "sb" "1101010100 0 00 011 0011 0000 111 11111" nothing();

    // PSTATE, rotate right into flags, and evaluate into flags
    "cfinv" "1101010100 0 00 000 0100 0000 000 11111" invert_carry();
    "xaflag" "1101010100 0 00 000 0100 0000 001 11111" convert_flags(FROM_EXTERNAL_FORMAT);
    "axflag" "1101010100 0 00 000 0100 0000 010 11111" convert_flags(TO_EXTERNAL_FORMAT);
    "msr (ssbs)" "1101010100 0 00 011 0100 CRm 001 11111" set_state_bit(SSBS);
    "msr (dit)" "1101010100 0 00 011 0100 CRm 010 11111" set_state_bit(DIT);
    "rmif" "1 0 1 11010000 imm6 00001 Rn 0 mask" rotate_into_flags();
    "setf8" "0 0 1 11010000 000000 0 0010 Rn 0 1101" evaluate_into_flags(Size::B8);
    "setf16" "0 0 1 11010000 000000 1 0010 Rn 0 1101" evaluate_into_flags(Size::B16);

    // System instructions: op0, op1, CRn, CRm and op2
    "dc (zva)" "1101010100 0 01 011 0111 0100 001 Rt" zero_block();
    "ic (ivau)" "1101010100 0 01 011 0111 0101 001 Rt" maintain(InvalidateInstructionLine);
    "dc (cvac)" "1101010100 0 01 011 0111 1010 001 Rt" maintain(CleanDataLine);
    "dc (cvau)" "1101010100 0 01 011 0111 1011 001 Rt" maintain(CleanDataLine);
    "dc (cvap)" "1101010100 0 01 011 0111 1100 001 Rt" maintain(CleanDataLine);
    "dc (cvadp)" "1101010100 0 01 011 0111 1101 001 Rt" maintain(CleanDataLine);
    "dc (civac)" "1101010100 0 01 011 0111 1110 001 Rt" maintain(CleanDataLine);

    // System register move, likewise
    "mrs (midr_el1, id_aa64isar0_el1 and their kin)" "1101010100 1 11 000 0000 CRm op2 Rt" read_identity();
    "mrs (ctr_el0)" "1101010100 1 11 011 0000 0000 001 Rt" read_cache_type();
    "mrs (dczid_el0)" "1101010100 1 11 011 0000 0000 111 Rt" read_constant((ZEROED_BYTES / 4).ilog2().into());
    "mrs (rndr, rndrrs)" "1101010100 1 11 011 0010 0100 00x Rt" read_random();
    "mrs (nzcv)" "1101010100 1 11 011 0100 0010 000 Rt" read_flags();
    "msr (nzcv)" "1101010100 0 11 011 0100 0010 000 Rt" write_flags();
    "mrs (dit)" "1101010100 1 11 011 0100 0010 101 Rt" read_state_bit(DIT);
    "msr (dit)" "1101010100 0 11 011 0100 0010 101 Rt" write_state_bit(DIT);
    "mrs (ssbs)" "1101010100 1 11 011 0100 0010 110 Rt" read_state_bit(SSBS);
    "msr (ssbs)" "1101010100 0 11 011 0100 0010 110 Rt" write_state_bit(SSBS);
    "mrs (fpcr)" "1101010100 1 11 011 0100 0100 000 Rt" read(Reg::FLOAT_CONTROL);
    "msr (fpcr)" "1101010100 0 11 011 0100 0100 000 Rt" write_float_controls();
    "mrs (fpsr)" "1101010100 1 11 011 0100 0100 001 Rt" read_float_status();
    "msr (fpsr)" "1101010100 0 11 011 0100 0100 001 Rt" write_float_status();
    "mrs (tpidr_el0)" "1101010100 1 11 011 1101 0000 010 Rt" read(Reg::THREAD_POINTERS[0]);
    "msr (tpidr_el0)" "1101010100 0 11 011 1101 0000 010 Rt" write(Reg::THREAD_POINTERS[0]);
    "mrs (tpidrro_el0)" "1101010100 1 11 011 1101 0000 011 Rt" read_constant(0);
    "mrs (cntfrq_el0)" "1101010100 1 11 011 1110 0000 000 Rt" read_constant(COUNTER_HERTZ);
    "mrs (cntvct_el0, cntvctss_el0)" "1101010100 1 11 011 1110 0000 x10 Rt" read_counter();
};

/// Bits of PSTATE that bear only on timing. Their registers have them in the same places.
const SSBS: u64 = 1 << 12;
const DIT: u64 = 1 << 24;

/// FPCR's Len and Stride, and FPSR's N, Z, C and V, mean nothing here. A CPU that has AArch32 keeps them for that.
const LEN_AND_STRIDE: u64 = 0x37 << 16;
/// The bits that would make exceptions trap aren't among these: as on most CPUs, they stay zero.
const WRITABLE_CONTROLS: u64 = fpcr::AHP | fpcr::DN | fpcr::FZ | fpcr::RMODE | LEN_AND_STRIDE;
/// N, Z, C, V and QC, and the six cumulative exceptions.
const WRITABLE_STATUS: i64 = 0xf800_009f;

/// These two take and give the bits of [`Flags`], as a comparison of floats sets them.
const FROM_EXTERNAL_FORMAT: Helper = Helper {
    name: "xaflag",
    run: |_, [bits, ..], _| {
        let old = Flags::from_bits_truncate(bits as u8);
        let new = match (old.contains(Flags::Z), old.contains(Flags::C)) {
            (false, false) => Flags::N,
            (false, true) => Flags::C,
            (true, false) => Flags::C | Flags::V,
            (true, true) => Flags::Z | Flags::C,
        };
        new.bits().into()
    },
};
const TO_EXTERNAL_FORMAT: Helper = Helper {
    name: "axflag",
    run: |_, [bits, ..], _| {
        let old = Flags::from_bits_truncate(bits as u8);
        if old.contains(Flags::V) { Flags::Z } else { old & (Flags::Z | Flags::C) }.bits().into()
    },
};

fn clear_exclusive(b: &mut Builder, _: Instruction) {
    atomic::clear_reservation(b);
}

/// The low bits of CRm say what it orders. Their reserved value counts as everything.
fn barrier(i: Instruction) -> (Accesses, Accesses) {
    match i.bits(9, 8) {
        0b01 => (Accesses::LOADS, Accesses::all()),
        0b10 => (Accesses::STORES, Accesses::STORES),
        _ => (Accesses::all(), Accesses::all()),
    }
}

fn data_memory_barrier(b: &mut Builder, i: Instruction) {
    let (earlier, later) = barrier(i);
    b.push(Op::Fence { earlier, later });
}

/// It completes cache maintenance only if it covers both loads and stores.
fn data_synchronization_barrier(b: &mut Builder, i: Instruction) {
    let (earlier, later) = barrier(i);
    if earlier.is_all() {
        b.push(Op::Maintain { operation: CacheMaintenance::Complete, address: Reg::ZERO });
    }
    b.push(Op::Fence { earlier, later });
}

fn instruction_synchronization_barrier(b: &mut Builder, _: Instruction) {
    b.push(Op::SynchronizeContext);
}

/// `change` finds the bits of [`Flags`] in the first temporary, and leaves the new ones there.
fn change_flags(b: &mut Builder, change: impl FnOnce(&mut Builder)) {
    b.push(Op::GetFlags { dst: Reg::T0 });
    change(b);
    b.push(Op::SetFlags(Reg::T0.into()));
}

fn invert_carry(b: &mut Builder, _: Instruction) {
    b.push(Op::SetIf { dst: Reg::T0, test: Test::Flags(Condition::Below) });
    b.push(Op::SetFlag { flag: Flags::C, src: Reg::T0, bit: 0 });
}

fn convert_flags(b: &mut Builder, _: Instruction, conversion: Helper) {
    change_flags(b, |b| b.call(conversion, Reg::T0, &[Reg::T0], 0));
}

fn rotate_into_flags(b: &mut Builder, i: Instruction) {
    change_flags(b, |b| {
        b.binary(BinaryOp::Shift(Shift::RotateRight), Width::Full, Reg::T1, i.rn().source(), i64::from(i.bits(20, 15)));
        b.merge(Width::Full, Reg::T0, Reg::T1.into(), i.bits(3, 0).into());
    });
}

/// V says whether the next bit differs from the sign. C stays.
fn evaluate_into_flags(b: &mut Builder, i: Instruction, size: Size) {
    let src = i.rn().source();
    b.binary(BinaryOp::Xor, Width::Full, Reg::T0, src, Operand::Shifted(src, Shift::Left, 1));
    b.flags_of_result(size, src);
    b.push(Op::SetFlag { flag: Flags::V, src: Reg::T0, bit: size.bits() });
}

/// To the low bit of CRm.
fn set_state_bit(b: &mut Builder, i: Instruction, bit: u64) {
    b.merge(Width::Full, Reg::OTHER_FLAGS, (-i64::from(i.bit(8))).into(), bit);
}

fn read_state_bit(b: &mut Builder, i: Instruction, bit: u64) {
    b.and(i.rt().destination(), Reg::OTHER_FLAGS, bit as i64);
}

fn write_state_bit(b: &mut Builder, i: Instruction, bit: u64) {
    b.merge(Width::Full, Reg::OTHER_FLAGS, i.rt().source().into(), bit);
}

fn zero_block(b: &mut Builder, i: Instruction) {
    let address = i.rt().source();
    // A fault names the address as it was given.
    b.locate(Usage::MayWrite, address, 0, 1);
    b.and(Reg::T0, address, -i64::from(ZEROED_BYTES));
    b.locate(Usage::Write, Reg::T0, 0, ZEROED_BYTES);
    for offset in (0..ZEROED_BYTES).step_by(16) {
        b.push(Op::StoreVector { src: Source::ZERO, bytes: 16, offset });
    }
}

fn maintain(b: &mut Builder, i: Instruction, operation: CacheMaintenance) {
    let address = i.rt().source();
    b.locate(Usage::MayRead, address, 0, 1);
    b.push(Op::Maintain { operation, address });
}

fn read(b: &mut Builder, i: Instruction, register: Reg) {
    b.set(i.rt().destination(), register);
}

fn write(b: &mut Builder, i: Instruction, register: Reg) {
    b.set(register, i.rt().source());
}

fn read_constant(b: &mut Builder, i: Instruction, value: u64) {
    b.set(i.rt().destination(), value as i64);
}

fn read_identity(b: &mut Builder, i: Instruction) {
    read_constant(b, i, identity::id_register(i.cpu, i.bits(11, 8), i.bits(7, 5)));
}

fn read_cache_type(b: &mut Builder, i: Instruction) {
    read_constant(b, i, identity::cache_type(i.cpu));
}

fn read_random(b: &mut Builder, i: Instruction) {
    b.push(Op::Ask { dst: i.rt().destination(), query: Query::Random });
    // Clear flags mean success.
    b.push(Op::SetFlags(0.into()));
}

fn read_counter(b: &mut Builder, i: Instruction) {
    b.push(Op::Ask { dst: i.rt().destination(), query: Query::Counter { hertz: COUNTER_HERTZ } });
}

fn read_flags(b: &mut Builder, i: Instruction) {
    let dst = i.rt().destination();
    b.push(Op::GetFlags { dst: Reg::T0 });
    b.push(Op::Field { width: Width::Full, dst, src: Reg::T0, from: 0, length: 4, to: NZCV_SHIFT, signed: false });
}

fn write_flags(b: &mut Builder, i: Instruction) {
    b.push(Op::SetFlags(Operand::Shifted(i.rt().source(), Shift::Right, NZCV_SHIFT)));
}

fn write_float_controls(b: &mut Builder, i: Instruction) {
    let writable = if i.cpu.has("fp16") { WRITABLE_CONTROLS | fpcr::FZ16 } else { WRITABLE_CONTROLS };
    b.and(Reg::FLOAT_CONTROL, i.rt().source(), writable as i64);
    b.float_controls_changed();
}

fn read_float_status(b: &mut Builder, i: Instruction) {
    b.push(Op::CollectFloatFlags);
    read(b, i, Reg::FLOAT_STATUS);
}

fn write_float_status(b: &mut Builder, i: Instruction) {
    b.and(Reg::FLOAT_STATUS, i.rt().source(), WRITABLE_STATUS);
    b.push(Op::ForgetFloatFlags);
}
