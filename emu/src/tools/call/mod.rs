//! Calls into a guest: raw code, and functions of objects, libraries and executables.
//!
//! The host page holds one call instruction, through which every call goes, so checks and stacks see nothing unusual.
//! The host gets control back at breakpoints: after that instruction, and at each stub.

mod api;
mod arch;
mod arguments;
mod builder;
mod clobbers;
mod code;
mod convention;
mod files;
mod host_page;
mod invoke;
mod lifetime;
mod request;
mod returns;
mod second_run;
mod signature;
mod steps;
mod stubs;
mod symbols;
mod system;

use std::{collections::BTreeMap, ops::Range, rc::Rc};

pub use builder::{Call, Function};
pub use code::Code;
use host_page::HostPage;
pub(crate) use request::{Named, Request};
pub use returns::Returns;
use trapbox_linux::ThreadId;
use trapbox_loader::link::FloatAbi;
use trapbox_machine::{Arch, Branch, DataAccess, Flow, Registers};

use crate::{
    Error, Outcome, Report, Sandbox,
    investigation::{replay::Edit, step::Disassembly},
    runner::{Halt, Instrument, Instruments, Moment, Needs, Now, Verdict},
    sandbox::{Advance, Driver},
};

/// Makes calls into a sandbox, and serves its stubs.
pub(crate) struct Caller<'a> {
    sandbox: &'a mut Sandbox,
}

/// The part of a sandbox's saved state that concerns calls.
#[derive(Clone, Default)]
struct Calls {
    host: Option<HostPage>,
    float_abi: FloatAbi,
    /// By the address of their first instruction.
    stubs: Rc<BTreeMap<u64, stubs::Stub>>,
    /// The functions that the linker has made for stubs.
    linked_stubs: Range<u64>,
    /// The guest paths of the modules that the user named, in order.
    modules: Rc<[Vec<u8>]>,
    lifetime: lifetime::Lifetime,
    /// The call that is running, or else the last one.
    active: Option<invoke::Active>,
    trace: Option<steps::Trace>,
    /// Since the last call returned.
    stub_calls: stubs::Log,
    /// How much of standard output and error belongs to earlier calls.
    output_from: [usize; 2],
    notes: Rc<[String]>,
    /// Code that was loaded as ARM, and reads better as Thumb.
    suspected_thumb: Option<u64>,
    is_in_stub: bool,
    /// The thread that has paused at a breakpoint of ours.
    trapped: Option<ThreadId>,
    disassembly: Disassembly,
}

impl Calls {
    fn script(&mut self) -> Option<&mut second_run::Script> {
        self.active.as_mut()?.script.as_mut()
    }

    fn convention(&self, arch: Arch) -> convention::Convention {
        convention::Convention { arch, float_abi: self.float_abi }
    }

    fn awaited_return(&self, thread: ThreadId) -> Option<u64> {
        let is_awaited = self.active.as_ref().is_some_and(|call| call.thread == thread && call.result.is_none());
        Some(self.host.filter(|_| is_awaited)?.return_address())
    }
}

impl Instrument for Calls {
    fn prepare(&mut self, now: &Now<'_>, needs: &mut Needs) {
        if self.host.is_some_and(|host| host.is_mapped(now)) {
            needs.breakpoints.extend(self.stubs.keys().copied().chain(self.awaited_return(now.thread)));
        }
        self.trace.iter_mut().for_each(|trace| trace.prepare(now, needs));
    }

    fn branch(&mut self, thread: ThreadId, branch: &Branch) -> Flow {
        if self.trace.as_ref().is_some_and(|trace| trace.covers(thread, branch.to)) {
            Flow::Stop
        } else {
            Flow::Continue
        }
    }

    fn stepped(&mut self, now: &Now<'_>, before: &Registers, accesses: &[DataAccess]) -> Verdict {
        self.trace.iter_mut().for_each(|trace| trace.record(now, before, accesses));
        // A return counts even where it used up the last instruction that was allowed.
        if self.awaited_return(now.thread) == Some(now.registers.pc) { self.breakpoint(now) } else { Verdict::Continue }
    }

    fn breakpoint(&mut self, now: &Now<'_>) -> Verdict {
        let pc = now.registers.pc;
        let is_ours = self.stubs.contains_key(&pc) || self.awaited_return(now.thread) == Some(pc);
        self.trapped = is_ours.then_some(now.thread);
        Verdict::pause_if(is_ours)
    }
}

impl Driver for Calls {
    fn clone_box(&self) -> Box<dyn Driver> {
        Box::new(self.clone())
    }

    fn advance(&self) -> Advance {
        |sandbox, until, extra| Caller::new(sandbox).advance(until, extra)
    }

    fn before_edit(&mut self, moment: Moment, edit: &Edit) {
        if let Some(script) = self.script() {
            script.add_edit(moment, edit);
        }
    }

    fn result(&self) -> Option<&Outcome> {
        self.active.as_ref()?.result.as_ref()
    }

    fn output_from(&self) -> [usize; 2] {
        self.output_from
    }

    /// Adds what is known of the call: its steps, stub calls and buffers.
    fn describe(&self, sandbox: &Sandbox, report: &mut Report) {
        report.notes.extend(self.notes.iter().cloned().chain(self.lifetime.note()));
        if let Some(address) = self.suspected_thumb.filter(|_| report.exit_status() != 0) {
            report.notes.push(format!("the code at {address:#x} looks like Thumb, but was loaded as ARM: try --thumb"));
        }
        self.stub_calls.describe(report);
        if let Some(trace) = &self.trace {
            trace.describe(self, report);
        }
        if let Some(call) = &self.active {
            report.notes.extend_from_slice(&call.remarks);
            call.buffers
                .iter()
                .for_each(|(argument, buffer)| arguments::describe_buffer(sandbox, *argument, buffer, report));
        }
    }
}

impl<'a> Caller<'a> {
    pub fn new(sandbox: &'a mut Sandbox) -> Self {
        sandbox.driver_mut::<Calls>();
        Self { sandbox }
    }

    fn calls(&self) -> &Calls {
        self.sandbox.driver().expect("`new` has put it there")
    }

    fn calls_mut(&mut self) -> &mut Calls {
        self.sandbox.driver_mut().0
    }

    /// See [`Sandbox::advance`].
    fn advance(&mut self, until: Moment, extra: Instruments<'_, '_>) -> Result<Halt, Error> {
        loop {
            if self.sandbox.has_returned() && self.sandbox.guest().end.is_none() {
                if self.calls().host.map(HostPage::return_address) == Some(self.sandbox.now()?.registers.pc) {
                    return Ok(Halt::Paused);
                }
                self.retire_call()?;
            }
            let halt = self.sandbox.drive(until, extra)?;
            let trapped = self.calls_mut().trapped.take() == Some(self.sandbox.guest().current);
            if self.take_return()? {
                self.run_call_again()?;
                return Ok(if self.sandbox.guest().end.is_some() { Halt::Ended } else { Halt::Paused });
            }
            let goes_on = trapped && halt == Halt::Paused && self.serve_stub()?;
            if self.sandbox.guest().end.is_some() {
                return Ok(Halt::Ended);
            } else if !goes_on || self.sandbox.is_paused_by_hook() {
                return Ok(halt);
            }
        }
    }
}
