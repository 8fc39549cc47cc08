//! What happens before the first call and after the last: the dynamic loader, the C library, constructors and
//! destructors.
//!
//! A program with a C library is started as any other, up to `main`. Calls are made from there, and a return from
//! `main` ends it in the usual way.

use std::{ops::Range, rc::Rc};

use trapbox_loader::link::Linked;
use trapbox_machine::Registers;

use super::{Caller, Returns, arch::table, convention::Scalar, signature::Signature, stubs::Action};
use crate::{
    Arg, Error, Outcome, Report,
    runner::{End, Halt, Moment},
};

/// A low instruction limit is meant for the call, so start-up gets at least this many.
const STARTUP_INSTRUCTIONS: u64 = 100_000_000;

#[derive(Clone, Default)]
pub(super) struct Lifetime {
    stage: Stage,
    /// The registers with which `main` was entered.
    at_main: Option<Rc<Registers>>,
    /// The array of a program that has no C library to run it.
    destructors: Range<u64>,
}

#[derive(Clone, Copy, Default, PartialEq, Eq)]
enum Stage {
    Starting,
    #[default]
    Ready,
    Finishing,
    Finished,
}

impl Lifetime {
    pub fn has_failed(&self) -> bool {
        self.stage == Stage::Starting
    }

    pub fn note(&self) -> Option<String> {
        match self.stage {
            Stage::Starting => {
                Some("this happened before the call, while libraries and constructors were starting".into())
            }
            Stage::Finishing => {
                Some("this happened after the call, while destructors and exit handlers were running".into())
            }
            Stage::Ready | Stage::Finished => None,
        }
    }
}

impl Caller<'_> {
    pub(super) fn finish(&mut self) -> Result<Report, Error> {
        self.retire_call()?;
        let Lifetime { at_main, destructors, .. } = std::mem::take(&mut self.calls_mut().lifetime);
        self.calls_mut().lifetime.stage = Stage::Finishing;
        self.sandbox.count_from(self.sandbox.instructions());
        self.with_startup_limit(|caller| match at_main {
            Some(registers) => caller.return_from_main(Registers::clone(&registers)),
            None => caller.call_each(caller.pointers(destructors)?.into_iter().rev(), &[]),
        })?;
        let guest = self.sandbox.guest_mut();
        if let End::Exited(0) = guest.end.get_or_insert(End::Exited(0)) {
            self.calls_mut().lifetime.stage = Stage::Finished;
        }
        self.sandbox.report()
    }

    fn return_from_main(&mut self, mut registers: Registers) -> Result<(), Error> {
        let (thread, host) = (self.sandbox.live()?.thread, self.host_page()?);
        self.convention().set_result(Scalar::word(0), true, &mut registers);
        registers.jump(self.sandbox.machine_arch(), host.plain_return());
        self.sandbox.edit(move |kernel| kernel.context(thread).0.clone_from(&registers));
        while self.advance(Moment::NEVER, &mut [])? != Halt::Ended {}
        Ok(())
    }

    pub(super) fn start_linked(&mut self, linked: &Linked) -> Result<(), Error> {
        self.calls_mut().linked_stubs = linked.stubs.clone();
        self.start_up(|caller| {
            let mut main_args = Vec::new();
            if linked.dynamic {
                caller.install_early_stubs()?;
                if !(caller.run_to(linked.entry)? && caller.start_libc()?) {
                    return Ok(());
                }
                main_args
                    .extend((0..3).map(|index| caller.argument(index).map(Arg::from)).collect::<Result<Vec<_>, _>>()?);
            } else {
                caller.calls_mut().lifetime.destructors = linked.destructors.clone();
            }
            caller.install_stubs()?;
            caller.get_ready_for_calls()?;
            let arrays = linked.constructors.iter().map(|array| caller.pointers(array.clone()));
            let constructors = arrays.collect::<Result<Vec<_>, _>>()?.concat();
            caller.call_each(constructors, &main_args)
        })
    }

    /// Without `main`, as in a program that has no C library, calls are made from the entry point.
    pub(super) fn start_executable(&mut self) -> Result<(), Error> {
        self.start_up(|caller| {
            if !caller.run_to(caller.entry_point()?)? {
                return Ok(());
            }
            caller.install_stubs()?;
            let main = match caller.lookup("__libc_start_main")? {
                Some(start) if caller.run_to(start)? => Some(caller.argument(0)?),
                Some(_) => return Ok(()),
                None => caller.lookup("main")?,
            };
            if main.map_or(Ok(true), |main| caller.wait_in_main(main))? { caller.get_ready_for_calls() } else { Ok(()) }
        })
    }

    /// A guest that ends in `start` stays in the starting stage, and that is reported as the result of a call.
    fn start_up(&mut self, start: impl FnOnce(&mut Self) -> Result<(), Error>) -> Result<(), Error> {
        self.with_startup_limit(start)?;
        if self.sandbox.guest().end.is_some() {
            self.calls_mut().lifetime.stage = Stage::Starting;
        }
        Ok(())
    }

    fn with_startup_limit(&mut self, run: impl FnOnce(&mut Self) -> Result<(), Error>) -> Result<(), Error> {
        let limit = self.sandbox.settings().max_instructions;
        self.sandbox.set_instruction_limit(limit.map(|limit| limit.max(STARTUP_INSTRUCTIONS)));
        let result = run(self);
        self.sandbox.set_instruction_limit(limit);
        result
    }

    /// Does what `_start` would, with a `main` that waits. Returns whether the guest got there.
    fn start_libc(&mut self) -> Result<bool, Error> {
        let (start, main) = (self.address_of("__libc_start_main")?, self.new_slot()?);
        let now = self.sandbox.live()?;
        let (arch, sp) = (now.arch, now.registers.sp(now.arch));
        let finaliser = now.registers.gpr[usize::from(table(arch).finaliser)];
        let argc = self.pointers(sp..sp + arch.word_size() as u64)?[0];
        let args = [main, argc, sp + arch.word_size() as u64, 0, 0, finaliser, sp].map(Arg::from);
        self.prepare_call(start, &args, Returns::Void)?;
        self.calls_mut().active = None;
        self.wait_in_main(main)
    }

    fn wait_in_main(&mut self, main: u64) -> Result<bool, Error> {
        let arrived = self.run_to(main)?;
        if arrived {
            self.calls_mut().lifetime.at_main = Some(Rc::new(self.sandbox.live()?.registers.clone()));
        }
        Ok(arrived)
    }

    /// Returns whether the guest got there before it ended.
    fn run_to(&mut self, pointer: u64) -> Result<bool, Error> {
        if self.sandbox.live()?.registers.pc == self.sandbox.machine_arch().code_address(pointer) {
            return Ok(true);
        }
        self.intercept("", pointer, Signature::UNDECLARED, Action::Park)?;
        Ok(self.advance(Moment::NEVER, &mut [])? != Halt::Ended)
    }

    pub(super) fn entry_point(&self) -> Result<u64, Error> {
        Ok(self.sandbox.live()?.entry_point().unwrap_or(0))
    }

    fn argument(&self, index: usize) -> Result<u64, Error> {
        Ok(self.sandbox.live()?.registers.gpr[usize::from(self.sandbox.machine_arch().convention().arguments[index])])
    }

    fn pointers(&self, array: Range<u64>) -> Result<Vec<u64>, Error> {
        let bytes = self.sandbox.read(array.start, (array.end - array.start) as usize)?;
        let words = bytes.chunks_exact(self.sandbox.machine_arch().word_size());
        Ok(words.map(|word| word.iter().rev().fold(0, |value, &byte| value << 8 | u64::from(byte))).collect())
    }

    /// Stops at the first that doesn't return.
    fn call_each(&mut self, functions: impl IntoIterator<Item = u64>, args: &[Arg]) -> Result<(), Error> {
        for function in functions {
            if self.call_quietly(function, args)?.is_none() {
                break;
            }
        }
        Ok(())
    }

    /// Runs the call that has been started, then [`Self::finish`], and makes one report of both.
    pub fn run_and_finish(&mut self) -> Result<Report, Error> {
        let mut call = self.sandbox.run()?;
        if !self.sandbox.has_returned() {
            return Ok(call);
        }
        call.set_registers(self.sandbox.now()?.registers);
        let mut end = self.finish()?;
        end.stdout.insert_str(0, &call.stdout);
        end.stderr.insert_str(0, &call.stderr);
        end.calls.splice(..0, call.calls.drain(..));
        call.notes.retain(|note| !end.notes.contains(note));
        end.notes.splice(..0, call.notes.drain(..));
        (end.steps, end.buffers) = (call.steps, call.buffers);
        if end.outcome == (Outcome::Exit { code: 0 }) {
            (end.outcome, end.instructions, end.registers) = (call.outcome, call.instructions, call.registers);
        } else {
            end.notes.push(format!("the call itself ended with: {}", call.outcome));
        }
        Ok(end)
    }
}
