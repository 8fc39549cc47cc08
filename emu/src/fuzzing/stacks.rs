//! Unwind tables and code of every kind, over a stack that is fuzzed with them.

use trapbox_machine::{Arch, Slot};
use trapbox_unwind::{Method, Module, Process, Registers, Unwinder};

use super::files;
use crate::ground::symbols::jit::table;

const CODE: u64 = 0x1_0000;
const STACK: u64 = 0x10_0000;
const METHODS: [Method; 6] =
    [Method::Signal, Method::EhFrame, Method::DebugFrame, Method::Exidx, Method::FramePointer, Method::Code];

struct Sample<'a> {
    code: &'a [u8],
    stack: Vec<u8>,
    modules: Vec<Module>,
}

impl Process for Sample<'_> {
    fn read(&self, address: u64, buffer: &mut [u8]) -> bool {
        let (start, bytes) = if address >= STACK { (STACK, &self.stack[..]) } else { (CODE, self.code) };
        let found = bytes.get(address.wrapping_sub(start) as usize..).and_then(|rest| rest.get(..buffer.len()));
        found.map(|bytes| buffer.copy_from_slice(bytes)).is_some()
    }

    fn module(&self, address: u64) -> Option<Module> {
        self.modules.iter().find(|module| module.contains(address)).cloned()
    }

    fn is_code(&self, address: u64) -> bool {
        (CODE..2 * CODE).contains(&address)
    }
}

/// Three bytes make a word, so that most words are addresses of code or of the stack.
fn word([kind, low, high]: [u8; 3]) -> u64 {
    let offset = u64::from(u16::from_le_bytes([low, high]));
    [CODE + offset, STACK + offset, offset, !offset][usize::from(kind % 4)]
}

/// A state, and an ELF file or a JIT's memory. The state is the architecture with a bit that tells the two apart, the
/// methods, the offsets of two registered tables, and then as words the pc, 32 registers and the stack.
pub fn unwind(input: &[u8]) -> bool {
    let [state, code] = files(input);
    let Some((&[choice, methods, ref tables @ ..], words)) = state.split_first_chunk::<6>() else { return false };
    let (arch, is_registered) = (Arch::ALL[usize::from(choice % 4)], choice & 4 != 0);
    let mut words = words.as_chunks().0.iter().copied().map(word);
    let mut registers = Registers::unknown(arch, words.next().unwrap_or(CODE));
    for (number, value) in (0..32).zip(&mut words) {
        let register = arch.registers().iter().find(|register| register.slot == Slot::Gpr(number));
        register.into_iter().for_each(|register| registers.set(register.name, value).unwrap());
    }
    let stack = words.flat_map(|word| word.to_le_bytes().into_iter().take(arch.word_size())).collect();
    let mut sample = Sample { code, stack, modules: Vec::new() };
    sample.modules = match is_registered {
        true => table::read_all(&sample, arch, &[0, 2].map(|at| word([0, tables[at], tables[at + 1]]))),
        false => Module::parse(code, CODE).into_iter().collect(),
    };
    let permitted = METHODS.into_iter().enumerate().filter(|(bit, _)| methods >> bit & 1 != 0);
    let unwinder = Unwinder::new(&sample).methods(permitted.map(|(_, method)| method)).max_frames(64);
    let mut walk = unwinder.walk(registers);
    assert!((1..=64).contains(&walk.by_ref().count()) && walk.end().is_some());
    !sample.modules.is_empty()
}
