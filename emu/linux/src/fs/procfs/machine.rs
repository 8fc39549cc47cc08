//! What `/proc` and `/sys` say of the machine.

use std::fmt::Write;

use super::{
    About, Entries, Family, Node,
    Node::{Fixed, Folder, Link, Text},
    memory::size_rows,
    path, process,
};
use crate::{
    Kernel, PROCESSORS, Pid, ThreadId,
    abi::NANOSECONDS,
    system,
    time::{BOOT_TIME, TICK},
    vm::MAX_MAPPINGS,
};

pub(super) static PROC: Node = Node::Family(&Family {
    others: &[&[
        ("cmdline", Fixed("\n")),
        ("cpuinfo", Text(|kernel, _| Some(cpuinfo(kernel)))),
        ("filesystems", Fixed("nodev\tsysfs\nnodev\ttmpfs\nnodev\tproc\nnodev\tdevtmpfs\n")),
        ("loadavg", Text(|kernel, _| Some(format!("0.00 0.00 0.00 1/{} {}\n", kernel.threads.len(), kernel.last_id)))),
        ("meminfo", Text(meminfo)),
        ("mounts", Link(|_, _| path("self/mounts".into()))),
        ("net", Link(|_, _| path("self/net".into()))),
        ("self", Link(|_, about| path(about.pid.to_string()))),
        ("stat", Text(statistics)),
        ("sys", Folder(SETTINGS)),
        ("thread-self", Link(|_, about| path(format!("{}/task/{}", about.pid, about.thread)))),
        (
            "uptime",
            Text(|kernel, _| Some(format!("{}.{:02} 0.00\n", kernel.now / NANOSECONDS, kernel.now / TICK % 100))),
        ),
        ("version", Text(|_, _| Some(format!("Linux version {} {}\n", system::RELEASE, system::VERSION)))),
    ]],
    prefix: "",
    numbers: |kernel, _| kernel.processes.iter().map(|process| process.id.0).collect(),
    member: |kernel, about, number| {
        // A thread's folder isn't listed, but it is there.
        let pid = kernel.threads.get(ThreadId(number)).map_or(Pid(number), |thread| thread.pid);
        kernel.processes.contains(pid).then_some(About { pid, thread: ThreadId(number), ..about })
    },
    each: &process::PROCESS,
});

const SETTINGS: Entries = &[
    (
        "fs",
        Folder(&[
            ("file-max", Text(|kernel, _| line(kernel.files.limits.descriptors))),
            ("nr_open", Text(|kernel, _| line(kernel.files.limits.descriptors))),
            ("pipe-max-size", Fixed("1048576\n")),
        ]),
    ),
    (
        "kernel",
        Folder(&[
            ("cap_last_cap", Fixed("40\n")),
            ("hostname", Text(|_, _| line(system::HOST_NAME))),
            ("ngroups_max", Fixed("65536\n")),
            ("osrelease", Text(|_, _| line(system::RELEASE))),
            ("ostype", Fixed("Linux\n")),
            ("overflowgid", Fixed("65534\n")),
            ("overflowuid", Fixed("65534\n")),
            ("pid_max", Fixed("4194304\n")),
            (
                "random",
                Folder(&[
                    ("boot_id", Fixed("00000000-0000-4000-8000-000000000000\n")),
                    ("entropy_avail", Fixed("256\n")),
                    ("uuid", Node::Uuid),
                ]),
            ),
            ("randomize_va_space", Fixed("0\n")),
            ("threads-max", Text(|kernel, _| line(kernel.limits.processes))),
            ("version", Text(|_, _| line(system::VERSION))),
        ]),
    ),
    (
        "net",
        Folder(&[
            (
                "core",
                Folder(&[
                    ("rmem_max", Fixed("212992\n")),
                    ("somaxconn", Fixed("4096\n")),
                    ("wmem_max", Fixed("212992\n")),
                ]),
            ),
            ("ipv4", Folder(&[("ip_local_port_range", Fixed("32768\t60999\n"))])),
        ]),
    ),
    (
        "vm",
        Folder(&[
            ("max_map_count", Text(|_, _| line(MAX_MAPPINGS))),
            ("mmap_min_addr", Text(|kernel, _| line(kernel.user_addresses().start))),
            ("overcommit_memory", Fixed("1\n")),
        ]),
    ),
];

const ALL_PROCESSORS: Node = Text(|_, _| line(format_args!("0-{}", PROCESSORS - 1)));
const THIS_PROCESSOR: Node = Text(|_, about| line(about.number));
const THIS_PROCESSOR_AS_MASK: Node = Text(|_, about| line(format_args!("{:x}", 1 << about.number)));

pub(super) static SYS: Node =
    Folder(&[("devices", Folder(&[("system", Folder(&[("cpu", Node::Family(&PROCESSOR_FOLDERS))]))]))]);

const PROCESSOR_FOLDERS: Family = Family {
    others: &[&[
        ("kernel_max", Text(|_, _| line(PROCESSORS - 1))),
        ("offline", Fixed("\n")),
        ("online", ALL_PROCESSORS),
        ("possible", ALL_PROCESSORS),
        ("present", ALL_PROCESSORS),
    ]],
    prefix: "cpu",
    numbers: |_, _| (0..PROCESSORS as u32).collect(),
    member: |_, about, number| (number < PROCESSORS as u32).then_some(About { number, ..about }),
    each: &Folder(&[
        ("online", Fixed("1\n")),
        (
            "topology",
            Folder(&[
                ("core_cpus_list", THIS_PROCESSOR),
                ("core_id", THIS_PROCESSOR),
                ("core_siblings_list", ALL_PROCESSORS),
                ("physical_package_id", Fixed("0\n")),
                ("thread_siblings", THIS_PROCESSOR_AS_MASK),
                ("thread_siblings_list", THIS_PROCESSOR),
            ]),
        ),
    ]),
};

fn line(value: impl std::fmt::Display) -> Option<String> {
    Some(format!("{value}\n"))
}

/// Of version 4.
pub(super) fn uuid(kernel: &mut Kernel) -> String {
    let (high, low) = (kernel.random() & !0xf000 | 0x4000, kernel.random() >> 2 | 1 << 63);
    format!(
        "{:08x}-{:04x}-{:04x}-{:04x}-{:012x}\n",
        high >> 32,
        (high >> 16) as u16,
        high as u16,
        low >> 48,
        low << 16 >> 16
    )
}

fn cpuinfo(kernel: &Kernel) -> String {
    kernel.cpu.cpuinfo(trapbox_isa::System { processors: PROCESSORS, address_bits: kernel.layout.address_bits })
}

fn meminfo(kernel: &Kernel, _: About) -> Option<String> {
    let (total, used) = (kernel.limits.memory, kernel.memory.used());
    let free = total.saturating_sub(used);
    let rows = [
        ("MemTotal", total),
        ("MemFree", free),
        ("MemAvailable", free),
        ("Buffers", 0),
        ("Cached", 0),
        ("SwapCached", 0),
        ("Active", used),
        ("Inactive", 0),
        ("SwapTotal", 0),
        ("SwapFree", 0),
        ("Shmem", 0),
        ("SReclaimable", 0),
        ("CommitLimit", total),
        ("Committed_AS", used),
    ];
    Some(size_rows(&rows))
}

/// All the time that the guest has run counts for the first processor.
fn statistics(kernel: &Kernel, _: About) -> Option<String> {
    let (busy, all) = (kernel.instructions() / TICK, kernel.now / TICK);
    let row = |name: &str, busy: u64, all: u64| format!("{name} {busy} 0 0 {} 0 0 0 0 0 0\n", all.saturating_sub(busy));
    let mut text = row("cpu ", busy, all * PROCESSORS as u64);
    text.extend((0..PROCESSORS).map(|number| row(&format!("cpu{number}"), if number == 0 { busy } else { 0 }, all)));
    let (boot, made) = (BOOT_TIME / NANOSECONDS, kernel.last_id);
    write!(text, "intr 0\nctxt 0\nbtime {boot}\nprocesses {made}\nprocs_running 1\nprocs_blocked 0\n").ok()?;
    Some(text)
}
