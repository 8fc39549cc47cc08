//! Functions that the host stands in for.

use std::{cell::RefCell, rc::Rc};

use super::{
    Caller, Calls,
    clobbers::may_write,
    convention::Scalar,
    second_run::Served,
    signature::{Signature, name_of},
};
use crate::{Arg, Error, Report, Sandbox, investigation::checks::abi, report::StubCall, runner::Now};

/// The most calls of stubs that one report lists.
const MOST_LISTED: usize = 10_000;

type Closure = dyn FnMut(&mut Sandbox, &[u64]) -> Result<Arg, Error>;

#[derive(Clone, Default)]
pub(super) struct Log {
    listed: Vec<StubCall>,
    unlisted: u64,
}

impl Log {
    fn add(&mut self, call: StubCall) {
        if self.listed.len() < MOST_LISTED { self.listed.push(call) } else { self.unlisted += 1 }
    }

    pub fn describe(&self, report: &mut Report) {
        report.calls.clone_from(&self.listed);
        if self.unlisted > 0 {
            report.notes.push(format!("{} more calls of stubs are not listed", self.unlisted));
        }
    }
}

#[derive(Clone)]
pub(super) struct Stub {
    pub name: Rc<str>,
    /// With the Thumb bit.
    pub pointer: u64,
    pub signature: Signature,
    action: Action,
    /// Whether it takes the place of a function that has a body.
    is_replacement: bool,
    /// For each integer result register, whether that body may write it.
    writes_results: [bool; 2],
}

impl Stub {
    /// Whether the caller of the stub that is being entered may have been compiled with the replaced body in sight,
    /// and so may rely on more than the calling convention.
    fn is_known_to_caller(&self, now: &Now<'_>) -> bool {
        let file = |address| now.memory.mapping(now.space, address).map(|mapping| &mapping.label);
        self.is_replacement && file(now.registers.pc) == file(return_address(now))
    }
}

/// Of the function that is being entered.
pub(super) fn return_address(now: &Now<'_>) -> u64 {
    now.arch.code_address(now.target().link(now.registers).unwrap_or(0))
}

#[derive(Clone)]
pub(super) enum Action {
    /// `None` for [`Arg::Void`].
    Return(Option<Scalar>),
    Closure(Rc<RefCell<Closure>>),
    /// Pause the run: start-up waits here.
    Park,
}

impl Caller<'_> {
    pub(super) fn stub(&mut self, name: &str, value: Arg) -> Result<u64, Error> {
        match value {
            Arg::Ellipsis => Err(Error::invalid("`...` is no value for a stub to return")),
            value => self.stub_result(&value).and_then(|value| self.bind_stub(name, Action::Return(value))),
        }
    }

    /// Binds the builder's stubs in the modules that are mapped by now.
    pub(super) fn install_stubs(&mut self) -> Result<(), Error> {
        let stubs = self.sandbox.settings().link.stubs.clone();
        stubs.into_iter().try_for_each(|(name, value)| self.stub(&name, value).map(drop))
    }

    /// Those that a library's constructor may call. A stub that returns an address has to wait for the libraries.
    pub(super) fn install_early_stubs(&mut self) -> Result<(), Error> {
        let stubs = self.sandbox.settings().link.stubs.clone();
        let mut early = stubs.into_iter().filter(|(_, value)| !matches!(value, Arg::Symbol(_)));
        early.try_for_each(|(name, value)| self.stub(&name, value).map(drop))
    }

    pub(super) fn bind_stub(&mut self, declaration: &str, action: Action) -> Result<u64, Error> {
        let (name, signature) = (name_of(declaration), Signature::of(declaration)?);
        let mut pointers = self.functions_named(name)?;
        pointers.extend(self.calls().stubs.values().filter(|stub| &*stub.name == name).map(|stub| stub.pointer));
        if pointers.is_empty() {
            pointers.push(self.new_slot()?);
        }
        pointers.iter().try_for_each(|&pointer| self.intercept(name, pointer, signature.clone(), action.clone()))?;
        Ok(pointers[0])
    }

    pub(super) fn intercept(
        &mut self,
        name: &str,
        pointer: u64,
        signature: Signature,
        action: Action,
    ) -> Result<(), Error> {
        let host = self.host_page()?;
        let (now, linked_stubs) = (self.sandbox.live()?, &self.calls().linked_stubs);
        let address = now.arch.code_address(pointer);
        let is_replacement = !host.contains(address) && !linked_stubs.contains(&address);
        let has_body = is_replacement && !matches!(action, Action::Park);
        let writes =
            |index: usize| !has_body || may_write(&now, pointer, now.arch.convention().results[index], linked_stubs);
        // Only a 32-bit machine has results in the second.
        let writes_results = [writes(0), now.arch.word_size() == 8 || writes(1)];
        let stub = Stub { name: name.into(), pointer, signature, action, is_replacement, writes_results };
        Rc::make_mut(&mut self.calls_mut().stubs).insert(address, stub);
        Ok(())
    }

    /// Acts for the stub at pc, and leaves the thread at a return. Returns whether the guest should go on.
    pub(super) fn serve_stub(&mut self) -> Result<bool, Error> {
        let usual = self.convention();
        let checks_abi = self.sandbox.abi_check().is_some();
        let (calls, runner, guest) = self.sandbox.driver_mut::<Calls>();
        let Some(now) = runner.scene(guest).thread(guest.current) else { return Ok(false) };
        let (arch, thread, pc) = (now.arch, now.thread, now.registers.pc);
        let (Some(stub), Some(host)) = (calls.stubs.get(&pc).cloned(), calls.host) else { return Ok(true) };
        if let Action::Park = stub.action {
            Rc::make_mut(&mut calls.stubs).remove(&pc);
            return Ok(false);
        }
        let convention = stub.signature.convention(usual);
        let (args, shown) = stub.signature.read(&now, convention);
        let declared_args = stub.signature.is_declared().then(|| shown.clone());
        calls.stub_calls.add(StubCall { stub: stub.name.to_string(), args: shown, declared: declared_args.is_some() });
        let is_opaque = !stub.is_known_to_caller(&now);
        // A compiler need not align the stack, or pass every argument, for a function whose body it knows.
        if checks_abi && is_opaque {
            let malformed = stub.signature.malformed(&now, convention, &stub.name);
            let failure = abi::Failure::at_entry(&now, &stub.name).or_else(|| abi::Failure::of_value(&now, malformed?));
            if let Some(failure) = failure {
                self.sandbox.fail(failure)?;
                return Ok(false);
            }
        }
        if let Some(script) = calls.script() {
            script.begin_stub();
        }
        let value = match &stub.action {
            Action::Closure(closure) => self.run_closure(closure, &args)?,
            Action::Return(value) => *value,
            Action::Park => return Ok(false),
        };
        let [writes_first, writes_second] = stub.writes_results.map(|writes| writes || is_opaque);
        let value = value.or(writes_first.then_some(Scalar::word(0)));
        self.sandbox.live()?;
        self.sandbox.edit(move |kernel| {
            let (registers, ..) = kernel.context(thread);
            if let Some(value) = value {
                convention.set_result(value, writes_second, registers);
            }
            if !host.contains(pc) {
                registers.jump(arch, host.plain_return());
            }
        });
        let above_result = value.and_then(|value| convention.above_result(value));
        let leaves_result_open =
            value.is_some_and(|value| convention.is_returned_in_float_register(value)) || above_result.is_some();
        if let Some(script) = self.calls_mut().script() {
            script.end_stub(Served { thread, pc, args: declared_args, is_opaque, above_result, leaves_result_open });
        }
        Ok(true)
    }

    fn stub_result(&mut self, value: &Arg) -> Result<Option<Scalar>, Error> {
        if *value == Arg::Void { Ok(None) } else { Ok(Some(self.scalar(value)?.0)) }
    }

    fn run_closure(&mut self, closure: &RefCell<Closure>, args: &[u64]) -> Result<Option<Scalar>, Error> {
        let mut closure =
            closure.try_borrow_mut().map_err(|_| Error::invalid("a stub's closure can't run the guest"))?;
        self.calls_mut().is_in_stub = true;
        // The closure may restore a state from before the first call, so it takes a new `Caller` to go on.
        let value = closure(self.sandbox, args).and_then(|value| Caller::new(self.sandbox).stub_result(&value));
        self.calls_mut().is_in_stub = false;
        value
    }
}
