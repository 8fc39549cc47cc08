//! The `abi` check.

use std::{cell::Cell, fs, rc::Rc};

use trapbox::{Arg, Cause, Check, Code, Report, Sandbox};

use crate::{
    call::{call, thunk},
    support::{Arch, build, public, run},
};

/// The register at fault, with the offsets of the branch and of the origin; `None` for a clean return.
fn verdict(arch: Arch, words: &str) -> Option<(String, u64, u64)> {
    let mut sandbox = Sandbox::new(public(arch)).unwrap();
    sandbox.stub("target", 0).unwrap();
    let start = sandbox.load(Code::words(words)).unwrap();
    let report = sandbox.call(start).run().unwrap();
    let fault = report.fault.clone()?;
    assert_eq!((fault.cause, report.exit_status()), (Cause::Abi, 123), "{}", report.text());
    Some((fault.register.unwrap(), fault.pc.0 - start, fault.origin.unwrap().pc.0 - start))
}

#[test]
fn a_violation_names_the_register_and_its_last_write() {
    for (arch, words, register, branch, origin) in [
        // li s1, 0; nop; ret
        (Arch::Riscv64, "00000493 00000013 00008067", "s1", 8, 0),
        // nop; fmv.d.x fs0, zero; ret
        (Arch::Riscv64, "00000013 f2000453 00008067", "fs0", 8, 4),
        // li gp, 0; ret
        (Arch::Riscv64, "00000193 00008067", "gp", 4, 0),
        // li tp, 0; ret
        (Arch::Riscv64, "00000213 00008067", "tp", 4, 0),
        // addi sp, sp, -16; ret
        (Arch::Riscv64, "ff010113 00008067", "sp", 4, 0),
        // fmov d8, xzr; ret
        (Arch::Aarch64, "9e6703e8 d65f03c0", "d8", 4, 0),
        // mov x9, lr; bl 1f; ret x9; 1: mov x19, #0; ret
        (Arch::Aarch64, "aa1e03e9 94000002 d65f0120 d2800013 d65f03c0", "x19", 8, 12),
        // mov x19, #0; mov x9, lr; bl 1f; ret x9; 1: mov x10, x19; mov x19, #1; mov x19, x10; ret
        (Arch::Aarch64, "d2800013 aa1e03e9 94000002 d65f0120 aa1303ea d2800033 aa0a03f3 d65f03c0", "x19", 12, 0),
        // push {r4, lr}; pop {r5, pc}
        (Arch::Arm, "e92d4010 e8bd8020", "r5", 4, 4),
        // push {lr}; ldr ip, [pc, #4]; blx ip; pop {pc}
        (Arch::Arm, "e52de004 e59fc004 e12fff3c e49df004 {target}", "sp", 8, 0),
        // xor %ebx, %ebx; ret
        (Arch::X86_64, "31 db c3", "rbx", 2, 0),
        // std; ret
        (Arch::X86_64, "fd c3", "rflags", 1, 0),
        // push %rax; std; call *target(%rip)
        (Arch::X86_64, "50 fd ff 15 00 00 00 00 {target}", "rflags", 2, 1),
        // movabs $target, %rax; call *%rax; ret
        (Arch::X86_64, "48 b8 {target} ff d0 c3", "rsp", 10, 10),
    ] {
        assert_eq!(verdict(arch, words), Some((register.to_owned(), branch, origin)), "{arch}: {words}");
    }
}

#[test]
fn what_the_convention_allows_passes() {
    for arch in Arch::ALL {
        assert_eq!(verdict(arch, thunk(arch)), None, "{arch}");
    }
    // mov v8.d[1], x30; mov x18, #1; ret
    assert_eq!(verdict(Arch::Aarch64, "4e181fc8 d2800032 d65f03c0"), None);
}

#[test]
fn floating_point_state_that_is_left_behind_is_named() {
    let report = |arch: Arch, words| call(&["--arch", arch.name(), "--words", words]).report;
    for (arch, words, note) in [
        // fsrmi 1; ret
        (Arch::Riscv64, "0020d073 00008067", "fcsr went from 0x0 to 0x20"),
        // mov x0, #0xc00000; msr fpcr, x0; ret
        (Arch::Aarch64, "d2a01800 d51b4400 d65f03c0", "fpcr went from 0x0 to 0xc00000"),
        // mov r0, #0xc00000; vmsr fpscr, r0; bx lr
        (Arch::Arm, "e3a00503 eee10a10 e12fff1e", "fpscr went from 0x0 to 0xc00000"),
        // push $0x7f80; ldmxcsr (%rsp); pop %rax; ret
        (Arch::X86_64, "68 80 7f 00 00 0f ae 14 24 58 c3", "mxcsr went from 0x1f80 to 0x7f80"),
        // fld1; ret
        (Arch::X86_64, "d9 e8 c3", "only for a long double"),
    ] {
        let report = report(arch, words);
        assert!(report.exit_status() == 0 && report.notes[0].contains(note), "{}", report.text());
    }
    // An invalid operation sets a flag, which is no mode: divsd %xmm0, %xmm0; ret
    assert_eq!(report(Arch::X86_64, "f2 0f 5e c0 c3").notes, [""; 0]);
    // pxor %mm0, %mm0; ret
    assert!(report(Arch::X86_64, "0f ef c0 c3").fault.unwrap().hint.contains("emms"));
}

#[test]
fn generated_code_in_a_program_is_checked_where_it_is_entered_and_left() {
    for (arch, saved, sp) in [
        (Arch::Riscv64, "s3", "sp"),
        (Arch::Aarch64, "x21", "sp"),
        (Arch::Arm, "r6", "sp"),
        (Arch::X86_64, "r13", "rsp"),
    ] {
        let program = build(arch, "call/careless.c", &[]);
        assert_eq!(run(&["--check", "abi"], &program, &["none"]).assert_success().stdout, "clean\n", "{arch}");
        for (mistake, register) in [("clobber", saved), ("misalign", sp)] {
            let run = run(&["--check", "abi"], &program, &[mistake]);
            assert_eq!((run.status, run.fault().register.as_deref()), (123, Some(register)), "{arch} {mistake}");
            assert_eq!(run.fault().origin.as_ref().unwrap().module.as_deref(), Some("[jit]"), "{arch} {mistake}");
            assert_eq!(run.functions()[..3], ["?", "through", "main"], "{arch} {mistake}");
        }
    }
}

/// The register at fault; `None` for a return.
#[track_caller]
fn blamed(report: &Report) -> Option<&str> {
    let is_abi = report.fault.as_ref().is_some_and(|fault| fault.cause == Cause::Abi);
    assert_eq!((report.exit_status(), &report.notes[..]), (if is_abi { 123 } else { 0 }, &[][..]), "{}", report.text());
    report.fault.as_ref()?.register.as_deref()
}

#[test]
fn a_value_that_a_callee_may_overwrite_does_not_survive_a_stub() {
    let functions = ["integer", "nonzero", "saved", "link", "float", "below_sp", "flags", "upper_half"];
    for (arch, registers) in [
        (Arch::Riscv64, &["t3", "t3", "t3", "t3", "ft3", "sp"][..]),
        (Arch::Aarch64, &["x9", "x9", "x9", "x9", "v16", "sp", "pstate", "v8"]),
        (Arch::Arm, &["r2", "r2", "r2", "r2", "d7", "sp", "cpsr"]),
        (Arch::X86_64, &["r10", "r10", "r10", "r10", "xmm9", "rsp", "rflags"]),
    ] {
        let object = build(arch, "call/unspecified.S", &["-c"]);
        let report = |builder: trapbox::Builder, function: &str| {
            builder.stub("cb", 2).files([&object]).unwrap().call(function).arg(40).run().unwrap()
        };
        assert_eq!(report(Sandbox::builder(), "correct").returned(), Some(42), "{arch}");
        for (function, register) in functions.into_iter().zip(registers) {
            assert_eq!(report(Sandbox::builder().no_check(Check::Abi), function).returned(), Some(42));
            let report = report(Sandbox::builder(), function);
            assert_eq!(blamed(&report), Some(*register), "{arch} {function}");
            assert_eq!(report.fault.unwrap().origin.unwrap().function.as_deref(), Some(function), "{arch}");
        }
    }
}

#[test]
fn narrow_values_have_the_form_that_each_convention_gives_them() {
    // push %rax; call *cb(%rip); ...; pop %rcx; ret
    let (widens_result, extends_result) =
        ("50 ff 15 05 00 00 00 48 ff c0 59 c3 {cb}", "50 ff 15 04 00 00 00 48 98 59 c3 {cb}");
    // auipc t1, 0; ld t1, 16(t1); jr t1
    let tail_call = "00000317 01033303 00030067 00000013 {cb}";
    for (arch, words, options, register) in [
        // add a0, a0, a1, and addw
        (Arch::Riscv64, "00b50533 00008067", "--arg i32:0x7fffffff --arg i32:1 --returns i32", Some("a0")),
        (Arch::Riscv64, "00b5053b 00008067", "--arg i32:0x7fffffff --arg i32:1 --returns u32", None),
        (Arch::Riscv64, "00008067", "--arg 0x80000000 --returns u32", Some("a0")),
        (Arch::Riscv64, "00008067", "--arg 0x80 --returns i8", Some("a0")),
        (Arch::Riscv64, "00008067", "--arg 0x80 --returns u8", None),
        (Arch::Riscv64, tail_call, "--arg 0x80000000 --stub cb(i32)", Some("a0")),
        // fmv.d.x fa0, a0, and fmv.w.x
        (Arch::Riscv64, "f2050553 00008067", "--arg 0x3f800000 --returns f32", Some("fa0")),
        (Arch::Riscv64, "f0050553 00008067", "--arg 0x3f800000 --returns f32", None),
        (Arch::Riscv64, tail_call, "--arg f64:1 --stub cb(f32)", Some("fa0")),
        (Arch::Arm, "e12fff1e", "--arg 0x10000 --returns u16", Some("r0")),
        (Arch::Arm, "e12fff1e", "--arg -2 --returns i16", None),
        (Arch::Aarch64, "d65f03c0", "--arg 0x100000080 --returns i8", None),
        // add x0, x0, x1
        (Arch::Aarch64, "8b010000 d65f03c0", "--arg 1 --arg i32:2", Some("x1")),
        (Arch::Aarch64, "8b010000 d65f03c0", "--arg 1 --arg i32:2 --returns i32", None),
        (Arch::Aarch64, "8b010000 d65f03c0", "--arg 1 --arg u8:2 --returns i32", Some("x1")),
        // add x0, x0, w1, sxtw
        (Arch::Aarch64, "8b21c000 d65f03c0", "--arg 1 --arg i32:-2", None),
        // ldrb w0, [x0, x1]
        (Arch::Aarch64, "38616800 d65f03c0", "--arg str:abc --arg i32:1 --returns u8", Some("x1")),
        // str x1, [x0]
        (Arch::Aarch64, "f9000001 d65f03c0", "--arg buf:8 --arg i32:1 --returns void", Some("x1")),
        // An `int` that is only passed on needs no --returns.
        (Arch::Aarch64, "d65f03c0", "--arg i32:1", None),
        (Arch::Aarch64, "d65f03c0", "--arg i32:1 --returns i64", Some("x0")),
        (Arch::Aarch64, "58000050 d61f0200 {cb}", "--stub cb=i32:1", None),
        (Arch::Aarch64, "58000050 d61f0200 {cb}", "--arg u32:1 --stub cb(i64)", Some("x0")),
        // mov %rdi, %rax, and mov %edi, %eax
        (Arch::X86_64, "48 89 f8 c3", "--arg i32:-1 --returns i64", Some("rdi")),
        (Arch::X86_64, "89 f8 c3", "--arg i8:-1 --returns i32", None),
        // mov 8(%rsp), %rax
        (Arch::X86_64, "48 8b 44 24 08 c3", &format!("{}--arg i32:1", "--arg 0 ".repeat(6)), Some("rsp")),
        (Arch::X86_64, widens_result, "--stub cb=i32:1", Some("rax")),
        (Arch::X86_64, extends_result, "--stub cb=i32:1", None),
    ] {
        let arguments: Vec<_> =
            ["--arch", arch.name(), "--words", words].into_iter().chain(options.split(' ')).collect();
        assert_eq!(blamed(&call(&arguments).report), register, "{arch}: {words} {options}");
    }
}

#[test]
fn a_second_run_repeats_no_closure_output_or_write() {
    for arch in Arch::ALL {
        let (folder, count) = (tempfile::tempdir().unwrap(), Rc::new(Cell::new(0)));
        let builder = Sandbox::builder().mount_writable(folder.path(), "/out").stub("cb", ());
        let mut sandbox = builder.files([build(arch, "call/effects.c", &["-c"])]).unwrap();
        let counter = Rc::clone(&count);
        sandbox.stub_with("cb", move |_, _| Ok(counter.replace(counter.get() + 1))).unwrap();
        for number in 0..2 {
            let report = sandbox.call("append").arg("/out/log").run().unwrap();
            assert_eq!((blamed(&report), &report.stdout), (None, &format!("wrote {number}\n")), "{arch}");
        }
        assert_eq!((count.get(), fs::read_to_string(folder.path().join("log")).unwrap()), (2, "0\n1\n".to_owned()));
        assert_eq!(blamed(&sandbox.call("copy_padding").arg(Arg::Buffer(16)).run().unwrap()), None, "{arch}");
    }
}

#[test]
fn what_a_closure_sets_is_kept_and_what_raw_code_stores_is_compared() {
    // str x30, [sp, #-16]!; ldr x16, 1f; blr x16; ldr x30, [sp], #16; str x1, [x19]; ret; 1:
    let words = "f81f0ffe 580000b0 d63f0200 f84107fe f9000261 d65f03c0 {cb}";
    for (set, register) in [("x1", None), ("x2", Some("x1"))] {
        let mut sandbox = Sandbox::new(trapbox::Arch::Aarch64).unwrap();
        sandbox.stub_with("cb", move |guest, _| guest.set_register(set, 7)).unwrap();
        let (code, data) =
            (sandbox.load(Code::words(words)).unwrap(), sandbox.map(8, trapbox::Prot::ReadWrite).unwrap());
        sandbox.set_register("x19", data).unwrap();
        assert_eq!(blamed(&sandbox.call(code).run().unwrap()), register);
    }
}

#[test]
fn float_registers_are_saved_as_far_as_a_riscv_objects_convention_says() {
    for (abi, careless) in [("-mabi=lp64", None), ("-mabi=lp64f", Some("fs0")), ("-mabi=lp64d", Some("fs0"))] {
        let object = build(Arch::Riscv64, "call/many_floats.c", &["-c", "-fasynchronous-unwind-tables", abi]);
        let report =
            |builder: trapbox::Builder, function: &str| builder.files([&object]).unwrap().call(function).run().unwrap();
        assert_eq!(report(Sandbox::builder().check(Check::Cfi), "busy").returned(), Some(7), "{abi}");
        assert_eq!(blamed(&report(Sandbox::builder(), "careless")), careless, "{abi}");
    }
}
