//! That no instruction is left out. The comparison with qemu-user judges what they do.

use trapbox_isa::Cpu;
use trapbox_machine::{Arch, Mode};

use super::FRONT_END;
use crate::{
    Fetched,
    ir::{Listing, Op, validate},
};

/// All short encodings, and each long one's opcode and functions with `zero` and with other registers as operands.
fn encodings() -> impl Iterator<Item = u32> {
    let short = (0..1 << 16).filter(|half| half & 3 != 3);
    let major_opcodes = [0x03, 0x07, 0x0f, 0x13, 0x17, 0x1b, 0x23, 0x27, 0x2f, 0x33, 0x37, 0x3b]
        .into_iter()
        .chain([0x43, 0x47, 0x4b, 0x4f, 0x53, 0x63, 0x67, 0x6f, 0x73]);
    let long = major_opcodes.flat_map(|opcode| (0..1 << 15).map(move |n| n >> 3 << 20 | (n & 7) << 12 | opcode));
    let with_registers = |word: u32| [word, word | 10 << 15 | 10 << 7];
    short.chain(long.flat_map(with_registers))
}

#[test]
fn an_instruction_has_valid_operations_and_traps_only_if_it_is_illegal() {
    let cpu = Cpu::parse(Arch::Riscv64, "max").unwrap();
    let mut builder = FRONT_END.builder();
    for word in encodings() {
        let bytes = &word.to_le_bytes();
        let at = 0x1000.into();
        let fetched = Fetched { cpu: &cpu, at, bytes, starts_block: true, is_guarded: false, strict_alignment: false };
        builder.start_block(false);
        FRONT_END.translate(&mut builder, &fetched).unwrap();
        assert_eq!(validate(&builder.ops), Ok(()), "{word:#x}\n{}", Listing(&builder.ops));
        let trap = builder.ops.iter().find_map(|op| if let Op::Trap(None, trap) = op { Some(*trap) } else { None });
        assert_eq!(trap, cpu.legality(Mode::Standard, bytes).err(), "{word:#x}");
    }
}
