//! Real gdb on each architecture, and the bare protocol where gdb would never send it.

use std::{
    io::{BufRead, BufReader, Read, Write},
    net::{Shutdown, TcpStream},
    path::{Path, PathBuf},
    process::{Child, ChildStderr, ChildStdout, Command, Stdio},
    time::Duration,
};

use crate::support::{Arch, Finished, build, finish, trapbox};

pub fn subject(arch: Arch) -> PathBuf {
    build(arch, "debug/subject.c", &["-pthread"])
}

/// Returns all that gdb has said.
pub fn gdb(program: Option<&Path>, commands: &[&str]) -> String {
    let mut command = Command::new("sh");
    command.args(["-c", r#"exec timeout 120 gdb-multiarch -nx -q -batch "$@" 2>&1"#, "gdb"]);
    // Reading the host C library's debug information would take most of the time.
    command.args(["-iex", "set debug-file-directory /nonexistent"]).args(program);
    let Finished { status, stdout, .. } = finish(command.args(commands.iter().flat_map(|line| ["-ex", line])));
    assert!(status < 128, "gdb crashed with status {status}:\n{stdout}");
    stdout
}

#[track_caller]
pub fn assert_in_order(text: &str, parts: &[&str]) {
    let mut rest = text;
    for part in parts {
        rest = rest.split_once(part).unwrap_or_else(|| panic!("{part:?} is missing or out of order in:\n{text}")).1;
    }
}

/// A trapbox that waits for a debugger.
struct Server {
    child: Child,
    stdout: BufReader<ChildStdout>,
    stderr: BufReader<ChildStderr>,
    address: String,
}

impl Server {
    fn start(subcommand: &str, arguments: &[&str]) -> Self {
        let mut command = trapbox();
        command.args([subcommand, "--gdb", "0"]).args(arguments);
        let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
        let (stdout, mut stderr) =
            (BufReader::new(child.stdout.take().unwrap()), BufReader::new(child.stderr.take().unwrap()));
        let mut line = String::new();
        stderr.read_line(&mut line).unwrap();
        let address = line.trim().strip_prefix("trapbox: waiting for gdb: target remote ").expect(&line).to_owned();
        assert!(address.starts_with("127.0.0.1:"));
        Self { child, stdout, stderr, address }
    }

    fn run(program: &Path, arguments: &[&str]) -> Self {
        Self::start("run", &[&[program.to_str().unwrap()], arguments].concat())
    }

    /// gdb gets the program and its libraries from the server.
    fn debug(mut self, commands: &[&str]) -> (String, Finished) {
        self.child.stdin = None;
        let said = gdb(None, &[&[&*format!("target remote {}", self.address)], commands].concat());
        (said, self.wait())
    }

    fn connect(&self) -> Client {
        let stream = TcpStream::connect(&self.address).unwrap();
        stream.set_read_timeout(Some(Duration::from_secs(60))).unwrap();
        Client(BufReader::new(stream))
    }

    fn await_line(&mut self) {
        self.stdout.read_line(&mut String::new()).unwrap();
    }

    fn wait(mut self) -> Finished {
        let (mut stdout, mut stderr) = (String::new(), String::new());
        self.stdout.read_to_string(&mut stdout).unwrap();
        self.stderr.read_to_string(&mut stderr).unwrap();
        Finished { status: self.child.wait().unwrap().code().unwrap(), stdout, stderr }
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        let _ = self.child.kill();
    }
}

struct Client(BufReader<TcpStream>);

impl Client {
    fn write(&mut self, bytes: &[u8]) {
        self.0.get_mut().write_all(bytes).unwrap();
    }

    fn send(&mut self, body: &str) {
        self.write(format!("${body}#{:02x}", body.bytes().fold(0, u8::wrapping_add)).as_bytes());
    }

    fn receive(&mut self) -> String {
        let mut body = Vec::new();
        self.0.skip_until(b'$').unwrap();
        self.0.read_until(b'#', &mut body).unwrap();
        self.0.read_exact(&mut [0; 2]).unwrap();
        String::from_utf8(body).unwrap().trim_end_matches('#').to_owned()
    }

    fn ask(&mut self, body: &str) -> String {
        self.send(body);
        self.receive()
    }
}

const COUNTED: &str = "step 1\nstep 2\nstep 3\n6 3.75\n";

#[test]
fn watchpoints_stop_at_the_same_instruction_in_both_directions() {
    for arch in Arch::ALL {
        #[rustfmt::skip]
        let (said, run) = Server::run(&subject(arch), &["crash"]).debug(&[
            "hbreak bump", "continue", "backtrace", "delete", "watch counter", "continue", "continue", "set $after = $pc",
            "reverse-continue", "stepi", "print $pc == $after", "delete",
            "rwatch counter", "continue", "delete", "awatch seen", "continue", "delete",
            "continue", "set $fault = $pc", "print twice(21)", "monitor explain", "reverse-stepi", "info symbol $pc",
            "watch counter", "reverse-continue", "delete", "reverse-continue", "continue", "print $pc == $fault", "continue",
        ]);
        #[rustfmt::skip]
        assert_in_order(&said, &[
            "Breakpoint 1, bump (step=", "in count ()", "in main (", "New value = 1", "New value = 3", "New value = 1", "$1 = 1",
            "read watchpoint", "Value = 3", "access (read/write) watchpoint", "New value = 6",
            "received signal SIGSEGV", "$2 = 42", "SIGSEGV: store to 0x0", "\ncrash",
            "Old value = 6\nNew value = 3", "bump (step=", " history", "received signal SIGSEGV",
            "$3 = 1", "terminated with signal SIGSEGV",
        ]);
        assert_eq!((run.status, &*run.stdout), (139, COUNTED), "{arch}: going over old ground repeats no output");
    }
}

#[test]
fn edits_take_effect_and_are_replayed() {
    for (arch, argument) in Arch::ALL.into_iter().zip(["$fa0.double", "$v0.d.f[0]", "$d0", "$xmm0.v2_double[0]"]) {
        #[rustfmt::skip]
        let (said, run) = Server::run(&subject(arch), &["count"]).debug(&[
            "break *scale", "break look", "continue", "call bump(4)", "continue", &format!("print {argument}"),
            "break done", &format!("set {argument} = 10"), "continue",
            "reverse-continue", &format!("print {argument}"), "delete", "print scale(3)", "detach",
        ]);
        assert_in_order(&said, &["$1 = 2.5", "done ()", "$2 = 10", "$3 = 4.5", "detached"]);
        assert_eq!((run.status, run.stdout.lines().last()), (7, Some("10 15")), "{said}");
    }
}

#[test]
fn an_edit_in_the_past_starts_a_new_history() {
    #[rustfmt::skip]
    let (said, run) = Server::run(&subject(Arch::Aarch64), &["crash"]).debug(&[
        "continue", "break look", "reverse-continue", "set var counter = 50", "set var target = &spare", "delete",
        "break crash", "continue", "delete", "reverse-continue", "continue",
    ]);
    assert_eq!((run.status, run.stdout), (7, format!("{COUNTED}50 3.75\n")), "{said}");
}

#[test]
fn breakpoints_in_generated_code_are_set_before_it_is_mapped() {
    for arch in Arch::ALL {
        let program = build(arch, "jit/thunk.c", &[]);
        let (said, _) =
            Server::run(&program, &["none"]).debug(&["break *through", "continue", "print/x thunk", "kill"]);
        let pointer = said.split_once("$1 = 0x").and_then(|(_, rest)| rest.lines().next()).expect(&said);
        let address = u64::from_str_radix(pointer, 16).unwrap() & !1;
        #[rustfmt::skip]
        let (said, run) = Server::run(&program, &["none"]).debug(&[
            &format!("break *{address:#x}"), "continue", "monitor backtrace", "monitor mappings",
            &format!("monitor mappings {address:#x}"), "reverse-stepi", "info symbol $pc", "delete", "continue",
        ]);
        assert_in_order(
            &said,
            &[
                "Breakpoint 1, ",
                "#0 [jit]",
                "#1 through",
                "[jit]\n  mmap",
                "by main",
                "write to",
                "by emit",
                "\nthrough",
            ],
        );
        assert_eq!((run.status, &*run.stdout), (0, "1 2 3\n"), "{arch}");
    }
}

#[test]
fn debugging_leaves_the_schedule_alone() {
    for arch in Arch::ALL {
        let program = subject(arch);
        #[rustfmt::skip]
        let (said, run) = Server::run(&program, &["race"]).debug(&[
            "break bump", "ignore 1 24", "continue", "set $thread = $_thread", "set $here = $pc", "info threads", "print twice(1)",
            "stepi", "info threads", "reverse-stepi", "print $_thread == $thread && $pc == $here",
            "ignore 1 100", "break done", "continue", "info breakpoints", "delete", "continue",
        ]);
        // The guest gets there 60 times, and the step back makes one more.
        assert_in_order(
            &said,
            &["waiting for thread", "$1 = 2", "$2 = 1", "already hit 61 times", "exited with code 07"],
        );
        assert_eq!(run.stdout, finish(trapbox().arg("run").arg(&program).arg("race")).stdout, "{arch}");
    }
}

#[test]
fn a_fault_that_has_a_handler_is_explained_with_its_origin() {
    let program = build(Arch::Aarch64, "debug/handled.c", &[]);
    let (said, run) = Server::run(&program, &[]).debug(&["continue", "monitor explain", "continue"]);
    assert_in_order(&said, &["received signal SIGSEGV", "error: SIGSEGV", "main at handled.c", "exited with code 03"]);
    assert!(!said.contains("this report lacks") && run.status == 3, "{said}");
}

#[test]
fn signals_are_passed_withheld_and_replaced() {
    let program = subject(Arch::X86_64);
    let (said, run) =
        Server::run(&program, &["signal"]).debug(&["continue", "stepi", "backtrace", "continue", "signal SIGUSR2"]);
    assert_in_order(
        &said,
        &["received signal SIGUSR1", "#0  handler", "<signal handler called>", "in main", "received signal SIGUSR1"],
    );
    assert_eq!(run.stdout, "caught 10\ncaught 12\n");
    let (_, run) = Server::run(&program, &["signal"]).debug(&["continue", "signal 0", "continue"]);
    assert_eq!(run.stdout, "caught 10\n");
}

#[test]
fn symbols_follow_dlopen_and_execve() {
    let program = subject(Arch::Riscv64);
    let (said, _) =
        Server::run(&program, &["library"]).debug(&["set breakpoint pending on", "break cbrt", "continue", "kill"]);
    assert_in_order(&said, &["Breakpoint 1, ", "cbrt", "libm.so.6"]);
    let (said, run) = Server::run(&program, &["exec"]).debug(&["break look", "continue", "print counter", "kill"]);
    assert_in_order(&said, &["is executing new program", "Breakpoint 1, look", "$1 = 6", "killed"]);
    assert_eq!(run.status, 137);
}

#[test]
fn a_breakpoint_at_the_furthest_point_of_history_is_hit_again() {
    let commands = ["break look", "continue", "reverse-stepi", "reverse-stepi", "continue", "kill"];
    let (said, _) = Server::run(&subject(Arch::Aarch64), &["count"]).debug(&commands);
    assert_eq!(said.matches("Breakpoint 1, look").count(), 2, "{said}");
}

#[test]
fn a_breakpoint_that_gdb_has_left_in_an_unloaded_library_is_passed() {
    #[rustfmt::skip]
    let (said, run) = Server::run(&subject(Arch::Aarch64), &["library"]).debug(&[
        "set breakpoint pending on", "break cbrt", "continue", "reverse-continue", "delete", "continue",
    ]);
    assert_eq!((run.status, &*run.stdout), (7, "2\n2\n"), "{said}");
}

#[test]
fn thread_local_variables_and_the_signal_can_be_printed() {
    for arch in Arch::ALL {
        #[rustfmt::skip]
        let (said, _) = Server::run(&subject(arch), &["race"]).debug(&[
            "tbreak mix if id == 1", "continue", "print own", "print (int)close(-1), (int)errno", "thread 1", "print own",
            "break done", "continue", "set var target = 24", "jump crash", "print $_siginfo._sifields._sigfault.si_addr", "kill",
        ]);
        assert_in_order(&said, &["$1 = 11", " = 9\n", " = 5\n", "SIGSEGV", " = (void *) 0x18"]);
    }
}

#[test]
fn syscalls_are_caught_before_they_act_and_in_both_directions() {
    // Older versions of gdb catch none on riscv64.
    for (arch, count) in [(Arch::Aarch64, "$x2"), (Arch::Arm, "$r2"), (Arch::X86_64, "$rdx")] {
        #[rustfmt::skip]
        let (said, run) = Server::run(&subject(arch), &["count"]).debug(&[
            "catch syscall write", "continue", &format!("set {count} = 4"), "continue", "continue",
            "reverse-continue", "reverse-continue", "continue", "continue", "kill",
        ]);
        let stops: Vec<_> = said.split("Catchpoint 1 (").skip(2).filter_map(|rest| rest.split(' ').next()).collect();
        assert_eq!(stops, ["call", "returned", "call", "returned", "call", "returned", "call"], "{said}");
        assert_eq!(run.stdout, "step", "{arch}");
    }
}

#[test]
fn a_deadlock_can_be_looked_at_and_left_backwards() {
    let (said, run) =
        Server::run(&subject(Arch::Aarch64), &["deadlock"]).debug(&["continue", "reverse-stepi", "x/i $pc"]);
    assert_in_order(&said, &["deadlock", "SIGSTOP", "svc"]);
    assert_eq!(run.status, 124);
}

#[test]
fn calls_are_debugged_too() {
    let server = Server::start("call", &["--arch", "aarch64", "--words", "8b000000 d65f03c0", "--arg", "21"]);
    let (said, run) = server.debug(&["stepi", "print $x0", "reverse-stepi", "print $x0", "set $x0 = 4", "continue"]);
    assert_in_order(&said, &["$1 = 42", "$2 = 21", "return 8", "exited normally"]);
    assert!(run.stdout.starts_with("returned 8"), "{run:?}");

    let object = build(Arch::Arm, "debug/subject.c", &["-c", "-fPIC"]);
    let server =
        Server::start("call", &[object.to_str().unwrap(), "--symbol", "forward", "--arg", "4", "--stub", "twice=9"]);
    let (said, run) = server.debug(&["break *twice", "continue", "print $r0", "continue"]);
    assert_in_order(&said, &["Breakpoint 1, ", "twice", "$1 = 5", "return 9"]);
    assert_eq!(run.stdout.matches("called twice").count(), 1, "{run:?}");
}

#[test]
fn a_watchpoint_sees_what_a_syscall_writes() {
    let mut server = Server::run(&subject(Arch::Arm), &["read"]);
    server.child.stdin.as_mut().unwrap().write_all(&[9, 0, 0, 0]).unwrap();
    let (said, _) = server.debug(&["break done", "continue", "watch input", "reverse-continue", "x/i $pc", "kill"]);
    assert_in_order(&said, &["Old value = 9\nNew value = 0", "svc"]);
}

#[test]
fn ctrl_c_stops_a_guest_that_computes_or_waits() {
    for arguments in [&["spin", "100000000000", "1"][..], &["read"]] {
        let mut server = Server::run(&subject(Arch::Riscv64), arguments);
        let mut client = server.connect();
        client.send("vCont;c");
        server.await_line();
        client.write(&[3]);
        assert!(client.receive().starts_with("T02"));
        assert!(client.ask("bs").starts_with("T05"));
        assert_eq!(client.ask("vKill;64"), "OK");
        server.child.stdin = None;
        assert_eq!(server.wait().status, 137);
    }
}

#[test]
fn nonsense_and_disconnects_get_a_message() {
    let program = subject(Arch::Arm);
    let oversized = format!("${}", "m".repeat(70_000));
    for bytes in [&b"GET / HTTP/1.0\r\n"[..], b"$m0,4#00", b"\xff\xfe", b"$vCont;s#b8", oversized.as_bytes()] {
        let server = Server::run(&program, &["count"]);
        let mut client = server.connect();
        // The server may hang up before it has read everything.
        let _ = client.0.get_mut().write_all(bytes).and_then(|()| client.0.get_ref().shutdown(Shutdown::Write));
        let run = server.wait();
        assert!(run.status == 125 && run.stderr.starts_with("trapbox: the debugger sent "), "{run:?}");
    }
    let mut server = Server::run(&program, &["spin", "2000000000", "1"]);
    let mut client = server.connect();
    // As gdb does when an answer is slow to come.
    client.write(b"--");
    for refused in ["m0,4", "mffffffffffffffff,ffff", "M0,1:00", "pffff", "P0=00", "Z2,1000,0"] {
        assert!(client.ask(refused).starts_with('E'), "{refused}");
    }
    client.send("c");
    server.await_line();
    drop(client);
    let run = server.wait();
    assert!(run.status == 125 && run.stderr.contains("the debugger disconnected"), "{run:?}");
}

#[test]
fn a_port_that_is_taken_is_named() {
    let program = subject(Arch::Arm);
    let first = Server::run(&program, &["count"]);
    let port = first.address.rsplit(':').next().unwrap();
    let second = finish(trapbox().args(["run", "-g", port]).arg(&program));
    assert!(
        second.status == 125 && second.stderr.contains(&format!("can't listen for gdb on port {port}")),
        "{second:?}"
    );
}
