//! `prctl` and `personality`.

use super::NAME_LENGTH;
use crate::{
    Errno, Signal,
    abi::Encoder,
    errno::require,
    syscall::{Call, Subject, SysResult, named_bits, syscalls},
};

pub(crate) const SYSCALLS: Subject = syscalls! { "Process attributes";
    prctl(Enum(OPTIONS), Hex, Hex, Hex, Hex) => prctl, "names, parent's death, orphans and plain flags; no seccomp";
    personality(Hex) -> Hex => personality, "only `READ_IMPLIES_EXEC` has an effect; addresses are never random";
};

named_bits! { OPTIONS: i32;
    PR_SET_PDEATHSIG = 1, PR_GET_PDEATHSIG = 2, PR_GET_DUMPABLE = 3, PR_SET_DUMPABLE = 4, PR_GET_KEEPCAPS = 7,
    PR_SET_KEEPCAPS = 8, PR_GET_TIMING = 13, PR_SET_NAME = 15, PR_GET_NAME = 16, PR_GET_SECCOMP = 21,
    PR_SET_SECCOMP = 22, PR_CAPBSET_READ = 23, PR_CAPBSET_DROP = 24, PR_SET_TSC = 26, PR_GET_SECUREBITS = 27,
    PR_SET_SECUREBITS = 28, PR_SET_TIMERSLACK = 29, PR_GET_TIMERSLACK = 30, PR_TASK_PERF_EVENTS_DISABLE = 31,
    PR_TASK_PERF_EVENTS_ENABLE = 32, PR_SET_CHILD_SUBREAPER = 36, PR_GET_CHILD_SUBREAPER = 37,
    PR_SET_NO_NEW_PRIVS = 38, PR_GET_NO_NEW_PRIVS = 39, PR_GET_TID_ADDRESS = 40, PR_SET_THP_DISABLE = 41,
    PR_GET_THP_DISABLE = 42, PR_CAP_AMBIENT = 47, PR_PAC_RESET_KEYS = 54, PR_SET_TAGGED_ADDR_CTRL = 55,
    PR_GET_TAGGED_ADDR_CTRL = 56, PR_SET_SYSCALL_USER_DISPATCH = 59, PR_PAC_SET_ENABLED_KEYS = 60, PR_SET_MDWE = 65,
    PR_RISCV_SET_ICACHE_FLUSH_CTX = 71,
    PR_GET_AUXV = 0x4155_5856, PR_SET_PTRACER = 0x5961_6d61,
}

const LAST_CAPABILITY: u64 = 40;
const READ_IMPLIES_EXEC: u32 = 0x40_0000;
const DEFAULT_TIMER_SLACK: u64 = 50_000;

#[derive(Clone, Copy, Default)]
pub(crate) struct Attributes {
    pub parent_death_signal: Option<Signal>,
    pub adopts_orphans: bool,
    personality: u32,
    // The rest is only kept, to be read back.
    is_undumpable: bool,
    keeps_capabilities: bool,
    pub gains_no_privileges: bool,
    has_no_huge_pages: bool,
    timer_slack: Option<u64>,
}

impl Attributes {
    pub(super) fn inherited(self) -> Self {
        Self { parent_death_signal: None, adopts_orphans: false, ..self }
    }

    /// What is left after `execve`.
    pub fn for_program(self, reads_imply_execution: bool) -> Self {
        let personality =
            self.personality & !READ_IMPLIES_EXEC | if reads_imply_execution { READ_IMPLIES_EXEC } else { 0 };
        Self { personality, is_undumpable: false, keeps_capabilities: false, ..self }
    }

    pub fn reads_imply_execution(self) -> bool {
        self.personality & READ_IMPLIES_EXEC != 0
    }
}

fn prctl(call: &mut Call<'_>) -> SysResult {
    let (option, value, arch) = (call.int(0), call.args[1], call.arch);
    let is_last_argument = call.args[2..5] == [0; 3];
    let has_tags = crate::arch::abi(arch).has_tagged_addresses;
    let flag = || require(value <= 1, Errno::EINVAL).map(|()| value == 1);
    let attributes = &mut call.kernel.processes[call.pid].attributes;
    match option {
        PR_SET_PDEATHSIG if value <= 64 => attributes.parent_death_signal = Signal::new(value as i32),
        PR_SET_CHILD_SUBREAPER => attributes.adopts_orphans = value != 0,
        PR_SET_DUMPABLE => attributes.is_undumpable = !flag()?,
        PR_SET_KEEPCAPS => attributes.keeps_capabilities = flag()?,
        PR_SET_NO_NEW_PRIVS if value == 1 && is_last_argument => attributes.gains_no_privileges = true,
        PR_SET_THP_DISABLE if is_last_argument => attributes.has_no_huge_pages = value != 0,
        PR_SET_TAGGED_ADDR_CTRL if has_tags && is_last_argument => {
            call.kernel.threads[call.thread].passes_tags = flag()?
        }
        PR_SET_TIMERSLACK => attributes.timer_slack = (value != 0).then_some(value),
        PR_GET_DUMPABLE => return Ok((!attributes.is_undumpable).into()),
        PR_GET_KEEPCAPS => return Ok(attributes.keeps_capabilities.into()),
        PR_GET_NO_NEW_PRIVS if value == 0 && is_last_argument => return Ok(attributes.gains_no_privileges.into()),
        PR_GET_THP_DISABLE if value == 0 && is_last_argument => return Ok(attributes.has_no_huge_pages.into()),
        PR_GET_TAGGED_ADDR_CTRL if has_tags && value == 0 && is_last_argument => {
            return Ok(call.kernel.threads[call.thread].passes_tags.into());
        }
        PR_GET_TIMERSLACK => return Ok(attributes.timer_slack.unwrap_or(DEFAULT_TIMER_SLACK)),
        PR_GET_PDEATHSIG => {
            let number = attributes.parent_death_signal.map_or(0, Signal::number);
            call.write_u32(value, number.into())?;
        }
        PR_GET_CHILD_SUBREAPER => {
            let adopts = attributes.adopts_orphans;
            call.write_u32(value, adopts.into())?;
        }
        PR_SET_NAME => {
            let name = call.read_string(value, NAME_LENGTH)?;
            call.kernel.threads[call.thread].set_name(&name);
        }
        PR_GET_NAME => {
            let name = call.kernel.threads[call.thread].name.clone();
            call.encode(value, |fields| fields.bytes(&name).pad_to(NAME_LENGTH + 1))?;
        }
        PR_RISCV_SET_ICACHE_FLUSH_CTX if arch == trapbox_machine::Arch::Riscv64 => {
            return crate::vm::caches::set_icache_flush_context(call);
        }
        PR_GET_TID_ADDRESS => call.write_word(value, call.kernel.threads[call.thread].clear_on_exit)?,
        _ => return prctl_without_state(call),
    }
    Ok(0)
}

fn prctl_without_state(call: &mut Call<'_>) -> SysResult {
    const IS_SET: u64 = 1;
    const RAISE: u64 = 2;
    const LOWER: u64 = 3;
    const CLEAR_ALL: u64 = 4;
    let option = call.int(0);
    match (option, call.args[1], call.args[2]) {
        (PR_GET_AUXV, address, room) => write_auxv(call, address, room),
        (PR_CAPBSET_READ, ..=LAST_CAPABILITY, _) => Ok(1),
        (PR_CAP_AMBIENT, IS_SET | LOWER, ..=LAST_CAPABILITY) | (PR_CAP_AMBIENT, CLEAR_ALL, 0) => Ok(0),
        (PR_CAP_AMBIENT, RAISE, ..=LAST_CAPABILITY) | (PR_CAPBSET_DROP | PR_SET_SECUREBITS, ..) => {
            Err(Errno::EPERM.into())
        }
        (PR_GET_TIMING | PR_GET_SECCOMP | PR_GET_SECUREBITS | PR_SET_PTRACER, ..) => Ok(0),
        (PR_TASK_PERF_EVENTS_DISABLE | PR_TASK_PERF_EVENTS_ENABLE, ..) => Ok(0),
        _ => {
            let is_missing = match option {
                PR_PAC_RESET_KEYS | PR_PAC_SET_ENABLED_KEYS => call.kernel.cpu.has("pauth"),
                _ => matches!(option, PR_SET_SECCOMP | PR_SET_TSC | PR_SET_SYSCALL_USER_DISPATCH | PR_SET_MDWE),
            };
            if let Some((_, name)) = OPTIONS.iter().find(|(known, _)| is_missing && *known == option as u64) {
                call.kernel.note(format!("prctl's {name} is not implemented; it failed with EINVAL"));
            }
            Err(Errno::EINVAL.into())
        }
    }
}

/// Returns the size of the whole vector.
fn write_auxv(call: &mut Call<'_>, address: u64, room: u64) -> SysResult {
    let words = call.kernel.auxv(call.space).iter().flat_map(|&(key, value)| [key, value]);
    let bytes = Encoder::new(call.arch).words(words).finish();
    call.write(address, &bytes[..room.min(bytes.len() as u64) as usize])?;
    Ok(bytes.len() as u64)
}

fn personality(call: &mut Call<'_>) -> SysResult {
    let (new, old) = (call.uint(0), call.process().attributes.personality);
    if new != u32::MAX {
        call.process_mut().attributes.personality = new;
    }
    Ok(old.into())
}
