//! Calls into a guest: raw code, and functions of objects, libraries and executables.
//!
//! The host page holds one call instruction, through which every call goes, so checks and stacks see nothing unusual.
//! The host gets control back at breakpoints: after that instruction, and at each stub.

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
mod paste;
mod request;
mod second_run;
mod signature;
mod steps;
mod stubs;
mod symbols;
mod system;
mod values;

use std::{collections::BTreeMap, ops::Range, rc::Rc};

pub use builder::{Call, Function};
pub use code::Code;
pub(crate) use files::LinkSettings;
pub(crate) use host_page::HOST_LABEL;
use host_page::HostPage;
pub(crate) use request::{Named, Request};
use trapbox_linux::{Event, ThreadId};
use trapbox_loader::link::FloatAbi;
use trapbox_machine::{Arch, Branch, DataAccess, Flow, Registers};
pub use values::{Arg, Returns};

use crate::{
    Error, Sandbox,
    investigation::{checks::abi, replay::Edit},
    runner::{Halt, Instrument, Instruments, Moment, Needs, Now, Scene, Verdict},
};

/// The part of a sandbox's saved state that concerns calls.
#[derive(Clone, Default)]
pub(crate) struct Calls {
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
    pub output_from: [usize; 2],
    notes: Rc<[String]>,
    /// Code that was loaded as ARM, and reads better as Thumb.
    suspected_thumb: Option<u64>,
    is_in_stub: bool,
    /// The thread that has paused at a breakpoint of ours.
    trapped: Option<ThreadId>,
    disassembly: crate::tools::trace::step::Disassembly,
    pub abi: Option<abi::AbiCheck>,
}

impl Calls {
    pub fn new(arch: Arch, checks_abi: bool) -> Self {
        Self { abi: checks_abi.then(|| abi::AbiCheck::new(arch)), ..Self::default() }
    }

    /// Whether the run loop can do without this instrument.
    pub fn is_idle(&self) -> bool {
        self.host.is_none() && self.abi.is_none()
    }

    /// The host is about to change the guest.
    pub fn note_edit(&mut self, moment: Moment, edit: &Edit) {
        if let Some(script) = self.script() {
            script.add_edit(moment, edit);
        }
    }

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
        self.abi.iter_mut().for_each(|abi| abi.prepare(now, needs));
    }

    fn branch(&mut self, thread: ThreadId, branch: &Branch) -> Flow {
        let flow = self.abi.as_mut().map_or(Flow::Continue, |abi| abi.branch(thread, branch));
        if self.trace.as_ref().is_some_and(|trace| trace.covers(thread, branch.to)) { Flow::Stop } else { flow }
    }

    fn landed(&mut self, now: &Now<'_>, branch: &Branch) -> Verdict {
        self.abi.as_mut().map_or(Verdict::Continue, |abi| abi.landed(now, branch))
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

    fn event(&mut self, scene: &Scene<'_>, event: &Event) -> Verdict {
        self.abi.as_mut().map_or(Verdict::Continue, |abi| abi.event(scene, event))
    }

    fn edited(&mut self, scene: &Scene<'_>) {
        self.abi.iter_mut().for_each(|abi| abi.edited(scene));
    }
}

impl Sandbox {
    /// Runs the live guest under its checks, its hooks and `extra`, within the instruction limit, and serves its
    /// stubs. The return of a call is a pause, after which there is nothing to run until the next call.
    pub(crate) fn advance(&mut self, until: Moment, extra: Instruments<'_, '_>) -> Result<Halt, Error> {
        loop {
            if self.has_returned() && self.state.guest.end.is_none() {
                if self.state.calls.host.map(HostPage::return_address) == Some(self.now()?.registers.pc) {
                    return Ok(Halt::Paused);
                }
                self.retire_call()?;
            }
            self.hooks.has_paused = false;
            let halt = self.drive(until, extra)?;
            let trapped = self.state.calls.trapped.take() == Some(self.state.guest.current);
            if self.take_return() {
                self.run_call_again()?;
                abi::investigate(self)?;
                return Ok(if self.state.guest.end.is_some() { Halt::Ended } else { Halt::Paused });
            }
            let goes_on = trapped && halt == Halt::Paused && self.serve_stub()?;
            abi::investigate(self)?;
            if self.state.guest.end.is_some() {
                return Ok(Halt::Ended);
            } else if !goes_on || self.hooks.has_paused {
                return Ok(halt);
            }
        }
    }
}
