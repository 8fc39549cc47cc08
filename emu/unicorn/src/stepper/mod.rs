//! One instruction at a time. This is where the contract's order of precedence is decided.

mod bus;
mod executor;

use rustc_hash::FxHashMap;
use trapbox_machine::{Arch, EngineError, Exception, Flow, MemoryFault, Mode, Stop};

use crate::{
    arch::{self, x86_64},
    instruction::{Effects, Fetched, Instruction, Route},
    run::Run,
};
use executor::Executor;

/// Beyond this many, decoded and translated instructions are dropped.
const REMEMBERED: usize = 1 << 16;

#[derive(Default)]
pub struct Stepper {
    /// What each address held when it was last stepped. Comparing bytes spares following the changes of memory.
    known: FxHashMap<(u64, Mode), Instruction>,
    /// Started on first use: syscalls and declined instructions don't need it.
    executor: Option<Executor>,
}

impl Stepper {
    /// Retires one instruction, or says why not, or both.
    pub fn step(&mut self, run: &mut Run<'_>) -> Result<Option<Stop>, EngineError> {
        let instruction = match self.admit(run) {
            Ok(instruction) => instruction,
            Err(stop) => return Ok(Some(stop)),
        };
        if instruction.route == Route::Syscall {
            return Ok(syscall(run, &instruction));
        }
        let executor = match &mut self.executor {
            Some(executor) => executor,
            none => none.insert(Executor::new(run.cpu)?),
        };
        let accesses = match executor.execute(run, &instruction) {
            Ok(accesses) => accesses,
            Err(stop) => return Ok(Some(stop)),
        };
        if run.arch == Arch::X86_64 && x86_64::has_branched_wildly(&instruction, run.registers.pc) {
            return Ok(Some(Stop::Memory(x86_64::undo_branch(&instruction, run.registers))));
        }
        run.remaining -= 1;
        let registers = &mut *run.registers;
        if instruction.effects.contains(Effects::REPEATS)
            && x86_64::has_finished_repeating(&instruction, registers.gpr[x86_64::RCX])
        {
            registers.pc = instruction.end();
        }
        let (to, state) = (registers.pc, (registers.flags, registers.sp(run.arch)));
        let flow = run.follow(&instruction, to, || state);
        Ok(if accesses.is_empty() {
            (flow == Flow::Stop).then_some(Stop::Observer)
        } else {
            Some(Stop::Watched { pc: instruction.address, accesses })
        })
    }

    /// The instruction at pc, unless the run ends before it.
    fn admit(&mut self, run: &mut Run<'_>) -> Result<Instruction, Stop> {
        let (pc, flags) = (run.registers.pc, run.registers.flags);
        if run.has_breakpoint(pc..pc.wrapping_add(1)) && !(run.probes.step_over_breakpoint && run.retired() == 0) {
            return Err(Stop::Breakpoint);
        }
        let (mode, it_state) = arch::execution_state(run.arch, flags);
        if !arch::is_aligned(run.arch, mode, pc) {
            return Err(Stop::Exception(Exception::Misaligned { address: pc }));
        }
        let (instruction, is_stale) = self.fetch(run, mode).map_err(Stop::Memory)?;
        let instruction = instruction.in_it_state(it_state);
        if is_stale {
            return Err(Stop::Declined);
        }
        if run.misses_landing_pad(&instruction) {
            return Err(Stop::Exception(Exception::BranchTarget));
        }
        if instruction.route == Route::Declined || arch::arm::has_short_vectors(run.arch, run.registers) {
            return Err(Stop::Declined);
        }
        if run.arch == Arch::X86_64 && flags & x86_64::TRAP_FLAG != 0 {
            // Single-step traps aren't emulated.
            return Err(Stop::Declined);
        }
        if run.probes.strict_alignment
            && arch::passes_condition(run.arch, &instruction, flags)
            && let Some(address) = trapbox_isa::misaligned_address(run.arch, mode, instruction.bytes(), run.registers)
        {
            // On arm and aarch64 it may be a reserved encoding, which comes first and which only a translation finds.
            return Err(if matches!(run.arch, Arch::Arm | Arch::Aarch64) {
                Stop::Declined
            } else {
                Stop::Exception(Exception::Misaligned { address })
            });
        }
        Ok(instruction)
    }

    /// The instruction at pc, and whether its bytes are stale.
    fn fetch(&mut self, run: &mut Run<'_>, mode: Mode) -> Result<(Instruction, bool), MemoryFault> {
        let pc = run.registers.pc;
        let mut fetched = Fetched::at(run.memory, run.space, pc)?;
        if let Some(known) = self.known.get(&(pc, mode)).filter(|known| fetched.holds(known)) {
            return Ok((*known, false));
        }
        let instruction = fetched.decode(run.cpu, (run.memory, run.space), mode, pc)?;
        if self.known.len() == REMEMBERED {
            self.known.clear();
            self.executor.iter_mut().for_each(Executor::forget_all);
        }
        if self.known.insert((pc, mode), instruction).is_some_and(|old| old.bytes() != instruction.bytes()) {
            self.executor.iter_mut().for_each(|executor| executor.forget(pc));
        }
        Ok((instruction, fetched.is_stale(&instruction)))
    }
}

/// Unicorn never sees a syscall instruction: each architecture reports it differently, and none quickly.
fn syscall(run: &mut Run<'_>, instruction: &Instruction) -> Option<Stop> {
    run.remaining -= 1;
    run.clear_btype();
    let registers = &mut *run.registers;
    registers.pc = instruction.end() & run.arch.word_mask();
    arch::enter_syscall(run.arch, instruction, registers);
    arch::passes_condition(run.arch, instruction, registers.flags).then_some(Stop::Syscall)
}
