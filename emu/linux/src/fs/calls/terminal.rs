//! Reading, writing and controlling terminals.

use super::{Buffer, Transfer};
use crate::{
    Errno, Pid, Signal, SignalInfo,
    errno::require,
    fs::{Body, Events, InodeId, OpenFlags, Reason, Volume, graft, terminal::Terminal},
    host::TerminalSettings,
    process::is_outside,
    signal::Target,
    syscall::{Call, SysResult},
    wait::Wait,
};

const TCGETS: u32 = 0x5401;
const TCSETS: u32 = 0x5402;
const TCSETSF: u32 = 0x5404;
const TCSBRK: u32 = 0x5409;
const TCXONC: u32 = 0x540a;
const TCFLSH: u32 = 0x540b;
const TIOCEXCL: u32 = 0x540c;
const TIOCNXCL: u32 = 0x540d;
const TIOCSCTTY: u32 = 0x540e;
const TIOCGPGRP: u32 = 0x540f;
const TIOCSPGRP: u32 = 0x5410;
const TIOCOUTQ: u32 = 0x5411;
const TIOCSTI: u32 = 0x5412;
const TIOCGWINSZ: u32 = 0x5413;
const TIOCSWINSZ: u32 = 0x5414;
const TIOCNOTTY: u32 = 0x5422;
const TIOCGETD: u32 = 0x5424;
const TCSBRKP: u32 = 0x5425;
const TIOCGSID: u32 = 0x5429;
const TIOCGPTPEER: u32 = 0x5441;
const TCGETS2: u32 = 0x802c_542a;
const TCSETS2: u32 = 0x402c_542b;
const TCSETSF2: u32 = 0x402c_542d;
const TIOCGPTN: u32 = 0x8004_5430;
const TIOCSPTLCK: u32 = 0x4004_5431;
const TIOCGPTLCK: u32 = 0x8004_5439;
const BAUD: u32 = 38_400;

/// Whose state a terminal's descriptor leads to.
#[derive(Clone, Copy)]
enum Line {
    /// trapbox's own, through the stream of this number.
    Host(u8),
    /// By its master.
    Pseudo(InodeId),
}

impl Line {
    fn of(call: &Call<'_>, id: InodeId) -> Result<Self, Errno> {
        match call.inode(id).body {
            Body::Stream(number) if call.inode(id).volume == Volume::Devices => Ok(Self::Host(number)),
            Body::PtyMaster(_) => Ok(Self::Pseudo(id)),
            Body::PtySlave { master, .. } => master.map(Self::Pseudo).ok_or(Errno::EIO),
            _ => Err(Errno::ENOTTY),
        }
    }

    fn state<'c>(self, call: &'c mut Call<'_>) -> &'c mut Terminal {
        match self {
            Self::Pseudo(master) => &mut call.files().pty_mut(master).terminal,
            Self::Host(_) => &mut call.files().streams.terminal,
        }
    }
}

/// What `/dev/tty` opens.
pub(super) fn controlling(call: &mut Call<'_>) -> Option<InodeId> {
    let session = Some(call.kernel.processes[call.pid].session);
    let directory = graft::find(&mut call.files().tree, "/dev/pts".as_ref())?;
    let terminals = call.files().tree.children(directory).ok()?;
    terminals
        .into_iter()
        .map(|(_, id)| id)
        .find(|&id| Line::of(call, id).is_ok_and(|line| line.state(call).session == session))
}

/// Makes `line` the caller's controlling terminal, if it leads a session that has none.
fn take_control(call: &mut Call<'_>, line: Line) -> Result<(), Errno> {
    let (pid, process) = (call.pid, &call.kernel.processes[call.pid]);
    let (session, group) = (process.session, process.group);
    if line.state(call).session != Some(pid) {
        require(
            session == pid
                && controlling(call).is_none()
                && line.state(call).session.is_none_or(|owner| call.kernel.has_ended(owner)),
            Errno::EPERM,
        )?;
        (line.state(call).session, line.state(call).foreground) = (Some(session), Some(group));
    }
    Ok(())
}

/// Returns the slave.
pub(super) fn open_slave(call: &mut Call<'_>, master: InodeId, flags: OpenFlags) -> Result<InodeId, Errno> {
    require(!call.files().pty(master).is_locked, Errno::EIO)?;
    if !flags.contains(OpenFlags::NO_TERMINAL) {
        // Opening succeeds either way.
        let _ = take_control(call, Line::Pseudo(master));
    }
    let pty = call.files().pty_mut(master);
    pty.was_slave_opened = true;
    Ok(pty.slave)
}

pub(super) fn ioctl(call: &mut Call<'_>, id: InodeId, request: u32, address: u64) -> SysResult {
    let line = Line::of(call, id)?;
    let (state, is_master) = (*line.state(call), matches!(call.inode(id).body, Body::PtyMaster(_)));
    match request {
        TCGETS | TCGETS2 => {
            let TerminalSettings { input, output, control, local, characters } = state.settings;
            call.encode(address, |out| {
                let out = out.u32(input).u32(output).u32(control).u32(local).u8(0).bytes(&characters);
                if request == TCGETS2 { out.u32(BAUD).u32(BAUD) } else { out }
            })?;
        }
        TCSETS..=TCSETSF | TCSETS2..=TCSETSF2 => configure(call, line, address, matches!(request, TCSETSF | TCSETSF2))?,
        TCFLSH => {
            require(address <= 2, Errno::EINVAL)?;
            if let (Line::Pseudo(master), 0 | 2) = (line, address) {
                let pty = call.files().pty_mut(master);
                if is_master {
                    pty.output = Default::default()
                } else {
                    pty.discard_input()
                }
                notify_both(call, master);
            }
        }
        TCXONC => require(address <= 3, Errno::EINVAL)?,
        TCSBRK | TCSBRKP | TIOCEXCL | TIOCNXCL => {}
        TIOCOUTQ | TIOCGETD => call.write_u32(address, 0)?,
        // Linux 6.2 and later refuse to fake input, too.
        TIOCSTI => return Err(Errno::EIO.into()),
        TIOCGWINSZ => {
            let (rows, columns) = if let (Line::Host(number), None) = (line, state.window) {
                call.files().host_window_size(number)?
            } else {
                (0, 0)
            };
            call.write(address, &state.window.unwrap_or((u64::from(columns) << 16 | u64::from(rows)).to_le_bytes()))?;
        }
        TIOCSWINSZ => {
            let window = Some(call.read_number(address, 8)?.to_le_bytes());
            if std::mem::replace(&mut line.state(call).window, window) != window {
                signal_foreground(call, state.foreground, Signal::WINCH);
            }
        }
        TIOCSCTTY | TIOCNOTTY | TIOCGPGRP | TIOCSPGRP | TIOCGSID => {
            control_jobs(call, line, is_master, request, address)?
        }
        _ if is_master => return control_master(call, id, request, address),
        _ => return Err(Errno::ENOTTY.into()),
    }
    Ok(0)
}

fn control_jobs(call: &mut Call<'_>, line: Line, is_master: bool, request: u32, address: u64) -> Result<(), Errno> {
    let state = *line.state(call);
    let is_ours = state.session == Some(call.kernel.processes[call.pid].session);
    match request {
        TIOCSCTTY => take_control(call, line)?,
        TIOCNOTTY if is_ours => {
            if state.session == Some(call.pid) {
                (line.state(call).session, line.state(call).foreground) = (None, None);
            }
        }
        TIOCGPGRP if is_ours || is_master => call.write_u32(address, state.foreground.map_or(0, |group| group.0))?,
        TIOCGSID if is_ours || is_master => call.write_u32(address, state.session.ok_or(Errno::ENOTTY)?.0)?,
        TIOCSPGRP => {
            let group = Pid(call.read_u32(address)?);
            require(group.0 as i32 >= 0, Errno::EINVAL)?;
            require(is_ours, Errno::ENOTTY)?;
            let member = call.kernel.processes.iter().find(|process| process.group == group);
            let session = if is_outside(group) { group } else { member.ok_or(Errno::ESRCH)?.session };
            require(Some(session) == state.session, Errno::EPERM)?;
            line.state(call).foreground = Some(group);
        }
        _ => return Err(Errno::ENOTTY),
    }
    Ok(())
}

fn control_master(call: &mut Call<'_>, master: InodeId, request: u32, argument: u64) -> SysResult {
    match request {
        TIOCGPTN => call.write_u32(argument, call.kernel.files.pty(master).index)?,
        TIOCGPTLCK => call.write_u32(argument, call.kernel.files.pty(master).is_locked.into())?,
        TIOCSPTLCK => call.files().pty_mut(master).is_locked = call.read_u32(argument)? != 0,
        TIOCGPTPEER => {
            let flags = call.file_abi().decode_flags(argument as u32) - OpenFlags::PATH;
            let (number, slave) = (call.free_descriptor(0)?, open_slave(call, master, flags)?);
            return Ok(call.open_at_number(number, slave, flags));
        }
        _ => return Err(Errno::ENOTTY.into()),
    }
    Ok(0)
}

fn configure(call: &mut Call<'_>, line: Line, address: u64, discards_input: bool) -> Result<(), Errno> {
    let mut fields = call.decode(address, 36)?;
    let mut settings = TerminalSettings {
        input: fields.u32(),
        output: fields.u32(),
        control: fields.u32(),
        local: fields.u32(),
        characters: [0; 19],
    };
    fields.seek(17).fill(&mut settings.characters);
    match line {
        Line::Host(number) => call.files().configure_host_terminal(number, &settings)?,
        Line::Pseudo(master) => {
            let pty = call.files().pty_mut(master);
            if discards_input {
                pty.discard_input();
            }
            notify_both(call, master);
        }
    }
    line.state(call).settings = settings;
    Ok(())
}

fn signal_foreground(call: &mut Call<'_>, group: Option<Pid>, signal: Signal) {
    for pid in group.into_iter().flat_map(|group| call.kernel.group_members(group)).collect::<Vec<_>>() {
        call.kernel.notify(Target::Process(pid), SignalInfo::from_kernel(signal));
    }
}

fn notify_both(call: &mut Call<'_>, master: InodeId) {
    for id in [master, call.files().pty(master).slave] {
        call.files().notify(id, Events::READABLE | Events::WRITABLE);
    }
}

/// Whether the slave was open, and no longer is.
fn is_deserted(call: &Call<'_>, master: InodeId) -> bool {
    let pty = call.kernel.files.pty(master);
    pty.was_slave_opened && call.inode(pty.slave).readers + call.inode(pty.slave).writers == 0
}

pub(super) fn readiness(call: &Call<'_>, id: InodeId) -> Events {
    let Ok(Line::Pseudo(master)) = Line::of(call, id) else {
        return Events::READABLE | Events::WRITABLE | Events::ALWAYS;
    };
    let pty = call.kernel.files.pty(master);
    if id == master {
        Events::READABLE.when(!pty.output.is_empty())
            | Events::WRITABLE.when(pty.input_room() > 0)
            | Events::HANG_UP.when(is_deserted(call, master))
    } else {
        Events::READABLE.when(pty.is_readable()) | Events::WRITABLE.when(pty.output_room() > 0)
    }
}

/// Ends the read instead where `id` is a terminal whose settings say so. The read has `count` bytes so far.
pub(super) fn await_input(call: &mut Call<'_>, id: InodeId, count: usize, wait: Wait) -> Transfer {
    let line = Line::of(call, id).ok().filter(|_| !matches!(call.inode(id).body, Body::PtyMaster(_)));
    let deadline =
        line.and_then(|line| line.state(call).read_timeout(count)).map(|timeout| call.deadline_after(timeout));
    if call.has_passed(deadline) { Ok(()) } else { Err(wait.on(id.key()).until(deadline).into()) }
}

/// From either side of a pseudo-terminal.
pub(super) fn read(call: &mut Call<'_>, id: InodeId, buffer: &mut Buffer) -> Transfer {
    const WHAT: &str = "a terminal to have input";
    let Ok(Line::Pseudo(master)) = Line::of(call, id) else { return Ok(()) };
    let pty = call.files().pty_mut(master);
    let (bytes, least) = if id == master && !pty.output.is_empty() {
        let bytes = pty.output.peek(buffer.left());
        pty.output.consume(bytes.len());
        (bytes, 0)
    } else if id != master && pty.has_input() {
        (pty.take_input(buffer.left()), pty.terminal.least_input())
    } else {
        require(!is_deserted(call, master), Errno::EIO)?;
        return await_input(call, id, buffer.done, Wait::new(WHAT));
    };
    notify_both(call, master);
    buffer.put(call, &bytes)?;
    if bytes.is_empty() || buffer.done >= least.min(buffer.length()) {
        Ok(())
    } else {
        await_input(call, id, buffer.done, Wait::new(WHAT))
    }
}

/// To either side of a pseudo-terminal.
pub(super) fn write(call: &mut Call<'_>, id: InodeId, buffer: &mut Buffer) -> Transfer {
    let Line::Pseudo(master) = Line::of(call, id)? else { return Err(Errno::EIO.into()) };
    while buffer.left() > 0 {
        let pty = call.files().pty(master);
        let room = if id == master { pty.input_room() } else { pty.output_room() };
        if room == 0 {
            return Err(Wait::new("a terminal to have room").on(id.key()).into());
        }
        let bytes = buffer.peek(call, room)?;
        buffer.done += bytes.len();
        if id == master {
            for &key in &bytes {
                let pty = call.files().pty_mut(master);
                if let (Some(signal), foreground) = (pty.type_key(key), pty.terminal.foreground) {
                    signal_foreground(call, foreground, signal);
                }
            }
        } else {
            call.files().pty_mut(master).show(&bytes);
        }
        notify_both(call, master);
        let pty = call.kernel.files.pty(master);
        for (side, has_input) in [(master, !pty.output.is_empty()), (pty.slave, id == master && pty.has_input())] {
            if has_input {
                call.files().signal_readiness(side, Reason::Input);
            }
        }
    }
    Ok(())
}
