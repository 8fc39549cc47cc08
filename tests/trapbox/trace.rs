//! `--trace`, `--break` and `--stop-at`.

use std::process::Stdio;

use serde_json::Value;
use trapbox::Outcome;

use crate::{
    gdb::{assert_in_order, subject},
    support::{Arch, Finished, build, finish, run, trapbox},
};

fn traced(arch: Arch, options: &str, arguments: &[&str]) -> Finished {
    finish(trapbox().arg("run").args(options.split(' ')).arg(subject(arch)).args(arguments))
}

fn records(text: &str) -> Vec<Value> {
    text.lines().map(|line| serde_json::from_str(line).expect(line)).collect()
}

#[test]
fn syscalls_read_as_strace_has_them() {
    for arch in Arch::ALL {
        let trace = traced(arch, "-strace", &["exec"]).stderr;
        assert_in_order(
            &trace,
            &["execve(\"", "\"count\"], ", " = 0\n", "write(1, \"step 1\\n\", 7) = 7\n", "exit_group(7) = ?\n"],
        );
    }
    let trace = traced(Arch::Arm, "--trace syscalls", &["child"]).stderr;
    assert_in_order(
        &trace,
        &[
            "[pid 101] --- SIGSEGV {si_signo=SIGSEGV, si_code=SEGV_MAPERR, si_addr=0x0} ---\n",
            "wait4(-1, NULL, 0, NULL) = 101\n",
        ],
    );
}

#[test]
fn an_argument_is_shown_as_the_syscall_found_it() {
    for arch in Arch::ALL {
        #[rustfmt::skip]
        assert_in_order(&traced(arch, "--trace syscalls", &["overwriting"]).stderr, &[
            "rt_sigprocmask(SIG_BLOCK, [INT], [], 8) = 0", "(3, F_SETFD, FD_CLOEXEC) = 0", "(3, F_GETFD) = ", "ioctl(3, TCGETS, ",
            "(4, [3], NULL, NULL, {tv_sec=0, tv_nsec=10000}, ", "EPOLL_CTL_ADD, 4, {events=EPOLLOUT, data=0x7}) = 0",
            "(5, [{events=EPOLLOUT, data=0x7}], 1, 0", "\"/none\", O_RDONLY", ") = -1 ENOENT (No such file or directory)\n",
        ]);
    }
}

#[test]
fn the_call_tree_follows_tail_calls_and_longjmp() {
    let expected =
        "-> outer|  -> inner|  <- inner (unwound)|<- outer (unwound)|-> forward|-> twice (tail call)|<- twice = 0x2a";
    for arch in Arch::ALL {
        let trace = traced(
            arch,
            "--trace calls --trace-function outer --trace-function forward --trace-module subject",
            &["tree"],
        );
        let own: Vec<_> = trace.stderr.lines().filter(|line| !line.contains("longjmp")).collect();
        assert_eq!(own.join("|"), expected, "{arch}");
    }
}

#[test]
fn instructions_show_what_they_changed() {
    for arch in Arch::ALL {
        let trace = traced(arch, "--trace instructions --trace-function bump --trace-format json", &["count"]);
        let steps = records(&trace.stderr);
        assert!(steps.iter().all(|step| step["schema"] == 1 && step["function"] == "bump"), "{arch}");
        let changes = steps.iter().flat_map(|step| step["changes"].as_array().unwrap());
        let stores = changes.filter(|change| change["place"].as_str().unwrap().starts_with('['));
        assert_eq!(stores.map(|change| &change["value"]).collect::<Vec<_>>(), ["0x1", "0x3", "0x6"], "{arch}");
    }
}

#[test]
fn a_range_of_the_trace_and_a_stop_count_alike() {
    for arch in Arch::ALL {
        let steps = records(
            &traced(arch, "--trace instructions --trace-range 5000..5003 --trace-format json", &["count"]).stderr,
        );
        assert_eq!(steps.iter().map(|step| &step["instructions"]).collect::<Vec<_>>(), [5000, 5001, 5002]);
        let stopped = run(&["--stop-at", "5002"], &subject(arch), &["count"]).assert_success().report;
        assert_eq!((stopped.outcome, stopped.instructions), (Outcome::Stopped, 5002));
        assert_eq!(steps[2]["pc"], stopped.frames[0].pc.to_string(), "{arch}");
    }
}

#[test]
fn tracing_changes_nothing() {
    let program = subject(Arch::Riscv64);
    let options = ["--trace=syscalls,calls", "--trace-function=bump", "--break=done", "--trace-file=/dev/null"];
    assert_eq!(run(&options, &program, &["race"]), run(&[], &program, &["race"]));
}

#[test]
fn guest_text_stays_text() {
    for format in ["text", "json"] {
        let trace =
            traced(Arch::Aarch64, &format!("--trace syscalls --trace-format {format}"), &["open", "\x1b[2J\n\u{202e}"]);
        assert!(trace.stderr.contains("[2J") && !trace.stderr.contains(['\x1b', '\u{202e}']), "{}", trace.stderr);
    }
}

#[test]
fn a_trace_that_cannot_be_written_ends_the_run() {
    let endless = ["spin", "2000000000", "1"];
    let full = traced(Arch::Arm, "--trace instructions --trace-file /dev/full", &endless);
    assert!(full.status == 125 && full.stderr.contains("can't write /dev/full: No space left"), "{full:?}");

    let mut command = trapbox();
    command.args(["run", "--trace", "instructions"]).arg(subject(Arch::Arm)).args(endless);
    let mut child = command.stdout(Stdio::null()).stderr(Stdio::piped()).spawn().unwrap();
    child.stderr = None;
    assert_eq!(child.wait().unwrap().code(), Some(125));
}

#[test]
fn breaks_find_symbols_of_later_libraries_and_generated_code() {
    for arch in Arch::ALL {
        let trace = traced(arch, "--break cbrt --break nowhere", &["library"]);
        assert_in_order(
            &trace.stderr,
            &["break cbrt, hit 1", "sp 0x", "#0 ", "#1 use_library", "--break nowhere: no module had"],
        );
        assert_eq!((trace.status, &*trace.stdout), (7, "2\n2\n"));

        let mut command = trapbox();
        command
            .args(["run", "--break", "jit", "--trace-format", "json"])
            .arg(build(arch, "jit/thunk.c", &[]))
            .arg("none");
        let hits = records(&finish(&mut command).stderr);
        assert!(hits.len() > 1 && hits.iter().all(|hit| hit["frames"][0]["module"] == "[jit]"), "{arch}");
        assert_eq!(hits[0]["frames"][1]["function"], "through", "{arch}");
    }
}

#[test]
fn a_break_at_an_address_hits_as_one_at_its_symbol() {
    let by_name = records(&traced(Arch::Arm, "--break bump --trace-format json", &["count"]).stderr);
    let address = by_name[0]["registers"]["pc"].as_str().unwrap();
    let by_address = records(&traced(Arch::Arm, &format!("--break {address} --trace-format json"), &["count"]).stderr);
    for hits in [by_name.as_slice(), &by_address] {
        assert_eq!(hits.iter().map(|hit| &hit["registers"]["r0"]).collect::<Vec<_>>(), ["0x1", "0x2", "0x3"]);
    }
}

#[test]
fn a_break_on_an_ifunc_is_on_the_function_that_it_picks() {
    let hits = records(&traced(Arch::X86_64, "--break strcmp --trace-format json", &["count"]).stderr);
    assert!(hits.iter().filter(|hit| hit["frames"][1]["function"] == "main").count() > 10);
}

#[test]
fn calls_take_the_same_options() {
    let call = |options: &[&str]| {
        finish(trapbox().args(["call", "--arch", "riscv64", "--words", "00150513 00150513 00008067"]).args(options))
    };
    assert_in_order(
        &call(&["--break", "jit", "--trace", "instructions"]).stderr,
        &["break jit, hit 1", "a0 = 0x1", "a0 = 0x2", "ret"],
    );
    assert_in_order(&call(&["--stop-at", "1"]).stdout, &["stopped after 1 instruction\n", "a0 0x1"]);
}
