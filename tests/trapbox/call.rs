//! `trapbox call`, and the API under it.

use std::{cell::Cell, rc::Rc};

use trapbox::{Arg, Cause, Code, Outcome, Returns, Sandbox};

use crate::support::{Arch, Run, assert_snapshot, build, finish, project_root, trapbox};

#[track_caller]
pub fn call(arguments: &[&str]) -> Run {
    Run::of("call", arguments, project_root())
}

/// The message with which `trapbox call` ends before it has a report.
#[track_caller]
pub fn refusal(arguments: &[&str], status: i32) -> String {
    let finished = finish(trapbox().arg("call").args(arguments));
    assert_eq!((finished.status, finished.stdout.as_str()), (status, ""), "{}", finished.stderr);
    finished.stderr
}

/// Saves its return address, calls the pointer at its end, and returns.
pub fn thunk(arch: Arch) -> &'static str {
    match arch {
        Arch::Riscv64 => "ff010113 00113423 00000317 01833303 000300e7 00813083 01010113 00008067 {target}",
        Arch::Aarch64 => "f81f0ffe 580000b0 d63f0200 f84107fe d65f03c0 d503201f {target}",
        Arch::Arm => "e92d4010 e59fc004 e12fff3c e8bd8010 {target}",
        Arch::X86_64 => "50 ff 15 02 00 00 00 59 c3 {target}",
    }
}

fn functions(arch: Arch, flags: &[&str]) -> Sandbox {
    Sandbox::builder().stub("report", 70).files([build(arch, "call/functions.c", flags)]).unwrap()
}

#[test]
fn a_thunk_lists_each_instruction_and_its_stub_calls() {
    for arch in Arch::ALL {
        let run = call(&["--arch", arch.name(), "--words", thunk(arch), "--stub", "target=9", "--arg", "5"]);
        assert_snapshot("call", "thunk", arch, &run.assert_success().report.snapshot());
    }
}

#[test]
fn arguments_reach_their_places_in_each_convention() {
    let soft = (Arch::Arm, &["-c", "-mfloat-abi=softfp", "-march=armv7-a+fp"][..]);
    for (arch, flags) in Arch::ALL.map(|arch| (arch, &["-c"][..])).into_iter().chain([soft]) {
        let mut sandbox = functions(arch, flags);
        let mut result = |name: &str, args: &str, returns| {
            let args = args.split(' ').map(|text| text.parse::<Arg>().unwrap());
            sandbox.call(name).args(args).returns(returns).run().unwrap().outcome.to_string()
        };
        let integers = result("integers", "1 i64:2 3 i64:4 5 6 7 8 9 i64:0x100000000 -1", Returns::I64);
        assert_eq!(integers, format!("return {}", 12_345_678_900_i64 + (10 << 32) - 1), "{arch}");
        let floats = "f32:1 f64:2 f32:3 4 f64:5 f64:6 f64:7 f64:8 f64:9 f32:1 f64:2 f32:3.5 4";
        assert_eq!(result("floats", floats, Returns::F64), "return 1234567891239", "{arch}");
        assert_eq!(result("half", "f32:-3", Returns::F32), "return -1.5", "{arch}");
        assert_eq!(result("is_large", "u32:0x80000000", Returns::I32), "return 1", "{arch}");
        assert_eq!(result("apply", "{compute} 4", Returns::I32), "return 14", "{arch}");
    }
}

#[test]
fn a_closure_gets_the_parameters_that_its_stub_declares() {
    for arch in Arch::ALL {
        let mut sandbox = functions(arch, &["-c"]);
        let declaration = "log(str, i64, f32, f64, f32, i32, i32, i32, i32, i32, i32, i32)";
        let log = sandbox.stub_with(declaration, |_, args| Ok(args[11] as i32)).unwrap();
        let report = sandbox.call("relay").arg(log).returns(Returns::I32).run().unwrap();
        assert_eq!(report.calls[0].args.join(" "), r#""a\n" -2 0.5 1.5 2.5 1 2 3 4 5 6 -7"#, "{arch}");
        assert_eq!(report.returned(), Some(-7), "{arch}");
    }
}

#[test]
fn the_c_library_can_be_called_with_variadic_arguments() {
    for arch in Arch::ALL {
        let args =
            ["str:%d %.1f %lld %s", "...", "-7", "f32:1.5", "i64:0x100000000", "str:end"].map(|it| ["--arg", it]);
        let run = call(&[&["--arch", arch.name(), "--symbol", "printf"], args.as_flattened()].concat());
        assert_eq!(run.assert_success().stdout, "-7 1.5 4294967296 end", "{arch}");
        // It is an ifunc on most architectures.
        let run = call(&["--arch", arch.name(), "--symbol", "memchr", "--arg", "str:a", "--arg", "0x62", "--arg", "1"]);
        assert_eq!(run.report.returned(), Some(0), "{arch}");
    }
}

#[test]
fn a_forked_child_that_returns_from_the_function_exits() {
    for arch in Arch::ALL {
        let mut sandbox = Sandbox::builder().require("fork").files([build(arch, "link/far.c", &["-c"])]).unwrap();
        let child: i32 = sandbox.call("fork").returns(Returns::I32).run().unwrap().returned().unwrap();
        let waited = sandbox.call("wait").arg(&[0xff; 4][..]).returns(Returns::I32).run().unwrap();
        assert_eq!((waited.returned(), &*waited.buffers[0].bytes), (Some(child), "00000000"), "{arch}");
    }
}

#[test]
fn objects_libraries_and_programs_start_and_end_alike() {
    for arch in Arch::ALL {
        for flags in [&["-c"][..], &["-shared", "-fPIC"], &["-DPROGRAM"], &["-DPROGRAM", "-static"]] {
            let mut sandbox = functions(arch, flags);
            let mut result = |name: &str| sandbox.call(name).arg(4).returns(Returns::I32).run().unwrap().returned();
            assert_eq!(["compute", "helper", "forward"].map(&mut result), [13, 8, 71].map(Some), "{arch} {flags:?}");
            let end = sandbox.finish().unwrap();
            let calls: Vec<_> = end.calls.iter().map(|call| call.args[0].as_str()).collect();
            assert_eq!((end.exit_status(), calls), (0, vec!["0x63"]), "{arch} {flags:?}");
        }
    }
}

#[test]
fn a_stub_replaces_a_static_function_for_which_the_compiler_left_the_stack_misaligned() {
    let object = build(Arch::X86_64, "call/replaced.c", &["-c"]);
    let run = call(&[object.to_str().unwrap(), "--symbol", "outer", "--arg", "4", "--stub", "inner(i32)=30"]);
    assert_eq!((run.report.returned(), run.report.calls[0].args.join(",")), (Some(31), "4".to_owned()));
}

#[test]
fn a_stub_spares_the_registers_that_the_function_it_replaces_leaves_alone() {
    let arm = (Arch::Arm, &["-c", "-marm"][..]);
    for (arch, flags) in Arch::ALL.map(|arch| (arch, &["-c"][..])).into_iter().chain([arm]) {
        let object = build(arch, "call/replaced.c", flags);
        for (symbol, stub, expected) in [
            ("scaled", "sense()=7", 21),
            ("scaled", "sense()", 0),
            ("echo", "blink()", 9),
            ("echo", "rest()", 9),
            ("echo", "blink_twice()", 9),
            ("is_negative", "sense_wide()=-1", 1),
        ] {
            let options = ["--symbol", symbol, "--arg", "9", "--arg", "3", "--returns", "i32", "--stub", stub];
            let report = call(&[&[object.to_str().unwrap()], &options[..]].concat()).report;
            assert_eq!((report.returned(), report.calls.is_empty()), (Some(expected), false), "{arch} {stub}");
        }
    }
}

#[test]
fn buffers_are_shown_afterwards_and_an_overrun_faults() {
    let mut sandbox = functions(Arch::Arm, &["-c"]);
    let report = sandbox.call("shout").arg(Arg::Buffer(4)).arg("abc").run().unwrap();
    assert_eq!(report.buffers.iter().map(|buffer| buffer.bytes.as_str()).collect::<Vec<_>>(), ["41424300", "61626300"]);
    assert!(report.notes.is_empty());
    let report = sandbox.call("shout").arg(Arg::Buffer(4)).arg("abcde ").run().unwrap();
    assert_eq!(report.notes, ["the call wrote 2 bytes past the end of argument 0"]);
    assert!(report.snapshot().contains("0: 41424344 (overrun)"));
    let report = sandbox.call("shout").arg(Arg::Buffer(16)).arg("a".repeat(17).as_str()).run().unwrap();
    assert_eq!(report.fault.unwrap().address.unwrap().0, report.buffers[0].address.0 + 16);
}

#[test]
fn a_snapshot_of_stub_calls_survives_a_rebuild() {
    for arch in Arch::ALL {
        let [plain, optimised] = ["-O0", "-O2"].map(|level| {
            let mut sandbox = functions(arch, &["-c", level]);
            sandbox.call("forward").arg(4).returns(Returns::I32).run().unwrap().snapshot()
        });
        assert!(plain == optimised && plain.contains("report(...)"), "{plain}{optimised}");
    }
}

#[test]
fn a_register_has_its_value_at_the_first_instruction() {
    // The call itself uses these: lea (%rax,%r11), %rax; add %rbx, %rax; ret
    let registers = ["--register=rax=1", "--register=r11=20", "--register=rbx=300"];
    let run = call(&[&["--arch", "x86_64", "--hex", "4a 8d 04 18 48 01 d8 c3"][..], &registers].concat());
    assert_eq!(run.report.returned(), Some(321));
    assert!(refusal(&["--arch", "arm", "--words", "e12fff1e", "--register", "lr=0"], 125).contains("can't set lr"));
}

#[test]
fn a_riscv64_program_without_a_c_library_gets_its_global_pointer() {
    let program = build(Arch::Riscv64, "call/bare.c", &["-nostdlib", "-static", "-fno-pie", "-Wl,-e,last"]);
    assert_eq!(call(&[program.to_str().unwrap(), "--symbol", "last"]).report.returned(), Some(7));
}

#[test]
fn a_fault_in_an_object_has_its_stack_and_lines() {
    for arch in Arch::ALL {
        let object = build(arch, "call/functions.c", &["-c"]);
        let run = call(&[object.to_str().unwrap(), "--symbol", "crash", "--arg", "8", "--stub", "report"]);
        assert_eq!(run.report.unwind_end.as_deref(), Some("outermost"), "{arch}");
        assert_eq!(run.report.frames[0].module.as_deref(), Some("functions.o"), "{arch}");
        assert_snapshot("call", "crash", arch, &run.report.snapshot());
    }
}

#[test]
fn a_closure_runs_once_though_a_fault_is_replayed() {
    let mut sandbox = Sandbox::new(trapbox::Arch::X86_64).unwrap();
    let count = Rc::new(Cell::new(0));
    let counted = Rc::clone(&count);
    sandbox.stub_with("target", move |_, args| Ok(args[0] + counted.replace(counted.get() + 1))).unwrap();
    // push rax; call *target; jmp *rax
    let thunk = sandbox.load(Code::hex("50 ff 15 02 00 00 00 ff e0 {target}")).unwrap();
    let fault = sandbox.call(thunk).arg(0x1234).run().unwrap().fault.unwrap();
    assert_eq!((fault.cause, fault.pc.0, count.get()), (Cause::BadJump, 0x1234, 1));
    assert_eq!(fault.origin.unwrap().pc.0, thunk + 7);
}

#[test]
fn a_restored_sandbox_calls_again_after_a_fault_and_each_call_has_its_own_limit() {
    let mut sandbox = Sandbox::builder().max_instructions(7).empty(trapbox::Arch::Aarch64).unwrap();
    // 1: subs x0, x0, #1; b.ne 1b; ret
    let countdown = sandbox.load(Code::words("f1000400 54ffffe1 d65f03c0")).unwrap();
    let saved = sandbox.save();
    assert!(matches!(sandbox.call(countdown).arg(4).run().unwrap().outcome, Outcome::Limit { .. }));
    assert!(sandbox.call(countdown).arg(1).run().is_err());
    sandbox.restore(&saved).unwrap();
    let listed = sandbox.call(countdown).arg(3).run().unwrap();
    let sp = sandbox.register("sp").unwrap();
    let plain = sandbox.call(countdown).arg(3).without_steps().run().unwrap();
    assert_eq!((listed.returned(), listed.instructions, listed.steps.len()), (Some(0), 7, 7));
    assert_eq!((plain.returned(), plain.instructions, plain.steps.len()), (Some(0), 7, 0));
    assert_eq!(sandbox.register("sp").unwrap(), sp);
}

#[test]
fn thumb_code_runs_as_thumb_and_is_recognised_where_it_is_not() {
    let arguments = ["--arch", "arm", "--hex", "40 18 70 47", "--arg", "40", "--arg", "2", "--thumb"];
    assert_eq!(call(&arguments).report.returned(), Some(42));
    let report = call(&arguments[..8]).report;
    assert!(report.steps.len() < 5 && report.notes.iter().any(|note| note.contains("--thumb")), "{}", report.text());
}

#[test]
fn a_fault_in_a_constructor_is_the_result_of_the_call() {
    let object = build(Arch::X86_64, "call/functions.c", &["-c", "-DBAD_START"]);
    let run = call(&[object.to_str().unwrap(), "--symbol", "compute", "--stub", "report"]);
    assert_eq!((run.status, run.functions()[0]), (139, "store"));
    assert!(run.report.notes[0].contains("before the call"), "{:?}", run.report.notes);
}

#[test]
fn a_wrong_request_says_what_is_missing() {
    let object = build(Arch::Arm, "call/functions.c", &["-c"]);
    let object = object.to_str().unwrap();
    for (arguments, status, wanted) in [
        (&["--hex", "c3"][..], 125, "--arch"),
        (&["--arch", "x86_64", "--hex", "c3", "--words", "c3"], 125, "exactly one"),
        (&["--arch", "x86_64", "--hex", "90\n 9g"], 125, "line 2, column 2"),
        (&["--arch", "x86_64", "--hex", "c3 {missing}"], 125, "--stub missing"),
        (&["--arch", "arm", "--words", "e12fff1e", "--arg", "0x100000000"], 125, "i64:4294967296"),
        (&[object, "--stub", "report", "--symbol", "comptue"], 125, "the nearest is \"compute\""),
        (&["--arch", "arm", "--raw", object], 125, "is an ELF file"),
        (&["--arch", "arm", "--symbol", "errno"], 125, "is thread-local"),
        (&["--arch", "arm", "--words", "e12fff1e", "--stub", "f(i32,...,f32)"], 125, "C passes an f64"),
        (&[concat!(env!("CARGO_MANIFEST_DIR"), "/Cargo.toml"), "--symbol", "f"], 126, "Cargo.toml"),
        (&["nowhere.o", "--symbol", "f"], 127, "nowhere.o"),
    ] {
        let message = refusal(arguments, status);
        assert!(message.contains(wanted), "{arguments:?}: {message}");
    }
}
