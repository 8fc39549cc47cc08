//! A call as its user puts it together.

use super::{Caller, Calls, Returns, second_run::Script, steps::Trace};
use crate::{Arg, Error, Report, Sandbox, runner::Moment};

/// What to call: an address, or the name of a symbol or a stub. Both convert into it.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Function {
    /// On arm, the low bit selects Thumb.
    Address(u64),
    /// As the linker spells it, or demangled.
    Name(String),
}

impl From<u64> for Function {
    fn from(address: u64) -> Self {
        Self::Address(address)
    }
}

impl From<&str> for Function {
    fn from(name: &str) -> Self {
        Self::Name(name.to_owned())
    }
}

/// A call that is being put together. See [`Sandbox::call`].
#[derive(Debug)]
#[must_use = "nothing is called until `run` or `start`"]
pub struct Call<'a> {
    sandbox: &'a mut Sandbox,
    function: Function,
    args: Vec<Arg>,
    returns: Returns,
    lists_steps: bool,
}

impl<'a> Call<'a> {
    pub(super) fn new(sandbox: &'a mut Sandbox, function: Function) -> Self {
        Self { sandbox, function, args: Vec::new(), returns: Returns::Word, lists_steps: true }
    }

    /// Adds an argument. The memory of a string or a buffer lasts until the next call.
    ///
    /// ```
    /// use trapbox::{Arch, Arg, Code, Sandbox};
    ///
    /// let mut sandbox = Sandbox::new(Arch::X86_64)?;
    /// let store = sandbox.load(Code::hex("f3 0f 11 07 c3"))?; // movss %xmm0, (%rdi); ret
    /// let report = sandbox.call(store).arg(Arg::Buffer(4)).arg(1.5_f32).run()?;
    /// assert_eq!(report.buffers[0].bytes, "0000c03f");
    /// # Ok::<(), trapbox::Error>(())
    /// ```
    pub fn arg(self, argument: impl Into<Arg>) -> Self {
        self.args([argument])
    }

    /// Adds arguments.
    pub fn args(mut self, arguments: impl IntoIterator<Item = impl Into<Arg>>) -> Self {
        self.args.extend(arguments.into_iter().map(Into::into));
        self
    }

    /// The type of the result. The default is a signed word.
    pub fn returns(self, returns: Returns) -> Self {
        Self { returns, ..self }
    }

    /// Leaves the list of instructions out of the report on generated code, which makes the call faster.
    pub fn without_steps(self) -> Self {
        Self { lists_steps: false, ..self }
    }

    /// Runs until the function returns, the guest ends or a hook pauses it.
    ///
    /// After a fault the guest has ended: [`Sandbox::restore`] brings it back.
    pub fn run(mut self) -> Result<Report, Error> {
        self.prepare()?;
        self.sandbox.run()
    }

    /// Stops before the function's first instruction. Go on with [`Sandbox::step`] or [`Sandbox::run`]. This is
    /// also the time to set a scratch register, since making the call overwrites some.
    ///
    /// ```
    /// # use trapbox::{Arch, Code, Sandbox};
    /// let mut sandbox = Sandbox::new(Arch::Aarch64)?;
    /// let twice = sandbox.load(Code::words("8b000000 d65f03c0"))?; // add x0, x0, x0; ret
    /// sandbox.call(twice).arg(21).start()?;
    /// assert_eq!(sandbox.register("pc")?, twice);
    /// sandbox.step(1)?;
    /// assert_eq!(sandbox.register("x0")?, 42);
    /// # Ok::<(), trapbox::Error>(())
    /// ```
    pub fn start(mut self) -> Result<(), Error> {
        self.prepare()?;
        self.sandbox.advance(Moment::after(self.sandbox.counted_from()), &mut []).map(drop)
    }

    fn prepare(&mut self) -> Result<(), Error> {
        let mut caller = Caller::new(self.sandbox);
        // What went wrong in a constructor is the result of the call that needed it.
        if caller.calls().lifetime.has_failed() {
            return Ok(());
        }
        let arch = caller.sandbox.live()?.arch;
        let function = match &self.function {
            Function::Address(address) => *address & arch.word_mask(),
            Function::Name(name) => caller.address_of(name)?,
        };
        let above_arguments = caller.prepare_call(function, &self.args, self.returns)?;
        if self.lists_steps {
            caller.calls_mut().trace = Trace::of(&caller.sandbox.live()?, function);
        }
        let checks_abi = self.sandbox.abi_check().is_some();
        let (calls, _, guest) = self.sandbox.driver_mut::<Calls>();
        let may_run_again = checks_abi && !(above_arguments.is_empty() && calls.stubs.is_empty());
        if let Some(call) = calls.active.as_mut().filter(|_| may_run_again) {
            call.script = Some(Script::new(guest, function, above_arguments));
        }
        Ok(())
    }
}
