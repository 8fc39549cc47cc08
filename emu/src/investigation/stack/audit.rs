//! Holds the unwinder against the record of calls, at seeded stopping points in Debian's programs.
//!
//! This is a test. With `--nocapture` it prints the figures of `docs/stacks.md`.

use std::{collections::BTreeMap, process::Command};

use trapbox_machine::Arch;
use trapbox_unwind::{self as unwind, End, Method};

use super::{
    CallRecorder, MOST_FRAMES,
    walk::{Step, walk},
};
use crate::{
    Error, Sandbox,
    ground::symbols::{Target, reported_method},
    runner::{Halt, Moment, Now},
};

const TABLES: [Method; 4] = [Method::Signal, Method::EhFrame, Method::DebugFrame, Method::Exidx];

const POINTS_PER_PROGRAM: u64 = 200;
const PROGRAMS: [&[&str]; 5] = [
    &["lua5.4", "-e", r#"for i=1,1500 do pcall(error, ("%d"):format(i):gsub("1", "one")) end"#],
    &[
        "sqlite3",
        ":memory:",
        r#"with recursive n(i) as (values(1) union all select i+1 from n where i<900)
           select group_concat(printf("%x", i*i)) from (select i from n order by -i)"#,
    ],
    &["python3", "-B", "-S", "-c", "print(sorted(map(str, range(2000)))[9])"],
    &[
        "perl",
        "-e",
        r#"$SIG{ALRM} = sub { $n++ }; for (1..400) { kill ALRM => $$; eval { die "x" }; $h{"k$_"} =~ /a|b/ }"#,
    ],
    &["bash", "-c", "for i in 1 2 3; do seq 500 | sort -rn | xz -0 | sha256sum; done"],
];

#[derive(Default)]
struct Audit {
    /// With unwind tables alone.
    tables: Tally,
    /// With frame pointers and code too, as for a core file.
    unrecorded: Tally,
}

#[derive(Default)]
struct Tally {
    /// Stacks that equal the recorded one.
    whole: u64,
    /// Stacks that end early and say so, and stacks with a wrong frame, by the function where that happened.
    short: BTreeMap<String, u64>,
    wrong: BTreeMap<String, u64>,
    /// By method, up to each stack's first wrong frame.
    right_frames: BTreeMap<String, u64>,
    wrong_frames: BTreeMap<String, u64>,
}

impl Audit {
    /// Runs a guest once to learn its length, and again to stop it.
    fn watch(&mut self, mut sandbox: Sandbox) -> Result<(), Error> {
        let start = sandbox.save();
        sandbox.advance(Moment::NEVER, &mut [])?;
        let length = sandbox.instructions().max(1);
        let mut stops: Vec<_> = (0..POINTS_PER_PROGRAM).map(|_| sandbox.guest_mut().kernel.random() % length).collect();
        stops.sort_unstable();
        sandbox.restore(&start)?;

        let mut recorder = CallRecorder::default();
        for stop in stops {
            if sandbox.advance(Moment::after(stop), &mut [&mut recorder])? == Halt::Reached {
                self.add(&sandbox.now()?, &recorder);
            }
        }
        Ok(())
    }

    fn add(&mut self, now: &Now<'_>, recorder: &CallRecorder) {
        let target = now.target();
        let Some(calls) = recorder.calls(&target, now.thread, now.registers, MOST_FRAMES) else { return };
        let truth = walk(&target, now.registers, Some(&calls), MOST_FRAMES).steps;
        self.tables.add(&target, &target.unwinder().methods(TABLES), now, &truth);
        self.unrecorded.add(&target, &target.unwinder(), now, &truth);
    }
}

impl Tally {
    fn print(&self, title: &str) {
        let [short, wrong] = [&self.short, &self.wrong].map(|places| places.values().sum::<u64>());
        println!("{title}: {} whole, {short} short, {wrong} wrong at {:?}", self.whole, self.wrong);
        println!("  right frames {:?}, wrong frames {:?}", self.right_frames, self.wrong_frames);
    }

    fn add(&mut self, target: &Target<'_>, unwinder: &unwind::Unwinder<'_>, now: &Now<'_>, truth: &[Step]) {
        let place = |index: usize| {
            let frame = target.frames_at(truth[index].address).pop().unwrap_or_default();
            frame.name()
        };
        let mut walk = unwinder.walk(unwind::Registers::from_machine(now.arch, now.registers));
        let mut last = 0;
        for (index, frame) in walk.by_ref().enumerate().skip(1) {
            let method = reported_method(Some(frame.method)).to_string();
            if truth.get(index).is_none_or(|step| step.address.value() != frame.address.value()) {
                *self.wrong_frames.entry(method).or_default() += 1;
                *self.wrong.entry(place(last)).or_default() += 1;
                return;
            }
            *self.right_frames.entry(method).or_default() += 1;
            last = index;
        }
        match walk.end() {
            _ if last + 1 == truth.len() => self.whole += 1,
            Some(End::Outermost) => *self.wrong.entry(place(last)).or_default() += 1,
            _ => *self.short.entry(place(last)).or_default() += 1,
        }
    }
}

mod real {
    use super::*;

    #[test]
    fn unwinding_agrees_with_the_record() {
        for arch in Arch::ALL {
            let script = concat!(env!("CARGO_MANIFEST_DIR"), "/scripts/debian-root");
            let output = String::from_utf8(Command::new(script).arg(arch.name()).output().unwrap().stdout).unwrap();
            let (root, mut audit) = (output.trim(), Audit::default());
            for command in PROGRAMS {
                let builder = Sandbox::builder().sysroot(root).current_dir(root).args(&command[1..]);
                audit.watch(builder.program(format!("{root}/usr/bin/{}", command[0])).unwrap()).unwrap();
            }
            audit.tables.print(&format!("{arch}, tables alone"));
            audit.unrecorded.print(&format!("{arch}, all but the record"));
            // A few tables are wrong themselves, as glibc's is halfway through `longjmp`.
            let wrong = [&audit.tables, &audit.unrecorded].map(|tally| tally.wrong.values().sum::<u64>());
            assert!(audit.unrecorded.whole >= 950 && wrong.iter().all(|count| *count <= 10), "{arch}");
        }
    }
}
