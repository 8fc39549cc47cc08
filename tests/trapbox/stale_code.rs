//! What flushes code, and what only seems to. The verdicts follow Linux's sources and the architecture manuals.

use trapbox::Cause;

use crate::support::{Arch, Run, build, run};

const INCOHERENT: [Arch; 3] = [Arch::Riscv64, Arch::Aarch64, Arch::Arm];

fn patching(arch: Arch, options: &[&str], way: &str) -> Run {
    run(options, &build(arch, "jit/patching.c", &["-static"]), &[way])
}

#[track_caller]
fn assert_fresh(arch: Arch, options: &[&str], way: &str) {
    let run = patching(arch, options, way);
    assert_eq!((run.status, &*run.stdout), (0, "2\n"), "{way}@{arch} {options:?}\n{}", run.report.text());
}

/// `reason` is a part of one of the fault's details.
#[track_caller]
fn assert_stale(arch: Arch, options: &[&str], way: &str, reason: &str) {
    let run = patching(arch, options, way);
    assert_eq!(run.status, 123, "{way}@{arch} {options:?}");
    assert_eq!(run.fault().cause, Cause::StaleCode, "{way}@{arch}");
    assert!(run.fault().details.iter().any(|line| line.contains(reason)), "{way}@{arch}\n{}", run.report.text());
}

#[test]
fn a_thread_must_flush_a_branch_that_it_retargets() {
    for arch in INCOHERENT {
        assert_stale(arch, &[], "own-branch", "may still hold");
        assert_stale(arch, &[], "own-branch-beside-a-thread", "may still hold");
        assert_stale(arch, &[], "never-flushed", "thread 101 ran");
    }
}

#[test]
fn other_threads_may_run_a_live_patch_before_its_flush() {
    for seed in ["0", "1", "2"] {
        for arch in INCOHERENT {
            assert_fresh(arch, &["--seed", seed], "live-branch");
            assert_fresh(arch, &["--seed", seed], "flushed-later");
        }
        assert_fresh(Arch::Riscv64, &["--seed", seed], "live-load");
    }
}

#[test]
fn arm_allows_no_live_patch_of_an_ordinary_instruction() {
    let statuses = ["0", "1", "2", "3"].map(|seed| patching(Arch::Aarch64, &["--seed", seed], "live-load").status);
    assert!(statuses.contains(&123), "{statuses:?}");
}

#[test]
fn an_instruction_that_does_nothing_in_either_version_needs_no_flush() {
    for arch in INCOHERENT {
        assert_fresh(arch, &[], "idle");
    }
}

#[test]
fn linux_flushes_a_written_file_only_as_it_maps_it() {
    for arch in INCOHERENT {
        assert_stale(arch, &[], "pwrite", "a syscall wrote to the file");
        for way in ["pwrite-and-map-again", "pwrite-and-mprotect", "truncate"] {
            assert_fresh(arch, &[], way);
        }
    }
}

#[test]
fn a_page_of_a_host_file_is_cached_before_its_first_write() {
    let folder = tempfile::tempdir().unwrap();
    // li a0, 1; ret
    std::fs::write(folder.path().join("code"), [0x0010_0513_u32, 0x8067].map(u32::to_le_bytes).concat()).unwrap();
    let program = build(Arch::Riscv64, "jit/patching.c", &["-static"]);
    let run = Run::of("run", &[program.to_str().unwrap(), "pwrite-to-a-host-file"], folder.path());
    assert_eq!((run.status, run.fault().cause), (123, Cause::StaleCode));
}

#[test]
fn a_page_that_is_present_before_its_code_is_not_flushed_again() {
    for arch in INCOHERENT {
        assert_fresh(arch, &[], "untouched-view");
        for way in ["populated-view", "locked-view", "populated-private", "faulted-around"] {
            assert_stale(arch, &[], way, "may still hold");
        }
    }
}

#[test]
fn linux_flushes_a_large_page_once() {
    assert_fresh(Arch::Aarch64, &[], "second-function");
    for size in ["16K", "64K"] {
        assert_stale(Arch::Aarch64, &["--page-size", size], "second-function", "zeros");
    }
}

#[test]
fn a_virtually_indexed_cache_is_flushed_only_at_the_address_named() {
    for (arch, cpu) in [(Arch::Aarch64, "cortex-a53"), (Arch::Arm, "cortex-a9")] {
        assert_stale(arch, &["--cpu", cpu], "writable-view-flushed", "virtually indexed");
        assert_fresh(arch, &["--cpu", cpu], "flushed-by-child");
    }
    for arch in INCOHERENT {
        assert_fresh(arch, &[], "writable-view-flushed");
    }
    assert_fresh(Arch::Aarch64, &["--cpu", "cortex-a53", "--page-size", "64K"], "writable-view-flushed");
}

#[test]
fn a_flush_reaches_other_processes_only_on_arm() {
    assert_fresh(Arch::Aarch64, &[], "flushed-by-child");
    assert_fresh(Arch::Arm, &[], "flushed-by-child");
    assert_stale(Arch::Riscv64, &[], "flushed-by-child", "another process");
    assert_stale(Arch::Riscv64, &[], "child", "another process");
}

#[test]
fn fence_i_counts_only_where_the_thread_stays_or_has_asked() {
    assert_stale(Arch::Riscv64, &[], "fence.i", "fence.i");
    for way in ["pinned fence.i", "prctl fence.i", "local", "pinned thread fence.i"] {
        assert_fresh(Arch::Riscv64, &[], way);
    }
    for way in ["prctl thread fence.i", "thread local"] {
        assert_stale(Arch::Riscv64, &[], way, "for itself alone");
    }
}

#[test]
fn a_flush_needs_all_its_barriers() {
    assert_fresh(Arch::Aarch64, &[], "dc cvau, %0; dsb ish; ic ivau, %0; dsb ish; isb");
    assert_fresh(Arch::Aarch64, &[], "dc civac, %0; dsb sy; ic ivau, %0; dsb sy; isb");
    assert_fresh(Arch::Aarch64, &[], "syscall-for-isb");
    for (way, reason) in [
        ("dc cvau, %0; ic ivau, %0; dsb ish; isb", "no dsb completed dc cvau"),
        ("dc cvau, %0; dmb ish; ic ivau, %0; dsb ish; isb", "no dsb completed dc cvau"),
        ("dc cvau, %0; dsb ishst; ic ivau, %0; dsb ish; isb", "no dsb completed dc cvau"),
        ("dc cvau, %0; dsb ish; ic ivau, %0; isb", "no dsb has completed ic ivau"),
        ("dc cvau, %0; dsb ish; ic ivau, %0; dsb ish", "no isb"),
        ("dc cvau, %0; dsb ish; isb", "no ic ivau"),
    ] {
        assert_stale(Arch::Aarch64, &[], way, reason);
    }
}
