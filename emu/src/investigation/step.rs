//! One executed instruction, and what it changed.

use std::{cell::RefCell, collections::HashMap, rc::Rc};

use trapbox_machine::{Access, Arch, DataAccess, Mode, Registers, Slot, Watch};

use crate::{
    report::{Address, Change, Instruction, hex},
    runner::{LONGEST_INSTRUCTION, Needs, Now},
};

/// Of one store. `fxsave` and the like write more.
const MOST_BYTES: usize = 64;
const MOST_CACHED: usize = 1 << 14;

/// The text of instructions that have been listed before. Disassembling takes longer than a whole small call.
pub(crate) type Disassembly = Rc<RefCell<HashMap<Executed, String>>>;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) struct Executed {
    pub pc: u64,
    mode: Mode,
    bytes: [u8; LONGEST_INSTRUCTION],
    length: u8,
}

impl Executed {
    /// The instruction that is about to run, read before it can overwrite itself. Asks for what [`changes`] needs.
    pub fn coming(now: &Now<'_>, needs: &mut Needs) -> Self {
        needs.steps = true;
        needs.watches.push(Watch { addresses: 0..u64::MAX, reads: true, writes: true });
        let (pc, mode) = (now.registers.pc, now.registers.mode(now.arch));
        let mut bytes = [0; LONGEST_INSTRUCTION];
        now.memory.peek(now.space, pc, &mut bytes);
        let length = now.cpu.shape(mode, &bytes).map_or(0, |shape| shape.length);
        bytes[usize::from(length)..].fill(0);
        Self { pc, mode, bytes, length }
    }

    pub fn bytes(&self) -> &[u8] {
        &self.bytes[..usize::from(self.length)]
    }

    pub fn listed(self, arch: Arch, cache: &Disassembly) -> Instruction {
        let (mut cache, bytes) = (cache.borrow_mut(), self.bytes());
        if cache.len() == MOST_CACHED {
            cache.clear();
        }
        let text = cache.entry(self).or_insert_with(|| trapbox_isa::disassemble(arch, self.mode, bytes, self.pc).text);
        Instruction { pc: Address(self.pc), bytes: hex(bytes), instruction: text.clone(), comment: None }
    }
}

/// The registers other than pc that differ from `before`, and the words that were stored.
pub(crate) fn changes(now: &Now<'_>, before: &Registers, accesses: &[DataAccess]) -> Vec<Change> {
    let change = |place: &str, value: u128| Change { place: place.to_owned(), value: format!("{value:#x}") };
    let same_floats = before.vector == now.registers.vector && before.x87 == now.registers.x87;
    let differs = |slot| match slot {
        Slot::Pc => false,
        Slot::Vector(_) | Slot::Half(_) | Slot::X87(_) if same_floats => false,
        _ => before.get(slot) != now.registers.get(slot),
    };
    let changed = now.arch.registers().iter().filter(|register| differs(register.slot));
    let mut changes: Vec<_> = changed.map(|register| change(register.name, now.registers.get(register.slot))).collect();
    for store in accesses.iter().filter(|access| access.access == Access::Write) {
        let mut bytes = vec![0; (store.size as usize).min(MOST_BYTES)];
        now.memory.peek(now.space, store.address, &mut bytes);
        for (address, word) in (store.address..).step_by(now.arch.word_size()).zip(bytes.chunks(now.arch.word_size())) {
            let value = word.iter().rev().fold(0, |value, &byte| value << 8 | u128::from(byte));
            changes.push(change(&format!("[{address:#x}]"), value));
        }
    }
    changes
}
