//! The table against a disassembler. What the instructions compute is held against qemu-user and Unicorn elsewhere.

use std::collections::BTreeMap;

use fastrand::Rng;
use trapbox_isa::{Class, Cpu, Trap, classify};
use trapbox_machine::{Arch, Mode};

use super::{FRONT_END, table};
use crate::{
    Fetched,
    ir::{Listing, Op, validate},
};

fn widest() -> Cpu {
    Cpu::parse(Arch::Aarch64, "max").unwrap()
}

/// The operations must be valid, whether they trap or not.
fn translate(cpu: &Cpu, word: u32) -> Result<Vec<Op>, Trap> {
    let bytes = &word.to_le_bytes();
    let fetched =
        Fetched { cpu, at: 0x1000.into(), bytes, starts_block: true, is_guarded: true, strict_alignment: true };
    let mut b = FRONT_END.builder();
    b.start_block(true);
    FRONT_END.translate(&mut b, &fetched).unwrap();
    assert_eq!(validate(&b.ops), Ok(()), "{word:08x}\n{}", Listing(&b.ops));
    match b.ops.last() {
        Some(&Op::Trap(None, trap)) => Err(trap),
        _ => Ok(b.ops),
    }
}

fn text(word: u32) -> String {
    trapbox_isa::disassemble(Arch::Aarch64, Mode::Standard, &word.to_le_bytes(), 0).text
}

/// Register 31 is special nearly everywhere, so it comes often.
fn random_word(rng: &mut Rng) -> u32 {
    [0, 5, 10, 16].into_iter().fold(rng.u32(..), |word, low| match rng.u8(..8) {
        0 | 1 => word | 31 << low,
        2 => word & !(31 << low),
        _ => word,
    })
}

/// What may follow a row's name: the upper half, an ordering, a narrow access.
fn is_suffix(text: &str) -> bool {
    matches!(text.trim_end_matches(['b', 'h']), "" | "2" | "a" | "l" | "al")
}

#[test]
fn every_row_is_reached_by_the_instructions_that_it_names() {
    let cpu = widest();
    let mut rng = Rng::with_seed(1);
    let mut wrong = BTreeMap::new();
    for row in table::all() {
        let names = row.names.split(" (").next().unwrap();
        let is_own = |word| table::find(word).is_some_and(|found| (found.mask, found.bits) == (row.mask, row.bits));
        let words = (0..300).map(|_| random_word(&mut rng) & !row.mask | row.bits);
        let words: Vec<_> = words.filter(|&word| is_own(word) && translate(&cpu, word).is_ok()).collect();
        assert!(!words.is_empty(), "no instruction reaches {} ({:08x})", row.names, row.bits);
        // The disassembler has few names for branches and system instructions.
        for word in words.into_iter().filter(|word| word >> 26 & 7 != 0b101) {
            let Some(opcode) = disarm64::decoder::decode(word) else { continue };
            let mnemonic = disarm64::InsnOpcode::definition(&opcode).mnemonic;
            let is_named =
                |mnemonic: &str| names.split(' ').any(|name| mnemonic.strip_prefix(name).is_some_and(is_suffix));
            // One disassembler takes `ld1` to `ld3` for `ld4`, and the other prefers aliases.
            if !is_named(mnemonic) && !is_named(text(word).split(' ').next().unwrap()) {
                wrong.insert((row.names, mnemonic), word);
            }
        }
    }
    assert!(wrong.is_empty(), "{wrong:#x?}");
}

#[test]
fn exactly_the_valid_instructions_of_the_widest_cpu_are_translated() {
    let cpu = widest();
    let mut rng = Rng::with_seed(2);
    let rows: Vec<_> = table::all().collect();
    let mut wrong = BTreeMap::new();
    for _ in 0..100_000 {
        // One bit away from a row, where a missing one would be.
        let row = rows[rng.usize(..rows.len())];
        let word = (random_word(&mut rng) & !row.mask | row.bits) ^ 1 << rng.u32(..32);
        let class = classify(Arch::Aarch64, Mode::Standard, &word.to_le_bytes());
        let agrees = match (translate(&cpu, word), &class) {
            (Ok(_), Class::Valid { needs }) => needs.iter().all(|extension| cpu.has(extension)),
            (Err(Trap::MissingExtension(name)), Class::Valid { needs }) => needs.contains(&name) && !cpu.has(name),
            (Err(Trap::Undefined), Class::Undefined) => true,
            (Err(Trap::Privileged), Class::Privileged) | (Err(Trap::Deliberate), Class::Deliberate) => true,
            _ => false,
        };
        if !agrees {
            let text = text(word);
            wrong.insert(format!("{} {class:?}", text.split(' ').next().unwrap()), format!("{word:08x} {text}"));
        }
    }
    assert!(wrong.is_empty(), "{wrong:#?}");
}

#[test]
fn identity_registers_and_the_thread_pointer_are_read_by_one_move() {
    let cpu = Cpu::default_for(Arch::Aarch64);
    // mrs x0, of midr_el1, id_aa64isar0_el1, ctr_el0, dczid_el0, cntfrq_el0 and tpidr_el0
    for word in [0xd538_0000, 0xd538_0600, 0xd53b_0020, 0xd53b_00e0, 0xd53b_e000, 0xd53b_d040] {
        let ops = translate(&cpu, word).unwrap();
        assert!(matches!(ops[..], [Op::Instruction { .. }, Op::Move { .. }]), "{word:08x}\n{}", Listing(&ops));
    }
}
