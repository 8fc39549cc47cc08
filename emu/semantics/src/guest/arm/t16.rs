//! Thumb's 16-bit instructions (A6.2). The module of each function says what the letters mean.

use super::{
    PC, SP,
    data::DataOp::*,
    memory::Transfer::*,
    table::{Table, row},
};
use crate::ir::{Condition, Shift, Size::*, UnaryOp};

#[rustfmt::skip]
pub static TABLE: Table = Table::new(&[
    // Shift (immediate), add, subtract, move and compare, A6.2.1
    row("add",         "0001 100m mmnn nddd", |t| t.data(Add)),
    row("sub",         "0001 101m mmnn nddd", |t| t.data(Sub)),
    row("add",         "0001 110i iinn nddd", |t| t.data(Add)),
    row("sub",         "0001 111i iinn nddd", |t| t.data(Sub)),
    row("lsl lsr asr", "000y yiii iimm mddd", |t| t.data(Mov)),
    row("mov",         "0010 0ddd iiii iiii", |t| t.data(Mov)),
    row("cmp",         "0010 1nnn iiii iiii", |t| t.compare(Sub)),
    row("add",         "0011 0ddd iiii iiii", |t| t.data(Add)),
    row("sub",         "0011 1ddd iiii iiii", |t| t.data(Sub)),

    // Data-processing, A6.2.2
    row("and",         "0100 0000 00mm mddd", |t| t.data(And)),
    row("eor",         "0100 0000 01mm mddd", |t| t.data(Eor)),
    row("lsl",         "0100 0000 10rr rddd", |t| t.shift_in_place(Shift::Left)),
    row("lsr",         "0100 0000 11rr rddd", |t| t.shift_in_place(Shift::Right)),
    row("asr",         "0100 0001 00rr rddd", |t| t.shift_in_place(Shift::Arithmetic)),
    row("adc",         "0100 0001 01mm mddd", |t| t.data(Adc)),
    row("sbc",         "0100 0001 10mm mddd", |t| t.data(Sbc)),
    row("ror",         "0100 0001 11rr rddd", |t| t.shift_in_place(Shift::RotateRight)),
    row("tst",         "0100 0010 00mm mnnn", |t| t.compare(And)),
    row("rsb",         "0100 0010 01nn nddd", |t| t.data(Rsb)),
    row("cmp",         "0100 0010 10mm mnnn", |t| t.compare(Sub)),
    row("cmn",         "0100 0010 11mm mnnn", |t| t.compare(Add)),
    row("orr",         "0100 0011 00mm mddd", |t| t.data(Orr)),
    row("mul",         "0100 0011 01nn nddd", |t| t.multiply(false)),
    row("bic",         "0100 0011 10mm mddd", |t| t.data(Bic)),
    row("mvn",         "0100 0011 11mm mddd", |t| t.data(Mvn)),

    // Special data instructions and branch and exchange, A6.2.3
    row("add",         "0100 0100 dmmm mddd", |t| t.add_any_registers()),
    row("cmp",         "0100 0101 nmmm mnnn", |t| t.compare(Sub)),
    row("mov",         "0100 0110 dmmm mddd", |t| t.move_any_register()),
    row("bx",          "0100 0111 0mmm m000", |t| t.bx()),
    row("blx",         "0100 0111 1mmm m000", |t| t.blx_register()),

    // Load/store single data item, A6.2.4
    row("ldr",         "0100 1ttt iiii iiii", |t| t.transfer_at(PC, Load(B32))),
    row("str",         "0101 000m mmnn nttt", |t| t.transfer(Store(B32))),
    row("strh",        "0101 001m mmnn nttt", |t| t.transfer(Store(B16))),
    row("strb",        "0101 010m mmnn nttt", |t| t.transfer(Store(B8))),
    row("ldrsb",       "0101 011m mmnn nttt", |t| t.transfer(LoadSigned(B8))),
    row("ldr",         "0101 100m mmnn nttt", |t| t.transfer(Load(B32))),
    row("ldrh",        "0101 101m mmnn nttt", |t| t.transfer(Load(B16))),
    row("ldrb",        "0101 110m mmnn nttt", |t| t.transfer(Load(B8))),
    row("ldrsh",       "0101 111m mmnn nttt", |t| t.transfer(LoadSigned(B16))),
    row("str",         "0110 0iii iinn nttt", |t| t.transfer(Store(B32))),
    row("ldr",         "0110 1iii iinn nttt", |t| t.transfer(Load(B32))),
    row("strb",        "0111 0iii iinn nttt", |t| t.transfer(Store(B8))),
    row("ldrb",        "0111 1iii iinn nttt", |t| t.transfer(Load(B8))),
    row("strh",        "1000 0iii iinn nttt", |t| t.transfer(Store(B16))),
    row("ldrh",        "1000 1iii iinn nttt", |t| t.transfer(Load(B16))),
    row("str",         "1001 0ttt iiii iiii", |t| t.transfer_at(SP, Store(B32))),
    row("ldr",         "1001 1ttt iiii iiii", |t| t.transfer_at(SP, Load(B32))),

    // Addresses from pc and sp
    row("adr",         "1010 0ddd iiii iiii", |t| t.add_constant(PC, 4 * t.field('i'))),
    row("add",         "1010 1ddd iiii iiii", |t| t.add_constant(SP, 4 * t.field('i'))),

    // Miscellaneous 16-bit instructions, A6.2.5
    row("add",         "1011 0000 0iii iiii", |t| t.add_constant(SP, 4 * t.field('i'))),
    row("sub",         "1011 0000 1iii iiii", |t| t.add_constant(SP, (4 * t.field('i')).wrapping_neg())),
    row("cbz",         "1011 00i1 iiii innn", |t| t.compare_and_branch(Condition::Equal)),
    row("cbnz",        "1011 10i1 iiii innn", |t| t.compare_and_branch(Condition::NotEqual)),
    row("sxth",        "1011 0010 00mm mddd", |t| t.extend(B16, true)),
    row("sxtb",        "1011 0010 01mm mddd", |t| t.extend(B8, true)),
    row("uxth",        "1011 0010 10mm mddd", |t| t.extend(B16, false)),
    row("uxtb",        "1011 0010 11mm mddd", |t| t.extend(B8, false)),
    row("push",        "1011 010x rrrr rrrr", |t| t.push()),
    row("pop",         "1011 110x rrrr rrrr", |t| t.pop()),
    row("setend",      "1011 0110 0101 e000", |t| t.setend()),
    row("cps",         "1011 0110 011. 0...", |t| t.nop()),
    row("rev",         "1011 1010 00mm mddd", |t| t.unary(UnaryOp::SwapBytes)),
    row("rev16",       "1011 1010 01mm mddd", |t| t.reverse_halves(Shift::RotateRight)),
    row("revsh",       "1011 1010 11mm mddd", |t| t.reverse_halves(Shift::Arithmetic)),
    row("nop yield wfe wfi sev", "1011 1111 .... 0000", |t| t.nop()),
    row("it",          "1011 1111 iiii iiii", |t| t.it()),

    // Load and store multiple, branches and the supervisor call
    row("stm",         "1100 0nnn rrrr rrrr", |t| t.transfer_low_registers(false)),
    row("ldm",         "1100 1nnn rrrr rrrr", |t| t.transfer_low_registers(true)),
    row("svc",         "1101 1111 .... ....", |t| t.svc()),
    row("b",           "1101 cccc iiii iiii", |t| t.conditional_branch(t.offset())),
    row("b",           "1110 0iii iiii iiii", |t| t.branch(t.offset())),
]);
