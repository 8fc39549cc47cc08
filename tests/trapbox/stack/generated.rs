//! Code in anonymous memory, announced in each of the ways that JITs have.

use trapbox::{Report, Sandbox, report::Method};

use super::{frame, names};
use crate::support::{Arch, build};

fn crash(arch: Arch, how: &str, methods: &[Method]) -> Report {
    // EXIDX would need a personality routine.
    let tables = if arch == Arch::Arm { "-g" } else { "-funwind-tables" };
    let flags = ["-DVERSION=1", "-nostdlib", "-static", tables, "-Wl,-e,exported,-Ttext-segment=0x30000000"];
    let code = build(arch, "stack/library.c", &flags);
    let builder = Sandbox::builder().mount(code.parent().unwrap(), "/jit").args(["/jit/library", how]);
    let program = build(arch, "stack/announce.c", &["-DBASE=0x30000000", "-funwind-tables"]);
    builder.unwind(methods.to_vec()).cfi_module("[jit]").program(program).unwrap().run().unwrap()
}

#[test]
fn a_registered_table_leads_through_generated_code() {
    for arch in [Arch::Riscv64, Arch::Aarch64, Arch::X86_64] {
        for (how, expected) in [
            ("table", "callback ? ? main"),
            ("fde", "callback ? ? main"),
            ("none", "callback ?"),
            ("withdrawn", "callback ?"),
        ] {
            let report = crash(arch, how, &[Method::EhFrame]);
            assert_eq!(names(&report.frames), expected, "{how}@{arch}");
            assert_eq!(report.frames[1].module.as_deref(), Some("[jit]"));
            assert_eq!(report.notes.is_empty(), expected.ends_with("main"), "{how}@{arch}: {:?}", report.notes);
        }
    }
}

#[test]
fn gdbs_interface_gives_tables_names_and_lines() {
    for arch in Arch::ALL {
        let frames = crash(arch, "gdb", &[Method::EhFrame, Method::DebugFrame]).frames;
        assert_eq!(names(&frames), "callback folded private_helper exported main", "{arch}");
        let helper = frame(&frames, "private_helper");
        assert_eq!((helper.module.as_deref(), helper.line), (Some("[jit]"), Some(7)));
    }
}

#[test]
fn a_perf_map_gives_names() {
    for arch in Arch::ALL {
        let frames = crash(arch, "perf", &[Method::Recorded]).frames;
        assert_eq!(names(&frames), "callback trace 7 (hot loop) trace 7 (hot loop) main", "{arch}");
    }
}
