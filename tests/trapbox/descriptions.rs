//! What `trapbox_isa::describe` says of an instruction, against the disassemblers and against what it does when it runs.

use std::collections::BTreeMap;

use trapbox_isa::{Cpu, Extent, Operation, describe, disassemble};
use trapbox_machine::{Access, Arch, Mode, Registers, Slot};
use trapbox_semantics::{
    ExecutionState, Fetched, FrontEnd, Position,
    ir::{Op, Reg, Target},
};

use crate::random_code::{Chance, Encodings, SLOT, modes, setting};

/// The integer registers that the instruction's operations write, and its fixed target. `None` where they don't show.
fn effects(cpu: &Cpu, mode: Mode, bytes: &[u8]) -> Option<(u32, Option<u64>)> {
    let front_end = FrontEnd::of(cpu.arch());
    let at = Position { pc: SLOT, state: ExecutionState((mode == Mode::Thumb).into()) };
    let mut builder = front_end.builder();
    let fetched = Fetched { cpu, at, bytes, starts_block: true, is_guarded: false, strict_alignment: false };
    front_end.translate(&mut builder, &fetched)?;
    if builder.ops.iter().any(|op| matches!(op, Op::Trap(None, _) | Op::Execute(_))) {
        return None;
    }
    // A front end may keep other state in the words that its guest has no register for.
    let is_named = |reg: &Reg| cpu.arch().registers().iter().any(|it| matches!(it.slot, Slot::Gpr(n) if n == reg.0));
    let written = builder.ops.iter().filter_map(Op::destination).filter(is_named);
    let target = builder.ops.iter().find_map(|op| match op {
        Op::JumpIf(_, target) | Op::Jump(Target::Fixed(target), Some(_)) => Some(target.pc),
        _ => None,
    });
    Some((written.fold(0, |set, reg| set | 1 << reg.0), target))
}

fn agrees_with_front_end(arch: Arch) {
    let cpu = Cpu::parse(arch, "max").unwrap();
    let count = setting("TRAPBOX_CASES", 5000) as usize;
    let mut chance = Chance::new(setting("TRAPBOX_SEED", 1));
    let mut differences = BTreeMap::new();
    for &mode in modes(arch) {
        let mut encodings = Encodings::explore(&cpu, mode, 4 * count, &mut chance);
        let mut compared = 0;
        for _ in 0..count {
            let encoding = encodings.next(false, &mut chance);
            let Some((written, target)) = effects(&cpu, mode, &encoding.bytes) else { continue };
            let described = describe(arch, mode, &encoding.bytes, SLOT).unwrap();
            compared += 1;
            if described.written != written || described.target().is_some_and(|found| Some(found) != target) {
                let difference =
                    format!("{} {:02x?}: {written:x} {target:x?}, not {described:x?}", encoding.text, encoding.bytes);
                differences.entry(encoding.mnemonic().to_owned()).or_insert(difference);
            }
        }
        assert!(compared > count / 2, "only {compared} were compared");
    }
    assert!(differences.is_empty(), "{differences:#?}");
}

#[test]
fn riscv64_agrees_with_its_front_end() {
    agrees_with_front_end(Arch::Riscv64);
}

#[test]
fn aarch64_agrees_with_its_front_end() {
    agrees_with_front_end(Arch::Aarch64);
}

#[test]
fn arm_agrees_with_its_front_end() {
    agrees_with_front_end(Arch::Arm);
}

/// The text shows that each encoding is the instruction that is meant.
#[test]
fn operations_are_told_apart() {
    use Operation::*;
    let riscv64 = |word: u32| (Arch::Riscv64, Mode::Standard, word.to_le_bytes().to_vec());
    let aarch64 = |word: u32| (Arch::Aarch64, Mode::Standard, word.to_le_bytes().to_vec());
    let a32 = |word: u32| (Arch::Arm, Mode::Standard, word.to_le_bytes().to_vec());
    let thumb = |word: u32| (Arch::Arm, Mode::Thumb, word.rotate_left(16).to_le_bytes().to_vec());
    let x86_64 = |bytes: &[u8]| (Arch::X86_64, Mode::Standard, bytes.to_vec());
    for ((arch, mode, bytes), text, operation) in [
        (riscv64(0x0001), "nop", Nop),
        (riscv64(0xc000_2573), "rdcycle a0", ReadPerformanceCounter),
        (riscv64(0xc010_2573), "rdtime a0", Other),
        (aarch64(0xd53b_9d00), "mrs x0, pmccntr_el0", ReadPerformanceCounter),
        (aarch64(0xd53b_e820), "mrs x0, pmevcntr1_el0", ReadPerformanceCounter),
        (aarch64(0x7100_045f), "cmp w2, #1", Compare { register: 2, constant: 1 }),
        (aarch64(0x3940_0610), "ldrb w16, [x16, #1]", Load { base: 16 }),
        (aarch64(0x885f_fc20), "ldaxr w0, [x1]", LoadExclusive),
        (aarch64(0x04e0_e3e0), "cntd x0", CountDoublewords),
        (a32(0xe51f_0010), "ldr r0, [pc, #-0x10]", LoadLiteral { address: 0xff8, size: 4 }),
        (a32(0xe08f_0000), "add r0, pc, r0", AddPc),
        (thumb(0xed9f_0b02), "vldr d0, [pc, #8]", LoadLiteral { address: 0x100c, size: 8 }),
        (thumb(0xe8df_f010), "tbh [pc, r0, lsl #1]", TableBranch { entry_size: 2 }),
        (thumb(0xbf0c_2000), "ite eq", IfThen { count: 2 }),
        (x86_64(&[0x66, 0x90]), "xchg ax, ax", Nop),
        (x86_64(&[0xb8, 0x00, 0x10, 0x40, 0x00]), "mov eax, 0x401000", MoveConstant(0x40_1000)),
        (x86_64(&[0x41, 0xf7, 0xf9]), "idiv r9d", Divide { divisor: 9, bits: 32 }),
        (x86_64(&[0xf6, 0xf3]), "div bl", Other),
    ] {
        assert_eq!(disassemble(arch, mode, &bytes, 0x1000).text.to_lowercase(), text);
        assert_eq!(describe(arch, mode, &bytes, 0x1000).unwrap().operation, operation, "{text}");
    }
}

/// `[x0]`, `[x0, #8]`, `[x0, x1, lsl #2]` or `[x0, #-1, mul vl]`, as an address and a number of vectors.
fn printed_operand(text: &str, registers: &Registers) -> Option<(u64, i64)> {
    let register = |name: &str| match name {
        "xzr" => Some(0),
        _ if name == "sp" || name.starts_with('x') => Some(registers.get(Arch::Aarch64.register(name)?.slot) as u64),
        _ => None,
    };
    let immediate = |term: &str| {
        let number = term.strip_prefix('#')?;
        i64::from_str_radix(&number.replace("0x", ""), if number.contains("0x") { 16 } else { 10 }).ok()
    };
    let terms: Vec<_> = text.rsplit_once('[')?.1.strip_suffix(']')?.split(", ").collect();
    let (offset, vectors) = match terms[1..] {
        [] => (0, 0),
        [count, "mul vl"] => (0, immediate(count)?),
        [term] => (register(term).or_else(|| Some(immediate(term)? as u64))?, 0),
        [index, shift] => (register(index)? << immediate(shift.strip_prefix("lsl ")?)?, 0),
        _ => return None,
    };
    Some((register(terms[0])?.wrapping_add(offset), vectors))
}

#[test]
fn scalable_operands_are_those_that_capstone_prints() {
    let mut chance = Chance::new(1);
    let mut registers = Registers::new(Arch::Aarch64);
    registers.gpr.fill_with(|| chance.bits());
    let mut reader = trapbox_isa::Reader::new(Arch::Aarch64, Mode::Standard);
    let mut differences = BTreeMap::new();
    let mut compared = 0;
    for _ in 0..20_000 {
        let group: u32 = chance.pick(&[0x84, 0xa0, 0xa4, 0xc4, 0xe0, 0xe4]);
        let bytes = (group << 24 | chance.bits() as u32 >> 7).to_le_bytes();
        let listed = reader.next(&bytes, 0);
        let access = match listed.mnemonic() {
            // What Capstone doesn't know is printed with the names of its operands' kinds.
            _ if listed.text.contains(':') => continue,
            name if name.starts_with("st") => Access::Write,
            name if name.starts_with("ld") && !name.starts_with("ldnf") => Access::Read,
            _ => continue,
        };
        let printed = printed_operand(&listed.text, &registers);
        let expected = printed.map(|(address, vectors)| (access, address, Extent::Scalable { vectors }));
        let memory = describe(Arch::Aarch64, Mode::Standard, &bytes, 0).unwrap().memory;
        compared += usize::from(expected.is_some());
        if memory.map(|found| (found.access, found.address(&registers), found.extent)) != expected {
            differences.insert(listed.mnemonic().to_owned(), format!("{} {bytes:02x?}: {memory:?}", listed.text));
        }
    }
    assert!(compared > 2000 && differences.is_empty(), "{compared}: {differences:#?}");
}
