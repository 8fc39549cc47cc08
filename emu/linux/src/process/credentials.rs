//! Users and groups. The guest is one ordinary user, with no privilege to become another.

use super::is_outside;
use crate::{
    Errno, ThreadId, USER_ID,
    errno::require,
    syscall::{Call, Subject, SysResult, syscalls},
};

pub(crate) const SYSCALLS: Subject = syscalls! { "Users";
    getuid() => user_id;
    geteuid() => user_id;
    getgid() => user_id;
    getegid() => user_id;
    getuid32() => user_id;
    geteuid32() => user_id;
    getgid32() => user_id;
    getegid32() => user_id;
    getresuid(Pointer, Pointer, Pointer) => get_three;
    getresgid(Pointer, Pointer, Pointer) => get_three;
    getresuid32(Pointer, Pointer, Pointer) => get_three;
    getresgid32(Pointer, Pointer, Pointer) => get_three;
    getgroups(Int, Pointer) => getgroups;
    getgroups32(Int, Pointer) => getgroups;
    setuid(Int) => set_one;
    setgid(Int) => set_one;
    setuid32(Int) => set_one;
    setgid32(Int) => set_one;
    setreuid(Int, Int) => set_some::<2>;
    setregid(Int, Int) => set_some::<2>;
    setreuid32(Int, Int) => set_some::<2>;
    setregid32(Int, Int) => set_some::<2>;
    setresuid(Int, Int, Int) => set_some::<3>;
    setresgid(Int, Int, Int) => set_some::<3>;
    setresuid32(Int, Int, Int) => set_some::<3>;
    setresgid32(Int, Int, Int) => set_some::<3>;
    setfsuid(Int) => user_id;
    setfsgid(Int) => user_id;
    setfsuid32(Int) => user_id;
    setfsgid32(Int) => user_id;
    setgroups(Int, Pointer) => crate::system::needs_privilege;
    setgroups32(Int, Pointer) => crate::system::needs_privilege;
    capget(Pointer, Pointer) => capget, "the guest has no capabilities";
    capset(Pointer, Pointer) => capset;
};

fn user_id(_: &mut Call<'_>) -> SysResult {
    Ok(USER_ID.into())
}

fn id_size(call: &Call<'_>) -> usize {
    if crate::arch::abi(call.arch).has_short_ids && !call.sysno.name().ends_with("32") { 2 } else { 4 }
}

/// `None` for -1, which leaves an id as it is.
fn id_argument(call: &Call<'_>, index: usize) -> Option<u32> {
    let mask = u32::MAX >> (32 - 8 * id_size(call));
    Some(call.uint(index) & mask).filter(|&id| id != mask)
}

fn get_three(call: &mut Call<'_>) -> SysResult {
    (0..3).try_for_each(|index| call.write_number(call.args[index], id_size(call), USER_ID.into()))?;
    Ok(0)
}

fn getgroups(call: &mut Call<'_>) -> SysResult {
    require(call.int(0) >= 0, Errno::EINVAL)?;
    if call.int(0) > 0 {
        call.write_number(call.args[1], id_size(call), USER_ID.into())?;
    }
    Ok(1)
}

fn set_one(call: &mut Call<'_>) -> SysResult {
    require(id_argument(call, 0).is_some(), Errno::EINVAL)?;
    set_some::<1>(call)
}

fn set_some<const COUNT: usize>(call: &mut Call<'_>) -> SysResult {
    require((0..COUNT).filter_map(|index| id_argument(call, index)).all(|id| id == USER_ID), Errno::EPERM)?;
    Ok(0)
}

/// The size of the sets that the header's version stands for.
fn capability_size(call: &mut Call<'_>) -> Result<usize, Errno> {
    const LATEST: u32 = 0x2008_0522;
    match call.read_u32(call.args[0])? {
        0x1998_0330 => Ok(12),
        0x2007_1026 | LATEST => Ok(24),
        _ => call.write_u32(call.args[0], LATEST).and(Err(Errno::EINVAL)),
    }
}

/// The thread that the header names.
fn capability_owner(call: &mut Call<'_>) -> Result<i32, Errno> {
    Ok(call.read_u32(call.args[0].wrapping_add(4))? as i32)
}

fn capget(call: &mut Call<'_>) -> SysResult {
    let size = match (capability_size(call), call.args[1]) {
        (Ok(_) | Err(Errno::EINVAL), 0) => return Ok(0),
        (size, _) => size?,
    };
    let owner = u32::try_from(capability_owner(call)?).map_err(|_| Errno::EINVAL)?;
    let pid = call.kernel.process_of(ThreadId(owner));
    require(owner == 0 || is_outside(pid) || call.kernel.processes.contains(pid), Errno::ESRCH)?;
    call.write(call.args[1], &[0; 24][..size])?;
    Ok(0)
}

fn capset(call: &mut Call<'_>) -> SysResult {
    let (size, owner) = (capability_size(call)?, capability_owner(call)?);
    require(owner == 0 || owner as u32 == call.thread.0, Errno::EPERM)?;
    require(call.read_bytes(call.args[1], size)?.iter().all(|&byte| byte == 0), Errno::EPERM)?;
    Ok(0)
}
