//! The methods that calls add to the public API. The work is done by [`Caller`].

use std::{cell::RefCell, path::Path, rc::Rc};

use super::{Call, Caller, Code, Function, files, stubs::Action};
use crate::{Arch, Arg, Builder, Error, Report, Sandbox};

impl Builder {
    /// A process that has a stack and nothing else, for code that you bring. It needs no sysroot.
    pub fn empty(self, arch: Arch) -> Result<Sandbox, Error> {
        let settings = Self { is_for_calls: true, ..self };
        let mut sandbox = settings.start(arch.machine(), |kernel| Ok(kernel.spawn_bare()))?;
        let mut caller = Caller::new(&mut sandbox);
        caller.get_ready_for_calls()?;
        caller.install_stubs()?;
        Ok(sandbox)
    }

    /// Loads objects, archives and shared libraries, or one executable, ready for [`Sandbox::call`].
    ///
    /// Objects are linked in memory. Whatever they leave undefined is looked for in the sysroot's C and C++ libraries,
    /// which the guest's own dynamic loader then starts. Constructors have run when this returns; if one faults, the
    /// first call gives its report. An executable runs up to `main`.
    ///
    /// ```no_run
    /// use trapbox::{Returns, Sandbox};
    ///
    /// let mut sandbox = Sandbox::builder().stub("report", 70).files(["plugin.o", "libhelp.a"])?;
    /// let report = sandbox.call("forward").arg(4).returns(Returns::I32).run()?;
    /// assert_eq!(report.returned(), Some(71));
    /// # Ok::<(), trapbox::Error>(())
    /// ```
    pub fn files(self, paths: impl IntoIterator<Item = impl AsRef<Path>>) -> Result<Sandbox, Error> {
        files::open_paths(self, paths)
    }

    /// As [`Self::files`], for an object or an archive that is in memory. Reports call it `name`.
    ///
    /// ```
    /// let error = trapbox::Sandbox::builder().object("jit.o", b"\x7fELF".to_vec()).err().unwrap();
    /// assert!(error.to_string().starts_with("jit.o: the file is truncated"));
    /// ```
    pub fn object(self, name: &str, bytes: Vec<u8>) -> Result<Sandbox, Error> {
        files::open_object(self, name, bytes)
    }
}

impl Sandbox {
    /// A process that has a stack and nothing else, with default settings.
    pub fn new(arch: Arch) -> Result<Self, Error> {
        Self::builder().empty(arch)
    }

    /// Puts code in pages of its own, with the instruction cache flushed. Returns a function pointer to its start.
    ///
    /// ```
    /// use trapbox::{Arch, Cause, Code, Prot, Sandbox};
    ///
    /// let mut sandbox = Sandbox::new(Arch::Arm)?;
    /// let thunk = sandbox.load(Code::words("4770").thumb().at(0x80000).prot(Prot::ReadWrite))?; // bx lr
    /// assert_eq!(thunk, 0x80001);
    /// assert_eq!(sandbox.call(thunk).run()?.fault.unwrap().cause, Cause::NotExecutable);
    /// # Ok::<(), trapbox::Error>(())
    /// ```
    pub fn load(&mut self, code: Code) -> Result<u64, Error> {
        Caller::new(self).load(code)
    }

    /// Calls a function by the C calling convention. Memory and registers stay as it leaves them.
    ///
    /// ```
    /// use trapbox::{Arch, Code, Sandbox};
    ///
    /// let mut sandbox = Sandbox::new(Arch::Riscv64)?;
    /// let add = sandbox.load(Code::words("00b50533 00008067"))?; // add a0, a0, a1; ret
    /// let report = sandbox.call(add).arg(40).arg(2).run()?;
    /// assert_eq!(report.returned(), Some(42));
    /// assert_eq!(report.steps[0].changes[0].place, "a0");
    /// # Ok::<(), trapbox::Error>(())
    /// ```
    pub fn call(&mut self, function: impl Into<Function>) -> Call<'_> {
        Call::new(self, function.into())
    }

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
        Caller::new(self).stub(name, value.into())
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
        Caller::new(self).bind_stub(name, Action::Closure(Rc::new(RefCell::new(closure))))
    }

    /// Ends the guest as a program ends: runs its destructors and exit handlers, and flushes its standard I/O.
    ///
    /// The report has what they printed and which stubs they called. Its outcome is `Exit` with 0 where all went well.
    ///
    /// ```no_run
    /// let mut sandbox = trapbox::Sandbox::builder().files(["greet.o"])?;
    /// sandbox.call("greet").arg("world").run()?;
    /// assert_eq!(sandbox.finish()?.stdout, "hello, world\n");
    /// # Ok::<(), trapbox::Error>(())
    /// ```
    pub fn finish(&mut self) -> Result<Report, Error> {
        Caller::new(self).finish()
    }
}
