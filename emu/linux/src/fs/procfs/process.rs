//! The folders of processes and threads in `/proc`.

use std::{fmt::Write, ops::Range};

use trapbox_machine::{
    Prot,
    memory::{Backing, Label, Mapping, PAGE_SIZE},
};

use super::{
    About, Entries, Family, Node,
    Node::{Bytes, Fixed, Folder, Link, Text},
};
use crate::{
    Kernel, PROCESSORS, ThreadId,
    abi::Encoder,
    fs::{OpenFlags, USER, Volume, arch::FileAbi, descriptors::Descriptor, tree::Tree, walk::Target},
    process::{Process, Resource, State, Thread},
    signal::Action,
    time::TICK,
    vm::AddressSpace,
};

pub(super) static PROCESS: Node =
    Node::Family(&Family { others: &[EACH_THREAD, &[("task", Node::Family(&THREADS))]], ..NO_MEMBERS });

const NO_MEMBERS: Family =
    Family { others: &[], prefix: "", numbers: |_, _| Vec::new(), member: |_, _, _| None, each: &Fixed("") };

const THREADS: Family = Family {
    numbers: |kernel, about| {
        about.process(kernel).into_iter().flat_map(|process| &process.threads).map(|thread| thread.0).collect()
    },
    member: |kernel, about, number| {
        about.process(kernel)?.threads.get(&ThreadId(number)).map(|&thread| About { thread, ..about })
    },
    each: &Folder(EACH_THREAD),
    ..NO_MEMBERS
};

const DESCRIPTORS: Family = Family {
    numbers: |kernel, about| {
        about
            .thread(kernel)
            .into_iter()
            .flat_map(|thread| kernel.files.descriptors(thread.table))
            .map(|(number, _)| number as u32)
            .collect()
    },
    member: |kernel, about, number| Some(About { number, ..about }).filter(|about| about.descriptor(kernel).is_some()),
    each: &Link(|kernel, about| Some(Target::Inode(kernel.files.file(about.descriptor(kernel)?.file).inode))),
    ..NO_MEMBERS
};

const EACH_THREAD: Entries = &[
    ("auxv", Bytes(auxv)),
    ("cgroup", Fixed("0::/\n")),
    (
        "children",
        Text(|kernel, about| Some(about.process(kernel)?.children.iter().map(|child| format!("{child} ")).collect())),
    ),
    ("cmdline", Bytes(|kernel, about| Some(strings(kernel, about, |space| &space.arguments)))),
    ("comm", Node::ThreadName),
    ("cwd", Link(|kernel, about| Some(Target::Inode(kernel.files.context(about.thread(kernel)?.context).directory)))),
    ("environ", Bytes(|kernel, about| Some(strings(kernel, about, |space| &space.environment)))),
    ("exe", Link(|kernel, about| Some(Target::Path(about.process(kernel)?.program.as_ref()?.path[..].into())))),
    ("fd", Node::Family(&DESCRIPTORS)),
    ("fdinfo", Node::Family(&Family { each: &Text(descriptor_details), ..DESCRIPTORS })),
    ("limits", Text(limits)),
    ("maps", Bytes(maps)),
    ("mountinfo", Text(|kernel, _| Some(mounts(kernel, true)))),
    ("mounts", Text(|kernel, _| Some(mounts(kernel, false)))),
    (
        "net",
        Folder(&[
            ("if_inet6", Fixed("00000000000000000000000000000001 01 80 10 80       lo\n")),
            ("igmp", Fixed("")),
            ("igmp6", Fixed("")),
        ]),
    ),
    ("oom_score_adj", Fixed("0\n")),
    ("root", Link(|_, _| Some(Target::Inode(Tree::ROOT)))),
    ("stat", Text(statistics)),
    ("statm", Text(|kernel, about| Some(Usage::of(kernel, about).in_pages(kernel.page_size)))),
    ("status", Text(status)),
];

impl About {
    fn process(self, kernel: &Kernel) -> Option<&Process> {
        kernel.processes.get(self.pid)
    }

    /// Another of the process's threads stands in for one that has ended.
    fn thread(self, kernel: &Kernel) -> Option<&Thread> {
        kernel.threads.get(self.thread).or_else(|| kernel.threads.get(*self.process(kernel)?.threads.first()?))
    }

    fn space(self, kernel: &Kernel) -> Option<&AddressSpace> {
        kernel.spaces.get(self.thread(kernel)?.space)
    }

    fn mappings(self, kernel: &Kernel) -> impl Iterator<Item = &Mapping> {
        self.thread(kernel).into_iter().flat_map(|thread| kernel.memory.mappings(thread.space))
    }

    fn descriptor(self, kernel: &Kernel) -> Option<Descriptor> {
        kernel.files.descriptor(self.thread(kernel)?.table, self.number as i32).ok()
    }

    fn name(self, kernel: &Kernel) -> String {
        self.thread(kernel).map(|thread| String::from_utf8_lossy(&thread.name).into_owned()).unwrap_or_default()
    }

    /// As `status` gives it; `stat` gives its first letter.
    fn state(self, kernel: &Kernel) -> Option<&'static str> {
        Some(match (self.process(kernel)?.state, kernel.threads.get(self.thread)) {
            (State::Zombie(_), _) | (_, None) => "Z (zombie)",
            (State::Stopped(_), _) => "T (stopped)",
            (_, Some(thread)) if thread.blocked.as_ref().is_some_and(|blocked| blocked.is_asleep()) => "S (sleeping)",
            _ => "R (running)",
        })
    }
}

/// In bytes.
#[derive(Default)]
struct Usage {
    mapped: u64,
    resident: u64,
    code: u64,
    data: u64,
}

impl Usage {
    fn of(kernel: &Kernel, about: About) -> Self {
        let Some(thread) = about.thread(kernel) else { return Self::default() };
        let size = |counts: fn(&Mapping) -> bool| {
            about.mappings(kernel).filter(|mapping| counts(mapping)).map(|mapping| mapping.end - mapping.start).sum()
        };
        Self {
            mapped: size(|_| true),
            resident: kernel.memory.private_pages(thread.space, kernel.user_addresses()).count() as u64 * PAGE_SIZE,
            code: size(|mapping| mapping.prot.contains(Prot::EXEC)),
            data: size(|mapping| mapping.prot.contains(Prot::WRITE) && !mapping.is_shared()),
        }
    }

    fn in_pages(&self, page_size: u64) -> String {
        let [mapped, resident, code, data] =
            [self.mapped, self.resident, self.code, self.data].map(|size| size.div_ceil(page_size));
        format!("{mapped} {resident} 0 {code} 0 {data} 0\n")
    }
}

fn strings(kernel: &Kernel, about: About, range: fn(&AddressSpace) -> &Range<u64>) -> Vec<u8> {
    let Some((thread, range)) = about.thread(kernel).zip(about.space(kernel).map(range)) else { return Vec::new() };
    let mut bytes = vec![0; (range.end - range.start) as usize];
    let length = kernel.memory.peek(thread.space, range.start, &mut bytes);
    bytes.truncate(length);
    bytes
}

fn auxv(kernel: &Kernel, about: About) -> Option<Vec<u8>> {
    Some(
        Encoder::new(kernel.arch)
            .words(about.space(kernel)?.auxv.iter().flat_map(|&(key, value)| [key, value]))
            .finish(),
    )
}

fn maps(kernel: &Kernel, about: About) -> Option<Vec<u8>> {
    let mut text = Vec::new();
    for mapping in about.mappings(kernel) {
        let (name, device, inode, offset) = match (&mapping.label, mapping.backing) {
            (Label::File(file), Backing::Object { offset, .. }) => (&file.path[..], file.device, file.inode, offset),
            (Label::Special(name), _) => (name.as_bytes(), 0, 0, 0),
            _ => (&b""[..], 0, 0, 0),
        };
        let Mapping { start, end, prot, .. } = mapping;
        let sharing = if mapping.is_shared() { 's' } else { 'p' };
        let line = format!("{start:08x}-{end:08x} {prot}{sharing} {offset:08x} 00:{device:02x} {inode} ");
        let width = if name.is_empty() { 0 } else { 25 + 6 * kernel.arch.word_size() };
        text.extend(format!("{line:width$}").bytes());
        text.extend(name.iter().flat_map(|byte| if *byte == b'\n' { b"\\012" } else { std::slice::from_ref(byte) }));
        text.push(b'\n');
    }
    Some(text)
}

/// The sets of signals that are ignored and caught.
fn dispositions(process: &Process) -> [u64; 2] {
    let set = |test: fn(u64) -> bool| {
        process.actions.iter().rev().fold(0, |set, action| set << 1 | u64::from(test(action.handler)))
    };
    [set(|handler| handler == Action::IGNORE), set(|handler| handler > Action::IGNORE)]
}

/// The 52 fields of proc_pid_stat(5).
fn statistics(kernel: &Kernel, about: About) -> Option<String> {
    let (process, usage, space) =
        (about.process(kernel)?, Usage::of(kernel, about), about.space(kernel).cloned().unwrap_or_default());
    let (pending, mask) =
        about.thread(kernel).map_or((0, 0), |thread| (thread.signals.pending.set.0, thread.signals.mask.0));
    let is_main = about.thread.0 == about.pid.0 || !kernel.threads.contains(about.thread);
    let time = if is_main { kernel.process_cpu_time(about.pid) } else { kernel.thread_cpu_time(about.thread) };
    let is_program_code = |mapping: &&Mapping| {
        mapping.prot.contains(Prot::EXEC) && process.program.clone().map(Label::File).as_ref() == Some(&mapping.label)
    };
    let code = about.mappings(kernel).find(is_program_code).map_or(0..0, Mapping::range);
    let [ignored, caught] = dispositions(process);
    let Process { parent, group, session, .. } = process;
    let mut text = format!(
        "{} ({}) {} {parent} {group} {session} 0 -1",
        about.thread,
        about.name(kernel),
        &about.state(kernel)?[..1]
    );
    let fields: [&[u64]; 6] = [
        &[0, 0, 0, 0, 0, time / TICK, 0, process.children_cpu_time / TICK, 0, 20, 0],
        &[
            process.threads.len().max(1) as u64,
            0,
            process.started / TICK,
            usage.mapped,
            usage.resident / kernel.page_size,
        ],
        &[kernel.arch.word_mask(), code.start, code.end, space.arguments.start & !15, 0, 0],
        &[pending, mask, ignored, caught].map(|set| set & 0x7fff_ffff),
        &[0, 0, 0, 17, 0, 0, 0, 0, 0, 0, 0, 0, space.heap.start],
        &[space.arguments.start, space.arguments.end, space.environment.start, space.environment.end, 0],
    ];
    text.extend(fields.concat().iter().map(|field| format!(" {field}")));
    Some(text + "\n")
}

fn status(kernel: &Kernel, about: About) -> Option<String> {
    let (process, thread, usage) = (about.process(kernel)?, about.thread(kernel), Usage::of(kernel, about));
    let (user, group) = (USER.user, USER.group);
    let mut text = format!("Name:\t{}\n", about.name(kernel).replace('\\', "\\\\").replace('\n', "\\n"));
    if let Some(thread) = thread {
        writeln!(text, "Umask:\t{:04o}", kernel.files.context(thread.context).umask).ok()?;
    }
    writeln!(text, "State:\t{}\nTgid:\t{}\nNgid:\t0\nPid:\t{}", about.state(kernel)?, about.pid, about.thread).ok()?;
    writeln!(text, "PPid:\t{}\nTracerPid:\t0\nUid:\t{user}\t{user}\t{user}\t{user}", process.parent).ok()?;
    let table_size = thread.map_or(0, |thread| kernel.files.table_size(thread.table));
    writeln!(text, "Gid:\t{group}\t{group}\t{group}\t{group}\nFDSize:\t{table_size}\nGroups:\t{group} ").ok()?;
    let Usage { mapped, resident, code, data } = usage;
    let sizes = [
        ("VmPeak", mapped),
        ("VmSize", mapped),
        ("VmLck", 0),
        ("VmHWM", resident),
        ("VmRSS", resident),
        ("RssAnon", resident),
        ("RssFile", 0),
        ("VmData", data),
        ("VmExe", code),
        ("VmSwap", 0),
    ];
    text.extend(sizes.map(|(name, size)| format!("{name}:\t{:>8} kB\n", size / 1024)));
    writeln!(text, "Threads:\t{}", process.threads.len().max(1)).ok()?;
    let (pending, mask) = thread.map_or((0, 0), |thread| (thread.signals.pending.set.0, thread.signals.mask.0));
    let [ignored, caught] = dispositions(process);
    let sets = [
        ("SigPnd", pending),
        ("ShdPnd", process.pending.set.0),
        ("SigBlk", mask),
        ("SigIgn", ignored),
        ("SigCgt", caught),
        ("CapInh", 0),
        ("CapPrm", 0),
        ("CapEff", 0),
    ];
    text.extend(sets.map(|(name, set)| format!("{name}:\t{set:016x}\n")));
    writeln!(text, "Seccomp:\t0\nCpus_allowed:\t{:x}\nCpus_allowed_list:\t0-{}", (1 << PROCESSORS) - 1, PROCESSORS - 1)
        .ok()?;
    Some(
        text + "Mems_allowed:\t1\nMems_allowed_list:\t0\nvoluntary_ctxt_switches:\t0\nnonvoluntary_ctxt_switches:\t0\n",
    )
}

fn limits(kernel: &Kernel, about: About) -> Option<String> {
    let limits = &about.process(kernel)?.limits;
    let row = |name: &str, soft: &str, hard: &str, unit: &str| format!("{name:<25} {soft:<20} {hard:<20} {unit:<10}\n");
    let show = |limit: u64| if limit == u64::MAX { "unlimited".to_owned() } else { limit.to_string() };
    let resources = [
        ("Max cpu time", Resource::Cpu, "seconds"),
        ("Max file size", Resource::Fsize, "bytes"),
        ("Max data size", Resource::Data, "bytes"),
        ("Max stack size", Resource::Stack, "bytes"),
        ("Max processes", Resource::Nproc, "processes"),
        ("Max open files", Resource::Nofile, "files"),
        ("Max locked memory", Resource::Memlock, "bytes"),
        ("Max address space", Resource::As, "bytes"),
        ("Max pending signals", Resource::Sigpending, "signals"),
    ];
    let rows = resources
        .map(|(name, resource, unit)| row(name, &show(limits.soft(resource)), &show(limits.hard(resource)), unit));
    Some(row("Limit", "Soft Limit", "Hard Limit", "Units") + &rows.concat())
}

fn descriptor_details(kernel: &Kernel, about: About) -> Option<String> {
    let descriptor = about.descriptor(kernel)?;
    let file = kernel.files.file(descriptor.file);
    let (inode, mut flags) = (&kernel.files.tree[file.inode], file.flags);
    flags.set(OpenFlags::CLOSE_ON_EXEC, descriptor.close_on_exec);
    let flags = FileAbi::of(kernel.arch).encode_flags(flags);
    Some(format!(
        "pos:\t{}\nflags:\t0{flags:o}\nmnt_id:\t{}\nino:\t{}\n",
        file.position,
        inode.volume.device_number(),
        inode.number
    ))
}

/// Only volumes count: what is kept in memory is one file system, whichever host folders show through it.
fn mounts(kernel: &Kernel, is_detailed: bool) -> String {
    let own = [
        ("/", "tmpfs", Volume::Memory),
        ("/dev", "devtmpfs", Volume::Devices),
        ("/dev/shm", "tmpfs", Volume::Memory),
        ("/proc", "proc", Volume::Proc),
        ("/sys", "sysfs", Volume::Sys),
    ];
    let writable = (0..).zip(&kernel.files.layout.mounts).filter(|(_, mount)| mount.writable);
    let writable =
        writable.map(|(index, mount)| (mount.guest.to_string_lossy().into_owned(), "tmpfs", Volume::Host(index)));
    let line = |(path, kind, volume): (String, &str, Volume)| {
        let escape =
            |letter| if " \t\n\\".contains(letter) { format!("\\{:03o}", letter as u32) } else { String::from(letter) };
        let (path, device) = (path.chars().map(escape).collect::<String>(), volume.device_number());
        let id = if path == "/dev/shm" { 6 } else { device };
        if is_detailed {
            format!("{id} 1 0:{device} / {path} rw,noatime - {kind} {kind} rw\n")
        } else {
            format!("{kind} {path} {kind} rw,noatime 0 0\n")
        }
    };
    own.into_iter().map(|(path, kind, volume)| (path.to_owned(), kind, volume)).chain(writable).map(line).collect()
}
