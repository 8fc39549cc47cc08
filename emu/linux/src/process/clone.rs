//! Making threads and processes.

use super::{Process, Resource, Thread, exit};
use crate::{
    Errno, Event, Limit, Pid, Signal, ThreadId, arch,
    errno::require,
    signal::{SignalStack, ThreadSignals},
    syscall::{Call, Subject, Suspend, SysResult, named_bits, syscalls},
    wait::{OnSignal, Wait, WaitKey},
};

pub(crate) const SYSCALLS: Subject = syscalls! { "Threads and processes";
    clone(EnumAndFlags(0xff, &[(17, "SIGCHLD")], NAMES), Pointer, Pointer, Pointer, Pointer) => clone, "no namespaces";
    clone3(InClone(NAMES), Size) => clone3, "no namespaces, cgroups or chosen ids";
    fork() => |call| spawn(call, Request::fork(0));
    vfork() => |call| spawn(call, Request::fork(CLONE_VM | CLONE_VFORK));
    unshare(Flags(NAMES)) => unshare, "no namespaces";
    execve(Str, Strings, Strings) => crate::exec::execve, "programs of the same architecture";
    execveat(DirFd, Str, Strings, Strings, Hex) => crate::exec::execveat;
    exit(Int) => exit::exit;
    exit_group(Int) => exit::exit_group;
    getpid() => |call| Ok(call.pid.0.into());
    getppid() => |call| Ok(call.process().parent.0.into());
    gettid() => |call| Ok(call.thread.0.into());
    set_tid_address(Pointer) => set_tid_address;
};

named_bits! { NAMES: u64;
    CLONE_VM = 0x100, CLONE_FS = 0x200, CLONE_FILES = 0x400, CLONE_SIGHAND = 0x800, CLONE_PIDFD = 0x1000,
    CLONE_VFORK = 0x4000, CLONE_PARENT = 0x8000, CLONE_THREAD = 0x1_0000, CLONE_NEWNS = 0x2_0000,
    CLONE_SYSVSEM = 0x4_0000, CLONE_NEWUSER = 0x1000_0000,
    CLONE_SETTLS = 0x8_0000, CLONE_PARENT_SETTID = 0x10_0000, CLONE_CHILD_CLEARTID = 0x20_0000,
    CLONE_DETACHED = 0x40_0000, CLONE_CHILD_SETTID = 0x100_0000, CLONE_CLEAR_SIGHAND = 1 << 32,
}
const NAMESPACES: u64 = 0x7e02_0080;
const SIGNAL_BITS: u64 = 0xff;

#[derive(Default)]
struct Request {
    flags: u64,
    exit_signal: Option<Signal>,
    /// Zero to keep the parent's stack pointer.
    sp: u64,
    thread_pointer: u64,
    /// The addresses at which to store the child's id and a descriptor for it.
    parent_copy: u64,
    child_copy: u64,
    pidfd: u64,
}

impl Request {
    fn fork(flags: u64) -> Self {
        Self { flags, exit_signal: Some(Signal::CHLD), ..Self::default() }
    }

    fn has(&self, flags: u64) -> bool {
        self.flags & flags != 0
    }

    fn check(&self) -> Result<(), Errno> {
        require(!self.has(CLONE_THREAD) || self.has(CLONE_SIGHAND) && !self.has(CLONE_PIDFD), Errno::EINVAL)?;
        require(!self.has(CLONE_SIGHAND) || self.has(CLONE_VM) && !self.has(CLONE_CLEAR_SIGHAND), Errno::EINVAL)?;
        require(!self.has(CLONE_FS) || !self.has(CLONE_NEWNS | CLONE_NEWUSER), Errno::EINVAL)?;
        require(!self.has(NAMESPACES), Errno::EPERM)
    }
}

fn clone(call: &mut Call<'_>) -> SysResult {
    let (thread_pointer, child_copy) = arch::abi(call.arch).clone_arguments;
    let flags = u64::from(call.uint(0));
    let request = Request {
        flags: flags & !SIGNAL_BITS,
        exit_signal: Signal::new((flags & SIGNAL_BITS) as i32),
        sp: call.args[1],
        thread_pointer: call.args[thread_pointer],
        parent_copy: call.args[2],
        child_copy: call.args[child_copy],
        pidfd: call.args[2],
    };
    require(!request.has(CLONE_PIDFD) || !request.has(CLONE_PARENT_SETTID | CLONE_DETACHED), Errno::EINVAL)?;
    spawn(call, request)
}

fn clone3(call: &mut Call<'_>) -> SysResult {
    const KNOWN_SIZE: usize = 88;
    const MAX_CHOSEN_IDS: u64 = 32;
    if call.attempt.is_retry {
        return await_release(call);
    }
    let [address, size, ..] = call.args;
    require(size <= call.kernel.page_size, Errno::E2BIG)?;
    require(size >= 64, Errno::EINVAL)?;
    let mut fields = call.decode_extensible(address, size as usize, KNOWN_SIZE)?;
    let [flags, pidfd, child_copy, parent_copy, signal, stack, stack_size, thread_pointer, ids, id_count] =
        std::array::from_fn(|_| fields.u64());
    require(flags >> 33 == 0 && flags & (0x7f | CLONE_DETACHED) == 0 && signal <= 64, Errno::EINVAL)?;
    require(signal == 0 || flags & (CLONE_THREAD | CLONE_PARENT) == 0, Errno::EINVAL)?;
    require((stack == 0) == (stack_size == 0), Errno::EINVAL)?;
    require((ids == 0) == (id_count == 0) && id_count <= MAX_CHOSEN_IDS, Errno::EINVAL)?;
    require(id_count == 0, Errno::EPERM)?;
    let (exit_signal, sp) = (Signal::new(signal as i32), stack.wrapping_add(stack_size));
    spawn(call, Request { flags, exit_signal, sp, thread_pointer, parent_copy, child_copy, pidfd })
}

fn spawn(call: &mut Call<'_>, request: Request) -> SysResult {
    if call.attempt.is_retry {
        return await_release(call);
    }
    request.check()?;
    check_count(call)?;
    let id = call.kernel.allocate_id();
    let thread = copy_thread(call, id, &request);
    if !request.has(CLONE_THREAD) {
        add_process(call, &thread, &request);
    }
    // As on Linux, it is no error if these can't be stored.
    if request.has(CLONE_CHILD_SETTID) {
        let address = call.kernel.user_address(call.thread, request.child_copy);
        let _ = call.kernel.memory.write(thread.space, address, &id.0.to_le_bytes());
    }
    if request.has(CLONE_PARENT_SETTID) {
        let _ = call.write_u32(request.parent_copy, id.0);
    }
    call.kernel.start_thread(thread);
    if request.has(CLONE_PIDFD) {
        let stored =
            crate::fs::open_pidfd(call, Pid(id.0), false).and_then(|fd| Ok(call.write_u32(request.pidfd, fd as u32)?));
        stored.inspect_err(|_| call.kernel.undo_fork(Pid(id.0)))?;
    }
    let parent = call.thread;
    call.kernel.emit(|| Event::Spawned { parent, child: id });
    call.attempt.progress = id.0.into();
    await_release(call)
}

/// After `vfork`, the parent waits until its child no longer needs its memory.
fn await_release(call: &mut Call<'_>) -> SysResult {
    let child = Pid(call.attempt.progress as u32);
    if call.kernel.processes.get(child).is_some_and(|child| child.holds_parent) {
        let wait = Wait::new("its vfork child to execute a program or exit").on(WaitKey::Process(child));
        return Err(wait.on_signal(OnSignal::KeepWaiting).into());
    }
    Ok(child.0.into())
}

fn check_count(call: &mut Call<'_>) -> Result<(), Suspend> {
    let (count, amount) = (call.kernel.threads.len() as u64 + call.kernel.zombies, call.kernel.limits.processes);
    if count >= amount {
        call.kernel.reach_limit(Limit { unit: "processes and threads", amount });
        return Err(Suspend::NoReturn);
    }
    Ok(require(count < call.limit(Resource::Nproc), Errno::EAGAIN)?)
}

fn copy_thread(call: &mut Call<'_>, id: ThreadId, request: &Request) -> Thread {
    let (kernel, arch) = (&mut *call.kernel, call.arch);
    let space = match (request.has(CLONE_THREAD), request.has(CLONE_VM)) {
        (true, _) => call.space,
        (false, true) => kernel.share_space(call.space),
        (false, false) => kernel.fork_space(call.space),
    };
    let (parent, files) = (&kernel.threads[call.thread], &mut kernel.files);
    let mut registers = parent.registers.clone();
    registers.gpr[arch::abi(arch).syscall_result] = 0;
    if request.sp != 0 {
        registers.set_sp(arch, request.sp);
    }
    if request.has(CLONE_SETTLS) {
        registers.set(arch::abi(arch).thread_pointer, (request.thread_pointer & arch.word_mask()).into());
    }
    // Two threads that run at once can't have one signal stack.
    let stack =
        if request.has(CLONE_VM) && !request.has(CLONE_VFORK) { SignalStack::default() } else { parent.signals.stack };
    Thread {
        id,
        pid: if request.has(CLONE_THREAD) { call.pid } else { Pid(id.0) },
        name: parent.name.clone(),
        registers,
        space,
        table: if request.has(CLONE_FILES) { files.share_table(parent.table) } else { files.copy_table(parent.table) },
        context: if request.has(CLONE_FS) {
            files.share_context(parent.context)
        } else {
            files.copy_context(parent.context)
        },
        signals: ThreadSignals { mask: parent.signals.mask, stack, ..ThreadSignals::default() },
        blocked: None,
        cpu_time: 0,
        clear_on_exit: if request.has(CLONE_CHILD_CLEARTID) { request.child_copy } else { 0 },
        robust_list: 0,
        passes_tags: parent.passes_tags,
        policy: parent.policy.inherited(),
        was_spinning: false,
    }
}

fn add_process(call: &mut Call<'_>, thread: &Thread, request: &Request) {
    let original = call.process();
    let (parent, parent_thread, exit_signal) = if request.has(CLONE_PARENT) {
        (original.parent, original.parent_thread, original.exit_signal)
    } else {
        (original.id, call.thread, request.exit_signal)
    };
    let mut process = Process {
        parent,
        parent_thread,
        group: original.group,
        session: original.session,
        exit_signal,
        holds_parent: request.has(CLONE_VFORK),
        program: original.program.clone(),
        attributes: original.attributes.inherited(),
        actions: original.actions.clone(),
        ..Process::new(thread.pid, thread.space, original.limits.clone(), call.kernel.now)
    };
    if request.has(CLONE_CLEAR_SIGHAND) {
        process.reset_handlers();
    }
    if request.has(CLONE_SIGHAND) {
        call.kernel
            .note("CLONE_SIGHAND without CLONE_THREAD copies signal handlers instead of sharing them".to_owned());
    }
    call.kernel.processes.insert(thread.pid, process);
    if let Some(parent) = call.kernel.processes.get_mut(parent) {
        parent.children.insert(thread.pid);
    }
    call.kernel.apply_cpu_limit(thread.pid);
}

fn unshare(call: &mut Call<'_>) -> SysResult {
    const ONLY_WHEN_ALONE: u64 = CLONE_THREAD | CLONE_SIGHAND | CLONE_VM;
    let flags = call.args[0];
    require(flags & !(NAMESPACES | ONLY_WHEN_ALONE | CLONE_FS | CLONE_FILES | CLONE_SYSVSEM) == 0, Errno::EINVAL)?;
    require(flags & ONLY_WHEN_ALONE == 0 || call.process().threads.len() == 1, Errno::EINVAL)?;
    require(flags & NAMESPACES == 0, Errno::EPERM)?;
    if flags & CLONE_FILES != 0 {
        call.kernel.threads[call.thread].table = call.kernel.files.unshare_table(call.table());
    }
    if flags & CLONE_FS != 0 {
        let shared = call.context();
        call.kernel.threads[call.thread].context = call.kernel.files.copy_context(shared);
        call.kernel.files.release_context(shared);
    }
    Ok(0)
}

fn set_tid_address(call: &mut Call<'_>) -> SysResult {
    call.kernel.threads[call.thread].clear_on_exit = call.args[0];
    Ok(call.thread.0.into())
}
