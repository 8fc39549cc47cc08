//! Each cause of a fault, with who is to blame. `real::faults` holds the signals to those of real Linux.

use std::{io::Write, path::PathBuf, process::Stdio};

use trapbox::{Cause, Prot, Report, Sandbox};

use crate::support::{Arch, Run, assert_snapshot, build, finish, run, trapbox};

pub fn portable(arch: Arch) -> PathBuf {
    build(arch, "faults/portable.c", &["-O1", "-fno-stack-clash-protection"])
}

fn one_instruction(arch: Arch, text: &str, flags: &[&str], options: &[&str]) -> Run {
    let define = format!("-DINSTRUCTION=\"{text}\"");
    run(options, &build(arch, "faults/one_instruction.c", &[flags, &[&define]].concat()), &[])
}

fn origin(run: &Run) -> Option<&str> {
    run.fault().origin.as_ref()?.function.as_deref()
}

#[test]
fn portable_faults_have_their_cause_and_stack() {
    let cases = [
        ("null_field", Cause::Unmapped),
        ("literal", Cause::Protection),
        ("null_call", Cause::BadJump),
        ("data_call", Cause::NotExecutable),
        ("overflow", Cause::StackOverflow),
        ("trap", Cause::DeliberateTrap),
        ("assertion", Cause::Abort),
    ];
    for arch in Arch::ALL {
        for (name, cause) in cases {
            let run = run(&[], &portable(arch), &[name]);
            assert_eq!(run.fault().cause, cause, "{name}@{arch}");
            assert_snapshot("faults", name, arch, &run.report.snapshot());
        }
    }
}

#[test]
fn other_ways_off_a_stack_are_overflows_too() {
    for arch in Arch::ALL {
        for name in ["huge_frame", "thread_overflow"] {
            assert_eq!(run(&[], &portable(arch), &[name]).fault().cause, Cause::StackOverflow, "{name}@{arch}");
        }
    }
}

#[test]
fn a_use_after_munmap_shows_who_unmapped() {
    for arch in Arch::ALL {
        let run = run(&[], &portable(arch), &["after_munmap"]);
        let last = run.fault().history.last().unwrap();
        assert!(last.what.starts_with("munmap("), "{arch}: {last}");
        assert_eq!(last.by.as_ref().unwrap().function.as_deref(), Some("after_munmap"));
    }
}

#[test]
fn what_follows_a_page_does_not_change_why_arm_code_ran_off_its_end() {
    let push_mov_pop = [0xe92d_4010_u32, 0xe3a0_0000, 0xe8bd_8010];
    let swapped: Vec<u8> = push_mov_pop.into_iter().flat_map(u32::to_be_bytes).collect();
    for (code, cause) in [(&swapped[..], Cause::ByteOrder), (&[], Cause::Undefined)] {
        for length in [4096, 8192] {
            let (mut sandbox, page) = (Sandbox::new(trapbox::Arch::Arm).unwrap(), 0x4000_0000);
            sandbox.map_at(page, length, Prot::ReadWrite).unwrap();
            sandbox.write(page, code).unwrap();
            sandbox.protect(page, 4096, Prot::ReadExecute).unwrap();
            let report = sandbox.call(page).run().unwrap();
            let fault = report.fault.as_ref().unwrap();
            assert_eq!((fault.cause, fault.pc.0), (cause, page + 4096), "{}", report.text());
        }
    }
}

#[test]
fn a_jump_into_an_empty_page_blames_the_jump() {
    for arch in Arch::ALL {
        let run = run(&[], &portable(arch), &["empty_page"]);
        assert_eq!(origin(&run), Some("dispatch"), "{arch}");
        assert_eq!(run.fault().summary, "jumped into zeros", "{arch}");
    }
}

#[test]
fn a_bad_pointer_is_no_more_than_that() {
    for arch in Arch::ALL {
        // arm's stripped C library has ARM code after Thumb functions.
        assert_eq!(run(&[], &portable(arch), &["null_copy"]).fault().cause, Cause::Unmapped, "{arch}");
        assert!(run(&[], &portable(arch), &["failed_mmap"]).fault().hint.contains("MAP_FAILED"), "{arch}");
    }
}

fn lookalike(arch: Arch, name: &str) -> Run {
    run(&["--max-instructions", "1e6"], &build(arch, "faults/lookalikes.c", &["-O1"]), &[name])
}

#[test]
fn a_fault_is_not_taken_for_one_that_it_resembles() {
    let cases = [
        ("terminate_worker", Cause::Abort, "the program aborted; see"),
        ("panic", Cause::Abort, "the program aborted; see"),
        ("double_free", Cause::Abort, "heap damaged"),
        ("return_to_writable", Cause::NotExecutable, "was executable when the call"),
        ("patched_function", Cause::NotExecutable, "this is a function"),
        ("protected_variable", Cause::Protection, "the last mprotect"),
        ("guard_above_stack", Cause::Protection, "guard page"),
        ("wiped_code", Cause::Unmapped, "null"),
        ("across_mappings", Cause::DeliberateTrap, "deliberate"),
        ("code_in_array", Cause::DeliberateTrap, "deliberate"),
        ("before_null", Cause::Unmapped, "8 bytes before a null pointer"),
        ("overflow_with_handler", Cause::StackOverflow, "recursion"),
        ("overflow_in_coroutine", Cause::StackOverflow, "the thread's stack"),
    ];
    for arch in Arch::ALL {
        let sandbox = || trapbox::Sandbox::builder().max_instructions(10_000_000);
        let program = build(arch, "faults/lookalikes.c", &["-O1"]);
        for (name, cause, words) in cases {
            let fault = sandbox().arg(name).program(&program).unwrap().run().unwrap().fault.expect(name);
            let said = format!("{}; {}", fault.summary, fault.hint);
            assert!(fault.cause == cause && said.contains(words), "{name}@{arch}: {}: {said}", fault.cause);
        }
    }
}

#[test]
fn a_string_that_was_called_is_blamed_and_not_the_load_that_it_spells() {
    for arch in [Arch::Riscv64, Arch::Aarch64] {
        let run = lookalike(arch, "string_call");
        assert_eq!(
            (run.fault().summary.as_str(), origin(&run)),
            ("ran the data of `.rodata` as code", Some("dispatch"))
        );
    }
}

#[test]
fn a_core_of_a_call_to_data_has_the_same_cause_without_the_branch() {
    let (program, core) = (portable(Arch::Aarch64), tempfile::NamedTempFile::new().unwrap());
    let live = run(&["--core", core.path().to_str().unwrap()], &program, &["data_call"]);
    let explained = finish(trapbox().args(["explain", "--format", "json", "--exe"]).arg(program).arg(core.path()));
    assert_eq!(Report::from_json(&explained.stdout).unwrap().fault.unwrap().cause, live.fault().cause);
}

#[test]
fn only_an_exception_is_called_one() {
    let program = build(Arch::Aarch64, "faults/terminate.cc", &["-O1"]);
    for (way, words) in [("uncaught", "not caught"), ("direct", "std::terminate"), ("pure", "pure virtual")] {
        assert!(run(&[], &program, &[way]).fault().summary.contains(words), "{way}");
    }
}

#[test]
fn code_on_the_stack_has_only_its_own_writes_in_its_history() {
    let run = lookalike(Arch::Riscv64, "code_on_stack");
    let last_writer = run.fault().history.iter().rfind(|event| event.what.starts_with("write")).unwrap();
    assert_eq!(last_writer.by.as_ref().unwrap().function.as_deref(), Some("copy"));
}

#[test]
fn a_pointer_that_is_not_canonical_is_shown() {
    assert_eq!(lookalike(Arch::X86_64, "wild_pointer").fault().address.unwrap().0, 0x4141_4141_4141_4141);
    let movaps =
        Run::of("call", &["--arch", "x86_64", "--hex", "0f 28 07 c3", "--arg", "0x4141414141414141"], ".".as_ref());
    assert_eq!((movaps.fault().cause, movaps.fault().address.unwrap().0), (Cause::Unmapped, 0x4141_4141_4141_4141));
}

#[test]
fn generated_arm_code_is_judged_in_the_mode_that_ran_it() {
    assert_eq!(lookalike(Arch::Arm, "both_modes").fault().cause, Cause::Unmapped);
    let endless = lookalike(Arch::Arm, "endless_in_wrong_mode");
    assert!(endless.status == 124 && endless.report.notes.iter().any(|note| note.contains("entered in Thumb state")));
    // push {r4, lr}; cmp r0, r0; bne 1f; pop.w {r4, lr}; b.w far; 1: bl far
    let no_return = ["--arch", "arm", "--thumb", "--words", "b510 4280 d103 e8bd 4010 f7b3 bbc6 f7b3 fa7a"];
    assert_eq!(Run::of("call", &no_return, ".".as_ref()).fault().cause, Cause::BadJump);
}

#[test]
fn no_cpu_is_recommended_that_would_not_run_it_either() {
    let run = Run::of("call", &["--arch", "x86_64", "--hex", "c5 f5 fe c2 c3"], ".".as_ref());
    assert!(run.fault().hint.ends_with("x86-64-v3 has it, but trapbox doesn't emulate it"), "{}", run.fault().hint);
}

#[test]
fn a_stripped_programs_snapshot_claims_no_recursion() {
    let program = build(Arch::Aarch64, "faults/portable.c", &["-O1", "-s"]);
    assert!(!run(&[], &program, &["child"]).report.snapshot().contains("recursion"));
}

#[test]
fn a_trap_in_generated_code_and_swapped_bytes_are_told_apart() {
    let cause = |arch, hex| Run::of("call", &["--arch", arch, "--hex", hex], ".".as_ref()).fault().cause;
    assert_eq!(cause("aarch64", "8b010000 d65f03c0"), Cause::ByteOrder);
    assert_eq!(cause("aarch64", "000020d4 c0035fd6"), Cause::DeliberateTrap);
    assert_eq!(cause("x86_64", "90 0f 0b c3"), Cause::DeliberateTrap);
}

#[test]
fn the_instruction_limit_is_exact() {
    for arch in Arch::ALL {
        let run = run(&["--max-instructions", "1000003"], &portable(arch), &["spin"]);
        assert_eq!((run.status, run.report.instructions), (124, 1_000_003));
        assert_snapshot("faults", "spin", arch, &run.report.snapshot());
    }
}

#[test]
fn each_limit_names_the_option_that_raises_it() {
    for (option, amount) in [("--max-instructions", "9"), ("--max-descriptors", "0"), ("--max-processes", "1")] {
        let text = run(&[option, amount], &portable(Arch::Arm), &["child"]).report.text();
        assert!(text.ends_with(&format!("raise {option}\n")), "{text}");
    }
}

#[test]
fn a_childs_crash_is_diagnosed_though_the_parent_succeeds() {
    for arch in Arch::ALL {
        let run = run(&[], &portable(arch), &["child"]).assert_success();
        assert!(run.report.notes.iter().any(|note| note.contains("SIGSEGV") && note.contains("bad-jump")));
        assert_snapshot("faults", "child", arch, &run.report.snapshot());
    }
}

#[test]
fn replay_sees_the_same_input_and_repeats_no_output() {
    let mut command = trapbox();
    command.args(["run", "--format", "json"]).arg(portable(Arch::Aarch64)).arg("echo");
    let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    child.stdin.take().unwrap().write_all(b"one\ncrash\n").unwrap();
    let output = child.wait_with_output().unwrap();
    assert_eq!(output.stdout, b"one\ncrash\n");
    let report = Report::from_json(&String::from_utf8(output.stderr).unwrap()).unwrap();
    assert_eq!(report.fault.unwrap().origin.unwrap().function.as_deref(), Some("dispatch"));
}

#[test]
fn a_missing_extension_is_named_with_the_way_out() {
    let cases = [
        (Arch::Aarch64, "ldaddal w1, w0, [sp]", "-march=armv8.1-a", "cortex-a72", "lse", "neoverse-n1"),
        (Arch::Riscv64, "sh1add a0, a0, a1", "-march=rv64gc_zba", "rv64gc", "zba", "rva22"),
        (Arch::Arm, "vadd.i32 q0, q0, q1", "-mfpu=neon", "armv7-a", "neon", "cortex-a9"),
        (Arch::X86_64, "popcnt %%eax, %%eax", "-O2", "x86-64-v1", "popcnt", "x86-64-v2"),
    ];
    for (arch, text, flag, cpu, extension, better) in cases {
        let run = one_instruction(arch, text, &[flag], &["--cpu", cpu]);
        assert_eq!(run.fault().extension.as_deref(), Some(extension));
        assert!(run.fault().hint.contains(better), "{}", run.fault().hint);
        assert_snapshot("faults", "missing_extension", arch, &run.report.snapshot());
        one_instruction(arch, text, &[flag], &["--cpu", better]).assert_success();
    }
}

#[test]
fn privileged_and_undefined_instructions_are_told_apart() {
    let cases = [
        (Arch::Riscv64, "rdcycle a0", ".4byte 0xffffffff"),
        (Arch::Aarch64, "mrs x0, sctlr_el1", ".inst 0xffffffff"),
        (Arch::Arm, "mrc p15, 0, r0, c1, c0, 0", ".inst.w 0xffffffff"),
        (Arch::X86_64, "hlt", ".byte 0x06"),
    ];
    for (arch, privileged, undefined) in cases {
        assert_eq!(one_instruction(arch, privileged, &[], &[]).fault().cause, Cause::Privileged, "{arch}");
        assert_eq!(one_instruction(arch, undefined, &[], &[]).fault().cause, Cause::Undefined, "{arch}");
    }
}

#[test]
fn a_valid_instruction_that_is_not_emulated_is_not_the_guests_fault() {
    let run = one_instruction(Arch::X86_64, "vpaddd %%zmm2, %%zmm1, %%zmm0", &[], &["--cpu", "x86-64-v4"]);
    assert_eq!((run.status, run.fault().cause), (125, Cause::NotEmulated));
    // pushf; or dword [rsp], 0x100; popf; nop; ret
    let stepping = Run::of("call", &["--arch", "x86_64", "--hex", "9c 81 0c 24 00 01 00 00 9d 90 c3"], ".".as_ref());
    assert!(stepping.fault().summary.contains("trap flag"), "{}", stepping.fault().summary);
}

#[test]
fn a_jump_into_the_middle_of_an_instruction_is_no_deliberate_trap() {
    let run = run(&[], &build(Arch::X86_64, "faults/middle.c", &[]), &[]);
    assert_eq!((run.fault().cause, origin(&run)), (Cause::Undefined, Some("dispatch")));
    assert!(run.fault().summary.contains("middle of `mov"), "{}", run.fault().summary);
}

#[test]
fn a_division_says_which_way_it_failed() {
    let program = build(Arch::X86_64, "faults/divide.c", &[]);
    assert_eq!(run(&[], &program, &["1", "0"]).fault().summary, "integer division by zero");
    assert!(run(&[], &program, &["-2147483648", "-1"]).fault().summary.starts_with("the quotient"));
    assert_eq!(run(&[], &build(Arch::Arm, "faults/divide.c", &[]), &["1", "0"]).fault().cause, Cause::Divide);
}

#[test]
fn a_lost_thumb_bit_blames_the_branch() {
    let run = run(&[], &build(Arch::Arm, "faults/lost_thumb_bit.c", &[]), &[]);
    assert_eq!((run.fault().cause, origin(&run)), (Cause::WrongMode, Some("dispatch")));
}

#[test]
fn branch_protection_blames_the_branch_or_the_authentication() {
    for (target, cause, culprit) in
        [("no_pad", Cause::BranchTarget, "dispatch"), ("bad_sign", Cause::PointerAuth, "bad_sign")]
    {
        let flags = ["-static", "-nostdlib", "-mbranch-protection=standard", &format!("-DTARGET={target}")];
        let program = build(Arch::Aarch64, "faults/branch_protection.c", &flags);
        let guarded = run(&["--cpu", "max"], &program, &[]);
        assert_eq!((guarded.fault().cause, origin(&guarded)), (cause, Some(culprit)));
        run(&[], &program, &[]).assert_success();
    }
}
