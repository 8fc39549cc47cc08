//! `--core`, as gdb and `trapbox explain` read it.

use std::os::unix::fs::MetadataExt;

use trapbox::Report;

use crate::{
    gdb::{assert_in_order, gdb, subject},
    support::{Arch, finish, trapbox},
};

#[test]
fn a_core_holds_threads_registers_memory_and_files() {
    for (arch, argument) in Arch::ALL.into_iter().zip(["$fa0.double", "$d0.f", "$d0", "$xmm0.v2_double[0]"]) {
        let (program, folder) = (subject(arch), tempfile::tempdir().unwrap());
        let core = folder.path().join("core");
        assert_eq!(finish(trapbox().args(["run", "--core"]).args([&core, &program]).arg("core")).status, 139);
        assert!(core.metadata().unwrap().blocks() * 512 < 8 << 20, "{arch}: untouched memory takes no room");

        let sysroot = if Arch::host() == Some(arch) { "/".to_owned() } else { format!("/usr/{}", arch.triple()) };
        #[rustfmt::skip]
        let said = gdb(Some(&program), &[
            &format!("set sysroot {sysroot}"), &format!("core-file {}", core.display()), "backtrace", &format!("print {argument}"),
            "print vast[5000] + vast[vast_size / 2] + vast[vast_size - 1]", "print $_siginfo._sifields._sigfault.si_addr",
            "info auxv", "info proc mappings", "thread 2", "backtrace",
        ]);
        #[rustfmt::skip]
        assert_in_order(&said, &[
            "signal SIGSEGV", "crash_with", "in crash_among_threads", "in main", "$1 = 2.25", "$2 = 33", "$3 = (void *) 0x10",
            "AT_ENTRY", "libc.so.6", "in sleeper",
        ]);

        let explained = finish(trapbox().args(["explain", "--format", "json"]).arg(&core).arg("--exe").arg(&program));
        let report = Report::from_json(&explained.stdout).unwrap_or_else(|_| panic!("{explained:?}"));
        assert_eq!(report.frames[0].function.as_deref(), Some("crash_with"), "{arch}");
        assert_eq!((report.threads.len(), report.fault.unwrap().address.unwrap().0), (2, 16), "{arch}");
    }
}

#[test]
fn only_a_crash_or_a_stop_replaces_the_file() {
    let (program, folder) = (subject(Arch::Aarch64), tempfile::tempdir().unwrap());
    let core = folder.path().join("core");
    let is_written = |options: &[&str], mode| {
        std::fs::write(&core, "old").unwrap();
        finish(trapbox().arg("run").args(options).arg("--core").args([&core, &program]).arg(mode));
        std::fs::read(&core).unwrap().starts_with(b"\x7fELF")
    };
    assert!(!is_written(&[], "count"));
    assert!(is_written(&[], "child"));
    assert!(is_written(&["--stop-at", "1000"], "count"));

    let refused =
        finish(trapbox().args(["run", "--core"]).arg(folder.path().join("no/core")).arg(&program).arg("count"));
    assert!(
        refused.status == 125 && refused.stdout.is_empty() && refused.stderr.contains("can't write"),
        "{refused:?}"
    );
}
