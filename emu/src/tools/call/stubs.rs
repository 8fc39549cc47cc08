//! Functions that the host stands in for.

use std::{cell::RefCell, rc::Rc};

use super::{
    Arg,
    clobbers::may_write,
    convention::Scalar,
    second_run::Served,
    signature::{Signature, name_of},
};
use crate::{Builder, Error, Report, Sandbox, report::StubCall, runner::Now};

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

impl Builder {
    /// Defines a function that records its arguments and returns `value`, for [`Self::files`] to link against.
    /// It also replaces a function of that name in those files. See [`Sandbox::stub`].
    pub fn stub(mut self, name: impl Into<String>, value: impl Into<Arg>) -> Self {
        self.link.stubs.push((name.into(), value.into()));
        self
    }
}

impl Sandbox {
    /// Makes `name` a function that records its arguments in the report and returns `value`. Returns its address.
    ///
    /// Where a stub or a function of that name exists, this takes its place. The name may declare parameters, as in
    /// `log(str, i32, f64)`; without that, the report lists every integer argument register. For a function that returns
    /// nothing, `value` is `()`.
    ///
    /// ```
    /// use trapbox::{Arch, Code, Sandbox};
    ///
    /// let mut sandbox = Sandbox::new(Arch::X86_64)?;
    /// sandbox.stub("entry", 9)?;
    /// let thunk = sandbox.load(Code::hex("48 b8 {entry} ff e0"))?; // movabs $entry, %rax; jmp *%rax
    /// let report = sandbox.call(thunk).arg(5).run()?;
    /// assert_eq!((report.returned(), report.calls[0].args[0].as_str()), (Some(9), "0x5"));
    /// # Ok::<(), trapbox::Error>(())
    /// ```
    pub fn stub(&mut self, name: &str, value: impl Into<Arg>) -> Result<u64, Error> {
        match value.into() {
            Arg::Ellipsis => Err(Error::invalid("`...` is no value for a stub to return")),
            value => self.stub_result(&value).and_then(|value| self.bind_stub(name, Action::Return(value))),
        }
    }

    /// As [`Self::stub`], with a closure that gives the result. It gets the bits of each declared argument, or else
    /// the integer argument registers.
    ///
    /// It may read and change the guest, but not call into it. Replay repeats its changes without calling it again.
    ///
    /// ```
    /// # use trapbox::{Arch, Code, Sandbox};
    /// let mut sandbox = Sandbox::new(Arch::Aarch64)?;
    /// sandbox.stub_with("first_byte", |guest, args| Ok(u64::from(guest.read(args[0], 1)?[0])))?;
    /// let thunk = sandbox.load(Code::words("58000050 d61f0200 {first_byte}"))?; // ldr x16, 1f; br x16; 1:
    /// assert_eq!(sandbox.call(thunk).arg("*").run()?.returned(), Some(42));
    /// # Ok::<(), trapbox::Error>(())
    /// ```
    pub fn stub_with<T: Into<Arg>>(
        &mut self,
        name: &str,
        mut closure: impl FnMut(&mut Self, &[u64]) -> Result<T, Error> + 'static,
    ) -> Result<u64, Error> {
        let closure = move |sandbox: &mut Self, args: &[u64]| closure(sandbox, args).map(Into::into);
        self.bind_stub(name, Action::Closure(Rc::new(RefCell::new(closure))))
    }

    /// Binds the builder's stubs in the modules that are mapped by now.
    pub(crate) fn install_stubs(&mut self) -> Result<(), Error> {
        self.settings.link.stubs.clone().into_iter().try_for_each(|(name, value)| self.stub(&name, value).map(drop))
    }

    /// Those that a library's constructor may call. A stub that returns an address has to wait for the libraries.
    pub(super) fn install_early_stubs(&mut self) -> Result<(), Error> {
        let mut early =
            self.settings.link.stubs.clone().into_iter().filter(|(_, value)| !matches!(value, Arg::Symbol(_)));
        early.try_for_each(|(name, value)| self.stub(&name, value).map(drop))
    }

    fn bind_stub(&mut self, declaration: &str, action: Action) -> Result<u64, Error> {
        let (name, signature) = (name_of(declaration), Signature::of(declaration)?);
        let mut pointers = self.functions_named(name)?;
        pointers.extend(self.state.calls.stubs.values().filter(|stub| &*stub.name == name).map(|stub| stub.pointer));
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
        let (now, linked_stubs) = (self.live()?, &self.state.calls.linked_stubs);
        let address = now.arch.code_address(pointer);
        let is_replacement = !host.contains(address) && !linked_stubs.contains(&address);
        let has_body = is_replacement && !matches!(action, Action::Park);
        let writes =
            |index: usize| !has_body || may_write(&now, pointer, now.arch.convention().results[index], linked_stubs);
        // Only a 32-bit machine has results in the second.
        let writes_results = [writes(0), now.arch.word_size() == 8 || writes(1)];
        let stub = Stub { name: name.into(), pointer, signature, action, is_replacement, writes_results };
        Rc::make_mut(&mut self.state.calls.stubs).insert(address, stub);
        Ok(())
    }

    /// Acts for the stub at pc, and leaves the thread at a return. Returns whether the guest should go on.
    pub(super) fn serve_stub(&mut self) -> Result<bool, Error> {
        let usual = self.convention();
        let (calls, guest) = (&mut self.state.calls, &mut self.state.guest);
        let Some(now) = self.runner.scene(guest).thread(guest.current) else { return Ok(false) };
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
        if let Some(abi) = calls.abi.as_mut().filter(|_| is_opaque) {
            let malformed = stub.signature.malformed(&now, convention, &stub.name);
            guest.end = abi.check_entry(&now, &stub.name).or_else(|| abi.check_value(&now, malformed?));
            if guest.end.is_some() {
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
        self.live()?;
        self.edit(move |kernel| {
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
        if let Some(script) = self.state.calls.script() {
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
        self.state.calls.is_in_stub = true;
        let value = closure(self, args).and_then(|value| self.stub_result(&value));
        self.state.calls.is_in_stub = false;
        value
    }
}
