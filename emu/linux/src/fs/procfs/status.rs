//! A process's `stat`, `status` and `limits`.

use trapbox_machine::{
    Prot,
    memory::{Label, Mapping},
};

use super::{About, memory::Usage};
use crate::{
    Kernel, PROCESSORS,
    fs::USER,
    process::{Process, ProcessState, ResourceLimits},
    signal::Action,
    time::TICK,
};

/// In the order of their numbers.
const RESOURCES: [(&str, &str); 16] = [
    ("cpu time", "seconds"),
    ("file size", "bytes"),
    ("data size", "bytes"),
    ("stack size", "bytes"),
    ("core file size", "bytes"),
    ("resident set", "bytes"),
    ("processes", "processes"),
    ("open files", "files"),
    ("locked memory", "bytes"),
    ("address space", "bytes"),
    ("file locks", "locks"),
    ("pending signals", "signals"),
    ("msgqueue size", "bytes"),
    ("nice priority", ""),
    ("realtime priority", ""),
    ("realtime timeout", "us"),
];

impl About {
    fn name(self, kernel: &Kernel) -> &[u8] {
        self.thread(kernel).map_or(&[], |thread| &thread.name)
    }

    /// As `status` gives it; `stat` gives its first letter.
    fn state(self, kernel: &Kernel) -> Option<&'static str> {
        Some(match (self.process(kernel)?.state, kernel.threads.get(self.thread)) {
            (ProcessState::Zombie(_), _) | (_, None) => "Z (zombie)",
            (ProcessState::Stopped(_), _) => "T (stopped)",
            (_, Some(thread)) if thread.blocked.as_ref().is_some_and(|blocked| blocked.is_asleep()) => "S (sleeping)",
            _ => "R (running)",
        })
    }

    /// The signals that are pending for the thread, blocked, ignored and caught.
    fn signals(self, kernel: &Kernel) -> Option<[u64; 4]> {
        let actions = &self.process(kernel)?.actions;
        let set = |test: fn(u64) -> bool| {
            actions.iter().rev().fold(0, |set, action| set << 1 | u64::from(test(action.handler)))
        };
        let (pending, mask) =
            self.thread(kernel).map_or((0, 0), |thread| (thread.signals.pending.set.0, thread.signals.mask.0));
        Some([pending, mask, set(|handler| handler == Action::IGNORE), set(|handler| handler > Action::IGNORE)])
    }
}

/// The 52 fields of proc_pid_stat(5).
pub(super) fn statistics(kernel: &Kernel, about: About) -> Option<Vec<u8>> {
    let (process, usage) = (about.process(kernel)?, Usage::of(kernel, about));
    let space = about.space(kernel).cloned().unwrap_or_default();
    let is_main = about.thread.0 == about.pid.0 || !kernel.threads.contains(about.thread);
    let time = if is_main { kernel.process_cpu_time(about.pid) } else { kernel.thread_cpu_time(about.thread) };
    let is_program_code = |mapping: &&Mapping| {
        mapping.prot.contains(Prot::EXEC) && process.program.clone().map(Label::File).as_ref() == Some(&mapping.label)
    };
    let code = about.mappings(kernel).find(is_program_code).map_or(0..0, Mapping::range);
    // It can't be negative without privilege.
    let nice: u64 = about.thread(kernel).map_or(0, |thread| thread.policy.nice.unsigned_abs().into());
    let fields: [&[u64]; 6] = [
        &[0, 0, 0, 0, 0, time / TICK, 0, process.children_cpu_time / TICK, 0, 20 + nice, nice],
        &[
            process.threads.len().max(1) as u64,
            0,
            process.started / TICK,
            usage.mapped,
            usage.resident / kernel.page_size,
        ],
        &[kernel.arch.word_mask(), code.start, code.end, space.arguments.start & !15, 0, 0],
        &about.signals(kernel)?.map(|set| set & 0x7fff_ffff),
        &[0, 0, 0, 17, 0, 0, 0, 0, 0, 0, 0, 0, space.heap.start],
        &[space.arguments.start, space.arguments.end, space.environment.start, space.environment.end, 0],
    ];
    let numbers: String = fields.concat().iter().map(|field| format!(" {field}")).collect();
    let Process { parent, group, session, .. } = process;
    let rest = format!(") {} {parent} {group} {session} 0 -1{numbers}\n", &about.state(kernel)?[..1]);
    Some([format!("{} (", about.thread).as_bytes(), about.name(kernel), rest.as_bytes()].concat())
}

pub(super) fn status(kernel: &Kernel, about: About) -> Option<Vec<u8>> {
    let name = about.name(kernel).iter().flat_map(|byte| match byte {
        b'\\' => b"\\\\",
        b'\n' => b"\\n",
        _ => std::slice::from_ref(byte),
    });
    let rows = [
        identity_rows(kernel, about)?,
        memory_rows(kernel, about),
        signal_rows(kernel, about)?,
        closing_rows(kernel, about)?,
    ];
    Some(b"Name:\t".iter().chain(name).chain(b"\n").copied().chain(rows.concat().bytes()).collect())
}

fn identity_rows(kernel: &Kernel, about: About) -> Option<String> {
    let (Process { id, parent, group, session, .. }, thread) = (about.process(kernel)?, about.thread(kernel));
    let umask = thread.map(|thread| format!("Umask:\t{:04o}\n", kernel.files.context(thread.context).umask));
    let table_size = thread.map_or(0, |thread| kernel.files.table_size(thread.table));
    let [users, groups] = [USER.user, USER.group].map(|id| format!("\t{id}").repeat(4));
    let (state, thread) = (about.state(kernel)?, about.thread);
    let rows = [
        umask.unwrap_or_default(),
        format!("State:\t{state}\nTgid:\t{id}\nNgid:\t0\nPid:\t{thread}\nPPid:\t{parent}\nTracerPid:\t0\n"),
        format!("Uid:{users}\nGid:{groups}\nFDSize:\t{table_size}\nGroups:\t{} \n", USER.group),
        format!("NStgid:\t{id}\nNSpid:\t{thread}\nNSpgid:\t{group}\nNSsid:\t{session}\n"),
    ];
    Some(rows.concat())
}

fn memory_rows(kernel: &Kernel, about: About) -> String {
    let Usage { mapped, resident, code, data, stack } = Usage::of(kernel, about);
    #[rustfmt::skip]
    let sizes = [
        ("VmPeak", mapped), ("VmSize", mapped), ("VmLck", 0), ("VmPin", 0), ("VmHWM", resident), ("VmRSS", resident),
        ("RssAnon", resident), ("RssFile", 0), ("RssShmem", 0), ("VmData", data), ("VmStk", stack), ("VmExe", code),
        ("VmLib", 0), ("VmPTE", 0), ("VmSwap", 0),
    ];
    sizes.map(|(name, size)| format!("{name}:\t{:>8} kB\n", size / 1024)).concat()
}

/// With the capabilities, which look alike.
fn signal_rows(kernel: &Kernel, about: About) -> Option<String> {
    let (process, [pending, blocked, ignored, caught]) = (about.process(kernel)?, about.signals(kernel)?);
    #[rustfmt::skip]
    let sets = [
        ("SigPnd", pending), ("ShdPnd", process.pending.set.0), ("SigBlk", blocked), ("SigIgn", ignored),
        ("SigCgt", caught), ("CapInh", 0), ("CapPrm", 0), ("CapEff", 0), ("CapBnd", (1 << 41) - 1), ("CapAmb", 0),
    ];
    let sets = sets.map(|(name, set)| format!("{name}:\t{set:016x}\n")).concat();
    Some(format!("Threads:\t{}\n{sets}", process.threads.len().max(1)))
}

fn closing_rows(kernel: &Kernel, about: About) -> Option<String> {
    let has_no_new_privileges = u8::from(about.process(kernel)?.attributes.gains_no_privileges);
    let allowed = about.thread(kernel).map_or((1 << PROCESSORS) - 1, |thread| thread.policy.affinity);
    let processors: Vec<usize> = (0..PROCESSORS).filter(|number| allowed >> number & 1 != 0).collect();
    let runs = processors.chunk_by(|first, second| first + 1 == *second).map(|run| match run {
        [first, .., last] => format!("{first}-{last}"),
        _ => run[0].to_string(),
    });
    Some(format!(
        "NoNewPrivs:\t{has_no_new_privileges}\nSeccomp:\t0\nCpus_allowed:\t{allowed:x}\nCpus_allowed_list:\t{}\n\
         Mems_allowed:\t1\nMems_allowed_list:\t0\nvoluntary_ctxt_switches:\t0\nnonvoluntary_ctxt_switches:\t0\n",
        runs.collect::<Vec<_>>().join(",")
    ))
}

pub(super) fn limits(kernel: &Kernel, about: About) -> Option<String> {
    let row = |name: &str, [soft, hard]: [String; 2], unit: &str| {
        format!("{name:<25} {soft:<20} {hard:<20} {unit:<width$}\n", width = if unit.is_empty() { 0 } else { 10 })
    };
    let show = |limit: u64| if limit == ResourceLimits::INFINITY { "unlimited".to_owned() } else { limit.to_string() };
    let rows = RESOURCES.iter().zip(about.process(kernel)?.limits.all());
    let rows: String = rows.map(|((name, unit), limits)| row(&format!("Max {name}"), limits.map(show), unit)).collect();
    Some(row("Limit", ["Soft Limit", "Hard Limit"].map(String::from), "Units") + &rows)
}
