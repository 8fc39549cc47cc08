//! The `abi` check.

use trapbox::{Cause, Code, Sandbox};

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
