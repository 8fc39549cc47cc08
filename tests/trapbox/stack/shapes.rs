//! The expected stacks are read off the guests' sources.

use std::{path::Path, process::Command};

use trapbox::{Report, Sandbox, report::Method};

use super::{best_table, frame, names, shapes};
use crate::support::{Arch, build, build_with};

const NO_TABLES: [&str; 4] = ["-g0", "-fno-asynchronous-unwind-tables", "-fno-unwind-tables", "-fomit-frame-pointer"];
const TABLES: [Method; 4] = [Method::EhFrame, Method::DebugFrame, Method::Exidx, Method::Signal];

/// The arguments, and the stack without inlined functions.
const SHAPES: [(&str, &str); 19] = [
    ("chain", "leaf padded sized chain main"),
    ("stale_link", "after_call stale_link main"),
    ("no_return", "die no_return main"),
    ("tail", "leaf tail main"),
    ("long_jump", "leaf long_jump main"),
    ("in_handler", "faulty_handler <signal> leaf in_handler main"),
    ("in_info_handler", "faulty_handler <signal> leaf in_info_handler main"),
    ("after_handler", "leaf after_handler main"),
    ("out_of_handler", "leaf out_of_handler main"),
    ("in_thread", "leaf worker"),
    ("in_libc", "leaf compare in_libc main"),
    ("large_switch", "leaf large_switch main"),
    ("aborts", "aborts main"),
    ("0 2", "leaf take_turns coroutines main"),
    ("1 0", "leaf take_turns coroutine"),
    ("2 0", "leaf take_turns coroutine"),
    ("1 2", "leaf take_turns coroutine"),
    ("2 2", "leaf take_turns coroutine"),
    ("null_call", "? null_call main"),
];

fn crash(program: &Path, args: &str, methods: Option<&[Method]>) -> Report {
    let builder = Sandbox::builder().args(args.split(' '));
    let builder = methods.into_iter().fold(builder, |builder, methods| builder.unwind(methods.to_vec()));
    let mut report = builder.program(program).unwrap().run().unwrap();
    report.frames.retain(|frame| !frame.inlined);
    report
}

/// Names every shape that is wrong, not just the first.
#[track_caller]
fn check(program: &Path, shapes: &[(&str, &str)], methods: Option<&[Method]>) {
    let wrong = shapes.iter().filter_map(|(args, expected)| {
        let report = crash(program, args, methods);
        let found = names(&report.frames).replace(".cold", "");
        let is_right = found == *expected && !report.notes.iter().any(|note| note.contains("unwind table"));
        (!is_right).then(|| format!("{} {args}: {found} ({:?}) {:?}\n", report.arch, report.unwind_end, report.notes))
    });
    let wrong: String = wrong.collect();
    assert!(wrong.is_empty(), "{wrong}");
}

#[test]
fn tables_and_the_record_agree_on_every_shape() {
    Arch::ALL.into_iter().for_each(|arch| check(&shapes(arch, &["-static"]), &SHAPES, None));
}

#[test]
fn the_record_alone_gives_every_shape() {
    Arch::ALL.into_iter().for_each(|arch| check(&shapes(arch, &["-static"]), &SHAPES, Some(&[Method::Recorded])));
}

#[test]
fn tables_alone_give_the_shapes_that_stay_on_one_stack() {
    Arch::ALL.into_iter().for_each(|arch| check(&shapes(arch, &[]), &SHAPES[..10], Some(&TABLES)));
}

#[test]
fn code_and_signal_frames_need_no_tables() {
    for arch in Arch::ALL {
        check(&shapes(arch, &NO_TABLES), &SHAPES[..10], Some(&[Method::Code, Method::FramePointer, Method::Signal]));
    }
}

#[test]
fn frame_pointers_work_in_both_compilers_layouts() {
    let flags = [&NO_TABLES[..3], &["-fno-omit-frame-pointer"]].concat();
    for arch in Arch::ALL {
        let modes: &[&[&str]] = if arch == Arch::Arm { &[&["-mthumb"], &["-marm"]] } else { &[&[]] };
        for mode in modes {
            let mut clang = Command::new("clang");
            clang.arg(format!("--target={}", arch.triple()));
            let flags = [&flags, *mode].concat();
            for program in [shapes(arch, &flags), build_with(clang, "stack/shapes.c", &flags)] {
                check(&program, &SHAPES[..2], Some(&[Method::FramePointer]));
                let stripped = tempfile::NamedTempFile::new().unwrap().into_temp_path();
                crate::support::finish(Command::new("llvm-strip").arg(&program).arg("-o").arg(&stripped))
                    .assert_success();
                let pcs = |program| {
                    crash(program, "chain", Some(&[Method::FramePointer])).frames.into_iter().take(5).map(|it| it.pc)
                };
                assert!(pcs(&stripped).eq(pcs(&program)), "{arch} {mode:?} {}", program.display());
            }
        }
    }
}

#[test]
fn each_frame_names_its_method() {
    for arch in Arch::ALL {
        let methods = |flags| crash(&shapes(arch, flags), "in_handler", None).frames;
        let frames = methods(&[]);
        assert_eq!(frames[0].method, Method::Registers);
        assert_eq!((frame(&frames, "leaf").method, frame(&frames, "main").method), (Method::Signal, best_table(arch)));
        assert_eq!(frame(&methods(&NO_TABLES), "main").method, Method::Recorded, "{arch}");
    }
}

#[test]
fn a_smashed_stack_comes_from_the_record_with_a_note() {
    for arch in Arch::ALL {
        let program = shapes(arch, &[]);
        let report = crash(&program, "smashed", None);
        assert_eq!(names(&report.frames), "wipe victim smashed main", "{arch}");
        assert!(report.notes.iter().any(|note| note.contains("does not lead to its true caller")), "{arch}");
        assert_eq!(crash(&program, "smashed", Some(&TABLES)).unwind_end.as_deref(), Some("bad-return-address"));
        let astray = names(&crash(&program, "smashed_return", None).frames);
        // An x86 CPU refuses the `ret` itself, since the address isn't canonical.
        let innermost = if arch == Arch::X86_64 { "victim " } else { "? " };
        assert!(astray.starts_with(innermost) && astray.ends_with(" main"), "{arch}: {astray}");
    }
}

#[test]
fn exceptions_leave_no_frames_behind() {
    let shape = [("", "shapes::leaf(int) shapes::catcher() main")];
    for arch in Arch::ALL {
        check(&build(arch, "stack/exceptions.cc", &["-static"]), &shape, Some(&[Method::Recorded]));
    }
}

#[test]
fn a_child_has_its_parents_frames() {
    for arch in Arch::ALL {
        let report = crash(&shapes(arch, &NO_TABLES), "in_child", Some(&[Method::Recorded]));
        assert_eq!(names(&report.children[0].frames), "leaf in_child main", "{arch}");
    }
}

#[test]
fn deep_recursion_is_whole_and_folded() {
    let report = crash(&shapes(Arch::Aarch64, &[]), "deep", Some(&TABLES));
    assert_eq!(report.frames.iter().filter(|frame| frame.function.as_deref() == Some("recurse")).count(), 100_001);
    assert_eq!(report.unwind_end.as_deref(), Some("outermost"));
    assert!(report.text().lines().count() < 40);
}

#[test]
fn frames_older_than_the_recording_survive_a_smashed_stack() {
    let frames = crash(&shapes(Arch::Aarch64, &[]), "late", None).frames;
    assert_eq!(names(&frames), "wipe victim late main");
    assert_eq!(frame(&frames, "main").method, Method::EhFrame);
}
