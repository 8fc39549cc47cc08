//! The kernel: programs, memory, time, threads, signals and processes.

use std::{
    collections::BTreeSet,
    fs,
    io::{BufRead, BufReader},
    path::{Path, PathBuf},
    process::{Command, Stdio},
    thread,
};

use trapbox::Outcome;

use crate::support::{Arch, Run, build, build_with, finish, guest_source, run, trapbox};

const SUITES: [&str; 8] = ["signals", "frames", "refusals", "threads", "processes", "memory", "time", "ipc"];
const SUITE_FLAGS: [&str; 3] = ["-O1", "-frounding-math", "-lm"];

fn suite(arch: Arch, name: &str) -> PathBuf {
    build(arch, &format!("linux/{name}.c"), &SUITE_FLAGS)
}

fn endings(arch: Arch) -> PathBuf {
    build(arch, "linux/endings.c", &[])
}

/// On one engine, and without a report.
#[track_caller]
fn assert_passes(options: &[&str], program: &Path) {
    let finished = finish(trapbox().arg("run").args(options).arg(program).current_dir(program.parent().unwrap()));
    assert_eq!((finished.status, &*finished.stdout), (0, "ok\n"), "{options:?} {program:?}: {}", finished.stderr);
}

#[test]
fn the_suites_hold_on_real_linux() {
    let folder = tempfile::tempdir().unwrap();
    for name in SUITES {
        let program = suite(Arch::host().unwrap(), name);
        assert_eq!(finish(Command::new(program).current_dir(&folder)).stdout, "ok\n", "{name}");
    }
}

#[test]
fn the_suites_hold_on_every_architecture() {
    for arch in Arch::ALL {
        SUITES.iter().for_each(|name| assert_passes(&[], &suite(arch, name)));
    }
    assert_passes(&[], &build(Arch::Arm, "linux/arm_helpers.c", &[]));
    assert_passes(&[], &build(Arch::Arm, "linux/signals.c", &[&SUITE_FLAGS[..], &["-marm", "-static"]].concat()));
}

#[test]
fn syscalls_take_tagged_pointers_once_asked_to() {
    let program = suite(Arch::Aarch64, "tags");
    assert_passes(&[], &program);
    let notes = run(&[], &program, &["tags_are_refused_at_first"]).assert_success().report.notes;
    assert!(notes.iter().any(|note| note.starts_with("write got EFAULT for a tagged pointer")), "{notes:?}");
}

#[test]
fn the_suites_hold_under_other_schedules() {
    for seed in ["1", "2", "3"] {
        for name in ["signals", "threads", "processes"] {
            assert_passes(&["--seed", seed], &suite(Arch::Riscv64, name));
        }
    }
}

#[test]
fn engines_agree_on_schedules_and_signals() {
    for arch in [Arch::Riscv64, Arch::Aarch64] {
        assert_eq!(run(&[], &suite(arch, "threads"), &[]).stdout, "ok\n");
        run(&[], &suite(arch, "signals"), &["floating_point_survives_handlers"]).assert_success();
        run(&[], &suite(arch, "memory"), &["a_mapping_grows_down_until_it_nears_another"]).assert_success();
    }
    run(&[], &suite(Arch::Riscv64, "memory"), &["execution_does_not_imply_reading"]).assert_success();
}

#[test]
fn pages_and_addresses_have_the_size_asked_for() {
    let layout = |arch, options: &[&str]| run(options, &endings(arch), &["layout"]).stdout;
    assert_eq!(layout(Arch::Aarch64, &[]), "4096 4096 48\n");
    assert_eq!(layout(Arch::Aarch64, &["--page-size", "16K", "--va-bits", "39"]), "16384 16384 39\n");
    assert_eq!(layout(Arch::Riscv64, &[]), "4096 4096 38\n");
    assert_eq!(layout(Arch::Riscv64, &["--va-bits", "48"]), "4096 4096 47\n");
    assert_passes(&["--page-size", "64K"], &suite(Arch::Aarch64, "memory"));

    let refusal = |options: &[&str]| finish(trapbox().arg("run").args(options).arg(endings(Arch::X86_64)));
    let (misaligned, impossible) = (refusal(&["--page-size", "64K"]), refusal(&["--va-bits", "39"]));
    assert!(misaligned.status == 126 && misaligned.stderr.contains("max-page-size=65536"), "{misaligned:?}");
    assert!(impossible.status == 125 && impossible.stderr.contains("47 or 48"), "{impossible:?}");
}

#[test]
fn every_kind_of_executable_loads() {
    for arch in Arch::ALL {
        // Only these two C libraries come with the start-up code for a static PIE.
        let static_pie = matches!(arch, Arch::Aarch64 | Arch::X86_64).then_some("-static-pie");
        for kind in ["-static", "-no-pie"].into_iter().chain(static_pie) {
            run(&[], &build(arch, "linux/scale.c", &[kind]), &["processes", "1"]).assert_success();
        }
    }
}

#[test]
fn a_script_runs_on_its_interpreters_architecture() {
    let folder = tempfile::tempdir().unwrap();
    fs::copy(suite(Arch::Riscv64, "processes"), folder.path().join("interpreter")).unwrap();
    fs::write(folder.path().join("script"), "#!./interpreter from a script\n").unwrap();
    // The first program needs no permission to execute.
    assert_eq!(run(&[], &folder.path().join("script"), &["last"]).status, 4);
}

#[test]
fn a_missing_interpreter_is_named_with_its_package() {
    let empty = tempfile::tempdir().unwrap();
    let finished = finish(trapbox().args(["run", "-L"]).arg(empty.path()).arg(endings(Arch::Aarch64)));
    assert_eq!(finished.status, 127);
    for part in ["/lib/ld-linux-aarch64.so.1", "libc6-arm64-cross", "--sysroot"] {
        assert!(finished.stderr.contains(part), "{}", finished.stderr);
    }
}

#[test]
fn a_deadlock_says_who_waits_for_whom() {
    for arch in Arch::ALL {
        let report = run(&[], &endings(arch), &["deadlock"]).report;
        assert_eq!(report.outcome, Outcome::Deadlock);
        let waits: Vec<_> = report.threads.iter().map(|thread| thread.waiting_for.as_deref().unwrap()).collect();
        assert_eq!(waits[0], "thread 102 to exit");
        assert!(
            waits[1].ends_with("which thread 102 holds") && waits[2].ends_with("which thread 101 holds"),
            "{waits:?}"
        );
        assert!(report.threads[1].frames.iter().any(|frame| frame.function.as_deref() == Some("lock_both")));
    }
    for case in ["unheard_timer", "timer_of_no_effect"] {
        assert_eq!(run(&[], &endings(Arch::Arm), &[case]).report.outcome, Outcome::Deadlock);
    }
}

#[test]
fn runaway_guests_are_ended() {
    let program = endings(Arch::X86_64);
    let bomb = run(&["--max-processes", "100"], &program, &["fork_bomb"]);
    assert!(matches!(&bomb.report.outcome, Outcome::Limit { limit: 100, unit, .. } if unit.contains("processes")));

    let daemon = run(&[], &program, &["daemon_left_behind"]).assert_success();
    assert_eq!(daemon.stdout, "last words\n");
    assert!(daemon.report.notes[0].contains("outlived the program"), "{:?}", daemon.report.notes);
    let plain = finish(trapbox().arg("run").arg(&program).arg("daemon_left_behind")).assert_success();
    assert!(plain.stderr.contains("outlived the program"), "{plain:?}");

    assert_eq!(finish(trapbox().arg("run").arg(endings(Arch::Riscv64)).arg("cpu_limit")).status, 128 + 24);
}

#[test]
fn the_kernels_objects_are_bounded() {
    let program = endings(Arch::Riscv64);
    for (case, most) in [("timer_signals", 32_768), ("holes", 65_530), ("heap_mappings", 65_530), ("semaphores", 32)] {
        let finished = finish(trapbox().arg("run").arg(&program).arg(case)).assert_success();
        let made: u64 = finished.stdout.trim().parse().unwrap();
        assert!(made <= most && made > most * 9 / 10, "{case}: {made}");
    }
    let outcome = run(&["--max-memory", "64M"], &program, &["forked_page_tables"]).report.outcome;
    assert!(matches!(&outcome, Outcome::Limit { unit, .. } if unit.contains("page tables")), "{outcome:?}");
}

#[test]
fn an_arm_program_without_a_stack_note_may_execute_its_data() {
    assert_eq!(run(&[], &build(Arch::Arm, "linux/arm_legacy.S", &["-nostdlib", "-static"]), &[]).status, 42);
}

#[test]
fn sleeping_moves_the_clock() {
    assert_eq!(run(&[], &endings(Arch::Arm), &["long_sleep"]).stdout, "1767225600 31536000\n");
}

#[test]
fn unknown_syscalls_are_noted() {
    let notes = run(&[], &endings(Arch::Aarch64), &["unknown_syscalls"]).assert_success().report.notes;
    assert!(notes.len() == 2 && notes[0].contains("499") && notes[1].contains("perf_event_open"), "{notes:?}");
}

#[test]
fn a_race_follows_the_seed_and_nothing_else() {
    let program = endings(Arch::X86_64);
    let race = |seed: u64| run(&["--seed", &seed.to_string()], &program, &["race"]);
    // The runs load the host for each other.
    let runs: Vec<Run> =
        thread::scope(|scope| [(); 20].map(|()| scope.spawn(|| race(0))).map(|it| it.join().unwrap()).into());
    assert!(runs.iter().all(|run| *run == runs[0]));

    let program = endings(Arch::Riscv64);
    let total = |seed: u64| run(&["--seed", &seed.to_string()], &program, &["race"]).stdout[..6].to_owned();
    let totals: BTreeSet<_> = (0..8).map(total).collect();
    assert!(totals.len() >= 3, "{totals:?}");
}

#[test]
fn spinning_threads_take_short_turns() {
    for arch in Arch::ALL {
        let instructions = run(&[], &endings(arch), &["ping_pong"]).assert_success().report.instructions;
        assert!(instructions < 2000 * 5000, "{arch}: {instructions}");
    }
}

#[test]
fn ctrl_c_shows_where_the_guest_was() {
    let mut command = trapbox();
    command.arg("run").arg(endings(Arch::Aarch64)).arg("spin");
    let mut child = command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    BufReader::new(child.stdout.as_mut().unwrap()).read_line(&mut String::new()).unwrap();
    finish(Command::new("sh").arg("-c").arg(format!("kill -INT {}", child.id()))).assert_success();
    let report = String::from_utf8(child.wait_with_output().unwrap().stderr).unwrap();
    assert!(report.contains("interrupted") && report.contains("spin"), "{report}");
}

#[test]
fn random_syscalls_harm_only_their_caller() {
    for (arch, seed) in Arch::ALL.into_iter().zip(["1", "2", "3", "4"]) {
        let program = build(arch, "linux/random_syscalls.c", &["-w", "-static"]);
        let finished = finish(trapbox().arg("run").arg(&program).args([seed, "100"]));
        assert_eq!(finished.assert_success().stdout, "survived\n");
    }
}

#[test]
fn many_threads_processes_and_mappings_work() {
    let program = build(Arch::Riscv64, "linux/scale.c", &["-static"]);
    for arguments in [["threads", "1000"], ["processes", "100"], ["mappings", "50000"]] {
        finish(trapbox().arg("run").arg(&program).args(arguments)).assert_success();
    }
}

#[test]
fn the_cpp_library_works() {
    for arch in Arch::ALL {
        assert_eq!(run(&[], &build(arch, "linux/library.cc", &["-O0", "-g0"]), &[]).stdout, "1\n1\npassed on\n1\n");
    }
}

#[test]
fn musl_works() {
    for name in ["signals", "threads", "time"] {
        let flags = [&SUITE_FLAGS[..], &["-static"]].concat();
        assert_passes(&[], &build_with(Command::new("musl-gcc"), &format!("linux/{name}.c"), &flags));
    }
}

#[test]
fn rusts_test_harness_works() {
    let folder = tempfile::tempdir().unwrap();
    let source = guest_source("linux/harness.rs");
    finish(Command::new("rustc").args(["--test", "--edition=2024", "--out-dir"]).arg(folder.path()).arg(source))
        .assert_success();
    let stdout = run(&[], &folder.path().join("harness"), &[]).assert_success().stdout;
    assert!(stdout.contains("ok. 3 passed"), "{stdout}");
}
