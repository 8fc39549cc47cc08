//! The folders of processes and threads in `/proc`.

use std::ops::Range;

use trapbox_machine::memory::Mapping;

use super::{
    About, Entries, Family, Node,
    Node::{Bytes, Fixed, Folder, Link, Text},
    memory, status,
};
use crate::{
    Kernel, ThreadId,
    abi::Encoder,
    fs::{Body, OpenFlags, Volume, arch::FileAbi, descriptors::Descriptor, tree::Tree, walk::Target},
    process::{Process, Thread},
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
    ("exe", Link(program)),
    ("fd", Node::Family(&DESCRIPTORS)),
    ("fdinfo", Node::Family(&Family { each: &Text(descriptor_details), ..DESCRIPTORS })),
    ("limits", Text(status::limits)),
    ("maps", Bytes(memory::maps)),
    ("mem", Node::Memory),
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
    ("smaps", Bytes(memory::detailed_maps)),
    ("smaps_rollup", Text(memory::summary)),
    ("stat", Bytes(status::statistics)),
    ("statm", Text(memory::in_pages)),
    ("status", Bytes(status::status)),
];

impl About {
    pub(super) fn process(self, kernel: &Kernel) -> Option<&Process> {
        kernel.processes.get(self.pid)
    }

    /// Another of the process's threads stands in for one that has ended.
    pub(super) fn thread(self, kernel: &Kernel) -> Option<&Thread> {
        kernel.threads.get(self.thread).or_else(|| kernel.threads.get(*self.process(kernel)?.threads.first()?))
    }

    pub(super) fn space(self, kernel: &Kernel) -> Option<&AddressSpace> {
        kernel.spaces.get(self.thread(kernel)?.space)
    }

    pub(super) fn mappings(self, kernel: &Kernel) -> impl Iterator<Item = &Mapping> {
        self.thread(kernel).into_iter().flat_map(|thread| kernel.memory.mappings(thread.space))
    }

    fn descriptor(self, kernel: &Kernel) -> Option<Descriptor> {
        kernel.files.descriptor(self.thread(kernel)?.table, self.number as i32).ok()
    }
}

fn program(kernel: &Kernel, about: About) -> Option<Target> {
    let label = about.process(kernel).filter(|process| !process.has_ended())?.program.as_ref()?;
    Some(Target::Inode(*kernel.files.programs.get(&label.inode)?))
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

fn descriptor_details(kernel: &Kernel, about: About) -> Option<String> {
    let descriptor = about.descriptor(kernel)?;
    let file = kernel.files.file(descriptor.file);
    let (inode, mut flags) = (&kernel.files.tree[file.inode], file.flags);
    flags.set(OpenFlags::CLOSE_ON_EXEC, descriptor.close_on_exec);
    let flags = FileAbi::of(kernel.arch).encode_flags(flags);
    let (position, mount, number) = (file.position, inode.volume.device_number(), inode.number);
    let more = match inode.body {
        Body::Process(pid) if kernel.processes.contains(pid) => format!("Pid:\t{pid}\nNSpid:\t{pid}\n"),
        Body::Process(_) => "Pid:\t-1\nNSpid:\t-1\n".to_owned(),
        Body::EventCounter(counter) => format!("eventfd-count: {:16x}\n", counter.value),
        _ => String::new(),
    };
    Some(format!("pos:\t{position}\nflags:\t0{flags:o}\nmnt_id:\t{mount}\nino:\t{number}\n{more}"))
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
