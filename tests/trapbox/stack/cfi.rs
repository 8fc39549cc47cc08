//! The `cfi` check finds each kind of wrong table, and nothing in gcc's.

use trapbox::{Cause, Check, Sandbox};

use super::shapes;
use crate::support::{Arch, Run, assert_snapshot, build};

fn call(arch: Arch, mistake: &str) -> Run {
    let object = build(arch, "stack/tables.S", &["-c", &format!("-D{mistake}")]);
    Run::of("call", &["tables.o", "--symbol", "subject", "--check", "cfi"], object.parent().unwrap())
}

#[test]
fn a_right_table_passes() {
    Arch::ALL.into_iter().for_each(|arch| assert_eq!(call(arch, "NONE").assert_success().report.notes, [""; 0]));
}

#[test]
fn each_mistake_is_found_where_it_first_matters() {
    for arch in Arch::ALL {
        let registers = match arch {
            Arch::Riscv64 => ["sp", "ra", "s1", "sp"],
            Arch::Aarch64 => ["sp", "x30", "x19", "sp"],
            Arch::X86_64 => ["rsp", "rip", "rbx", "rsp"],
            Arch::Arm => ["sp", "lr", "r4", ""],
        };
        let mut text = String::new();
        for (mistake, register) in ["NO_CFA", "NO_RETURN", "NO_SAVE", "NO_EPILOGUE"].into_iter().zip(registers) {
            let run = call(arch, mistake);
            // EXIDX is held only to calls.
            if register.is_empty() {
                run.assert_success();
                continue;
            }
            let fault = run.fault();
            assert_eq!(
                (run.status, fault.cause, fault.register.as_deref()),
                (123, Cause::Cfi, Some(register)),
                "{mistake}@{arch}"
            );
            text += &format!("{mistake}, at {}: {}\n  {}\n", run.report.frames[0], fault.summary, fault.hint);
        }
        assert_snapshot("stack", "cfi", arch, &text);
    }
}

#[test]
fn compiled_code_raises_no_false_alarm() {
    for arch in Arch::ALL {
        let exceptions = build(arch, "stack/exceptions.cc", &["-static"]);
        let shaped = ["chain", "tail", "long_jump", "out_of_handler", "in_thread", "in_libc", "large_switch", "0 2"];
        for (program, args) in
            shaped.map(|args| (shapes(arch, &["-static"]), args)).into_iter().chain([(exceptions, "")])
        {
            let builder = Sandbox::builder().check(Check::Cfi).args(args.split(' '));
            let report = builder.program(program).unwrap().run().unwrap();
            assert!(report.exit_status() == 139 && report.notes.is_empty(), "{args}@{arch}: {}", report.text());
        }
    }
}

#[test]
fn a_misspelt_module_is_named() {
    let builder = Sandbox::builder().cfi_module("shaeps").arg("chain");
    let notes = builder.program(shapes(Arch::Aarch64, &["-static"])).unwrap().run().unwrap().notes;
    assert_eq!(notes[0], "the cfi check ran no code of a module named \"shaeps\"");
}
