//! Follows a function's paths without knowing which one it will take. Any path will do, since all of them must
//! leave the stack as they found it.

use rustc_hash::FxHashSet;

use super::{Effect, Flow, Instruction};
use crate::{Registers, Unwinder, registers::Index};

/// Instructions for one question.
const STEP_LIMIT: usize = 8192;
const STORE_LIMIT: usize = 48;

#[derive(Clone)]
pub(super) struct Path {
    pub registers: Registers,
    /// The registers saved on the way, with where and what. The target's memory is never written.
    pub stores: Vec<(Index, u64, Option<u64>)>,
    /// Which registers were last set by a load.
    pub loaded: u64,
    /// Whether the stack pointer was taken from the frame pointer.
    pub used_frame_pointer: bool,
    pub has_called: bool,
    /// Whether the values are stand-ins, so that the target's memory says nothing of them.
    pub is_symbolic: bool,
}

pub(super) enum Verdict<T> {
    Continue,
    /// Try another path.
    Abandon,
    Found(T),
}

impl Path {
    pub fn new(registers: Registers, is_symbolic: bool) -> Self {
        Self { registers, stores: Vec::new(), loaded: 0, used_frame_pointer: false, has_called: false, is_symbolic }
    }

    pub fn has_stored(&self, register: Index) -> bool {
        self.stores.iter().any(|store| store.0 == register)
    }

    pub fn has_loaded(&self, register: Index) -> bool {
        self.loaded >> register & 1 != 0
    }

    pub fn apply(&mut self, unwinder: &Unwinder<'_>, instruction: &Instruction) {
        if instruction.effects.is_empty() {
            return;
        }
        let before = self.registers.clone();
        let (abi, mask) = (before.abi(), before.arch.word_mask());
        // Most instructions are not decoded, so only registers that hold frame addresses can be trusted.
        let sum = |from: Index, amount| {
            let is_trusted = abi.frame_registers >> from & 1 != 0;
            before.at(from).filter(|_| is_trusted).map(|value| value.wrapping_add_signed(amount) & mask)
        };
        for effect in &instruction.effects {
            match *effect {
                Effect::Add { to, from, amount } => {
                    self.used_frame_pointer |= to == abi.sp && from == before.frame_pointer();
                    self.set(to, sum(from, amount), false);
                }
                Effect::Lose(register) => self.set(register, None, false),
                Effect::Load { register, base, offset } => {
                    let value = sum(base, offset).and_then(|address| self.read(unwinder, address));
                    self.set(register, value, base == abi.sp || base == before.frame_pointer());
                }
                Effect::Store { register, base, offset } => {
                    // Only a register's first store saves it; later ones spill locals.
                    let saves = base == abi.sp && !self.has_stored(register) && self.stores.len() < STORE_LIMIT;
                    let address = sum(base, offset).filter(|_| saves);
                    self.stores.extend(address.map(|address| (register, address, before.at(register))));
                }
            }
        }
    }

    fn set(&mut self, register: Index, value: Option<u64>, is_loaded: bool) {
        self.registers.put(register, value);
        self.loaded = self.loaded & !(1 << register) | u64::from(is_loaded) << register;
    }

    fn read(&self, unwinder: &Unwinder<'_>, address: u64) -> Option<u64> {
        match self.stores.iter().rfind(|store| store.1 == address) {
            Some(store) => store.2,
            None if self.is_symbolic => None,
            None => unwinder.process.word(self.registers.arch, address).ok(),
        }
    }
}

/// Shows `visit` each reachable instruction once, with the state before it. Calls are stepped over.
pub(super) fn explore<T>(
    unwinder: &Unwinder<'_>,
    start: Path,
    mut visit: impl FnMut(&Path, &Instruction) -> Verdict<T>,
) -> Option<T> {
    let abi = start.registers.abi();
    let (mut pending, mut seen) = (vec![start], FxHashSet::default());
    while let Some(mut path) = pending.pop() {
        while seen.insert(path.registers.pc) {
            if seen.len() > STEP_LIMIT || !unwinder.spend_fuel() {
                return None;
            }
            let Some(instruction) = super::decode(unwinder.process, &path.registers, path.registers.pc) else { break };
            match visit(&path, &instruction) {
                Verdict::Continue => path.apply(unwinder, &instruction),
                Verdict::Abandon => break,
                Verdict::Found(answer) => return Some(answer),
            }
            let next = path.registers.pc.wrapping_add(instruction.length.into());
            path.registers.pc = match instruction.flow {
                Flow::Next => next,
                Flow::Jump(target) => target,
                Flow::Branch(target) => {
                    let mut taken = path.clone();
                    taken.registers.pc = target;
                    pending.push(taken);
                    next
                }
                Flow::Call(_) => {
                    path.has_called = true;
                    abi.link.into_iter().for_each(|link| path.set(link, None, false));
                    next
                }
                Flow::Return(_) | Flow::Indirect | Flow::Stop => break,
            };
        }
    }
    None
}
