//! The user's closures, called as the guest runs.

use std::{cell::Cell, fmt, ops::Range};

use trapbox_linux::{Event, ThreadId};
use trapbox_machine::{Access, Branch, DataAccess, Flow, Registers, Watch};

use super::{Sandbox, access};
use crate::{
    Error,
    runner::{Instrument, Needs, Now, Scene, Verdict},
};

/// Names a hook, for [`Sandbox::remove_hook`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Hook(u64);

/// What a hook sees of the guest. To change something, [pause](Self::pause), use the sandbox, and run on.
pub struct View<'a> {
    now: Now<'a>,
    pause: Cell<bool>,
}

/// A load or a store.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct MemoryAccess {
    /// The instruction that made it.
    pub pc: u64,
    /// Its first byte.
    pub address: u64,
    /// In bytes.
    pub size: u64,
    /// Whether it was a store.
    pub is_write: bool,
}

/// A syscall that has returned.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Syscall {
    /// As Linux names it; `None` where Linux has no syscall of this number.
    pub name: Option<&'static str>,
    /// Its number on this architecture.
    pub number: u64,
    /// All six argument registers.
    pub args: [u64; 6],
    /// An error is its negated number.
    pub result: i64,
}

impl fmt::Debug for View<'_> {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.debug_struct("View")
            .field("thread", &self.thread())
            .field("instructions", &self.instructions())
            .finish_non_exhaustive()
    }
}

impl View<'_> {
    /// As [`Sandbox::register`].
    pub fn register(&self, name: &str) -> Result<u64, Error> {
        Ok(self.wide_register(name)? as u64)
    }

    /// As [`Sandbox::wide_register`].
    pub fn wide_register(&self, name: &str) -> Result<u128, Error> {
        access::read_register(&self.now, name)
    }

    /// As [`Sandbox::read`].
    pub fn read(&self, address: u64, length: usize) -> Result<Vec<u8>, Error> {
        access::read_memory(&self.now, address, length)
    }

    /// As [`Sandbox::instructions`].
    pub fn instructions(&self) -> u64 {
        self.now.moment.instructions
    }

    /// The thread's id, as `gettid` returns it.
    pub fn thread(&self) -> u32 {
        self.now.thread.0
    }

    /// Makes the run return before the next instruction, with the outcome `Stopped`.
    pub fn pause(&self) {
        self.pause.set(true);
    }
}

type Callback<T> = Box<dyn FnMut(&View<'_>, T)>;

enum Kind {
    Instruction(Callback<u64>),
    Block(Callback<u64>),
    Address(u64, Callback<u64>),
    Memory(Watch, Callback<MemoryAccess>),
    Syscall(Callback<Syscall>),
}

#[derive(Default)]
pub(super) struct Hooks {
    /// Set when a hook pauses the run, for whoever may have paused it at the same moment.
    pub has_paused: bool,
    hooks: Vec<(Hook, Kind)>,
    added: u64,
}

/// Hooks change neither results nor the schedule, and replay doesn't call them again.
impl Sandbox {
    /// Calls `hook` after each instruction, with that instruction's address.
    ///
    /// ```
    /// # let mut sandbox = trapbox::Sandbox::new(trapbox::Arch::X86_64)?;
    /// let code = sandbox.map(4096, trapbox::Prot::ReadExecute)?;
    /// sandbox.write(code, &[0x48, 0xff, 0xc0, 0xeb, 0xfb])?; // again: inc rax; jmp again
    /// sandbox.set_register("pc", code)?;
    /// sandbox.on_instruction(|guest, _pc| {
    ///     if guest.register("rax").unwrap() == 3 {
    ///         guest.pause();
    ///     }
    /// });
    /// assert_eq!(sandbox.run()?.instructions, 5);
    /// # Ok::<(), trapbox::Error>(())
    /// ```
    pub fn on_instruction(&mut self, hook: impl FnMut(&View<'_>, u64) + 'static) -> Hook {
        self.hooks.add(Kind::Instruction(Box::new(hook)))
    }

    /// Calls `hook` at the start of each block that a jump, call or return leads to, with its address.
    pub fn on_block(&mut self, hook: impl FnMut(&View<'_>, u64) + 'static) -> Hook {
        self.hooks.add(Kind::Block(Box::new(hook)))
    }

    /// Calls `hook` before the instruction at `address`, which need not be mapped yet. The guest can't see it.
    pub fn on_address(&mut self, address: u64, hook: impl FnMut(&View<'_>, u64) + 'static) -> Hook {
        let address = self.machine_arch().code_address(address);
        self.hooks.add(Kind::Address(address, Box::new(hook)))
    }

    /// Calls `hook` after each load or store that touches `addresses`. What syscalls read and write is no such access.
    pub fn on_memory(&mut self, addresses: Range<u64>, hook: impl FnMut(&View<'_>, MemoryAccess) + 'static) -> Hook {
        self.hooks.add(Kind::Memory(Watch { addresses, reads: true, writes: true }, Box::new(hook)))
    }

    /// Calls `hook` when a syscall returns.
    pub fn on_syscall(&mut self, hook: impl FnMut(&View<'_>, Syscall) + 'static) -> Hook {
        self.hooks.add(Kind::Syscall(Box::new(hook)))
    }

    /// Drops a hook and its closure.
    pub fn remove_hook(&mut self, hook: Hook) {
        self.hooks.hooks.retain(|(id, _)| *id != hook);
    }
}

impl Hooks {
    pub fn is_empty(&self) -> bool {
        self.hooks.is_empty()
    }

    fn add(&mut self, kind: Kind) -> Hook {
        self.added += 1;
        self.hooks.push((Hook(self.added), kind));
        Hook(self.added)
    }

    fn each(&mut self, now: &Now<'_>, mut call: impl FnMut(&View<'_>, &mut Kind)) -> Verdict {
        let view = View { now: *now, pause: Cell::new(false) };
        self.hooks.iter_mut().for_each(|(_, kind)| call(&view, kind));
        self.has_paused |= view.pause.get();
        Verdict::pause_if(view.pause.get())
    }
}

impl Instrument for Hooks {
    fn prepare(&mut self, _: &Now<'_>, needs: &mut Needs) {
        for (_, kind) in &self.hooks {
            match kind {
                Kind::Instruction(_) => needs.steps = true,
                Kind::Block(_) => needs.branches = true,
                Kind::Address(address, _) => needs.breakpoints.extend([*address]),
                Kind::Memory(watch, _) => needs.watches.push(watch.clone()),
                Kind::Syscall(_) => needs.events = true,
            }
        }
    }

    fn branch(&mut self, _: ThreadId, _: &Branch) -> Flow {
        if self.hooks.iter().any(|(_, kind)| matches!(kind, Kind::Block(_))) { Flow::Stop } else { Flow::Continue }
    }

    fn landed(&mut self, now: &Now<'_>, branch: &Branch) -> Verdict {
        self.each(now, |view, kind| {
            if let Kind::Block(hook) = kind {
                hook(view, branch.to);
            }
        })
    }

    fn breakpoint(&mut self, now: &Now<'_>) -> Verdict {
        self.each(now, |view, kind| match kind {
            Kind::Address(address, hook) if *address == now.registers.pc => hook(view, *address),
            _ => {}
        })
    }

    fn stepped(&mut self, now: &Now<'_>, before: &Registers, _: &[DataAccess]) -> Verdict {
        self.each(now, |view, kind| {
            if let Kind::Instruction(hook) = kind {
                hook(view, before.pc);
            }
        })
    }

    fn accessed(&mut self, now: &Now<'_>, pc: u64, accesses: &[DataAccess]) -> Verdict {
        self.each(now, |view, kind| {
            let Kind::Memory(watch, hook) = kind else { return };
            for &DataAccess { access, address, size } in accesses.iter().filter(|access| watch.covers(access)) {
                hook(view, MemoryAccess { pc, address, size, is_write: access == Access::Write });
            }
        })
    }

    fn event(&mut self, scene: &Scene<'_>, event: &Event) -> Verdict {
        let Event::SyscallFinished { thread, call, result } = *event else { return Verdict::Continue };
        let Some(now) = scene.thread(thread) else { return Verdict::Continue };
        self.each(&now, |view, kind| {
            if let Kind::Syscall(hook) = kind {
                hook(view, Syscall { name: call.name, number: call.number, args: call.args, result });
            }
        })
    }
}
