//! What the guest can learn of the machine, and what only its administrator may do.

use trapbox_machine::memory::PAGE_SIZE;

use crate::{
    Errno,
    abi::NANOSECONDS,
    arch,
    errno::require,
    syscall::{Call, Subject, SysResult, named_bits, syscalls},
};

/// New enough for every C library to use its modern syscalls.
pub(crate) const RELEASE: &str = "6.6.0";
pub(crate) const VERSION: &str = "#1 SMP";
pub(crate) const HOST_NAME: &str = "trapbox";

pub(crate) const SYSCALLS: Subject = syscalls! { "The system";
    uname(OutSystemName) => uname;
    sysinfo(Pointer) => sysinfo, "the machine's memory is the sandbox's limit";
    getrandom(OutBytes, Size, Flags(RANDOM_FLAGS)) => getrandom, "from the seed";
    sethostname(InBytes, Size) => needs_privilege;
    setdomainname(InBytes, Size) => needs_privilege;
    reboot(Hex, Hex, Hex, Pointer) => needs_privilege;
    syslog(Int, Pointer, Int) => needs_privilege;
    acct(Str) => needs_privilege;
    swapon(Str, Hex) => needs_privilege;
    swapoff(Str) => needs_privilege;
    init_module(Pointer, Size, Str) => needs_privilege;
    finit_module(Fd, Str, Hex) => needs_privilege;
    delete_module(Str, Hex) => needs_privilege;
    chroot(Str) => needs_privilege;
    pivot_root(Str, Str) => needs_privilege;
    mount(Str, Str, Str, Hex, Pointer) => needs_privilege;
    umount2(Str, Hex) => needs_privilege;
    vhangup() => needs_privilege;
    setns(Fd, Hex) => needs_privilege;
    iopl(Int) => needs_privilege;
    ioperm(Size, Size, Int) => needs_privilege;
};

named_bits! { RANDOM_FLAGS: u32; GRND_NONBLOCK = 1, GRND_RANDOM = 2, GRND_INSECURE = 4, }

pub(crate) fn needs_privilege(_: &mut Call<'_>) -> SysResult {
    Err(Errno::EPERM.into())
}

/// For syscalls that programs try and do without, so that no note is needed.
pub(crate) fn absent(_: &mut Call<'_>) -> SysResult {
    Err(Errno::ENOSYS.into())
}

fn uname(call: &mut Call<'_>) -> SysResult {
    const FIELD_SIZE: usize = 65;
    let names = ["Linux", HOST_NAME, RELEASE, VERSION, (arch::abi(call.arch).machine)(&call.kernel.cpu), "(none)"];
    call.encode(call.args[0], |fields| {
        names.iter().fold(fields, |fields, name| fields.bytes(name.as_bytes()).align(FIELD_SIZE))
    })?;
    Ok(0)
}

fn sysinfo(call: &mut Call<'_>) -> SysResult {
    let kernel = &*call.kernel;
    let (uptime, threads) = (kernel.now.div_ceil(NANOSECONDS), kernel.threads.len() as u16);
    let (unit, size) = if call.arch.word_size() == 8 { (1, 112) } else { (kernel.page_size, 64) };
    let (total, free) = (kernel.limits.memory / unit, kernel.limits.memory.saturating_sub(kernel.memory.used()) / unit);
    call.encode(call.args[0], |fields| {
        fields
            .words([uptime, 0, 0, 0, total, free, 0, 0, 0, 0])
            .u16(threads)
            .words([0, 0])
            .u32(unit as u32)
            .pad_to(size)
    })?;
    Ok(0)
}

fn getrandom(call: &mut Call<'_>) -> SysResult {
    /// What Linux long gave for one call.
    const MAX_LENGTH: u64 = (32 << 20) - 1;
    const CHUNK: u64 = 256;
    let (address, length, flags) = (call.args[0], call.args[1].min(MAX_LENGTH), call.uint(2));
    require(matches!(flags & !GRND_NONBLOCK, 0 | GRND_RANDOM | GRND_INSECURE), Errno::EINVAL)?;
    let mut buffer = [0; CHUNK as usize];
    for done in (0..length).step_by(CHUNK as usize) {
        let (chunk, at) = (&mut buffer[..CHUNK.min(length - done) as usize], address.wrapping_add(done));
        call.kernel.random_bytes(chunk);
        if call.write(at, chunk).is_err() {
            let in_page = &chunk[..chunk.len().min((PAGE_SIZE - at % PAGE_SIZE) as usize)];
            let done = done + call.write(at, in_page).map_or(0, |()| in_page.len() as u64);
            return if done == 0 { Err(Errno::EFAULT.into()) } else { Ok(done) };
        }
    }
    Ok(length)
}
