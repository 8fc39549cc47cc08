//! Programs, objects and archives.

use std::fs;

use super::{
    Folder,
    elf::{Elf, OBJECT, PROGRAM, Section, UD2, words},
};
use crate::support::{Arch, build};

const SIGILL: i32 = 132;

/// As an object the file is refused. As a program it runs, and the report says what it lacks.
#[track_caller]
fn assert_refused(message: &str, fill: impl Fn(&mut Elf)) {
    let [object, program] = [OBJECT, PROGRAM].map(|kind| {
        let mut elf = Elf::new(kind, UD2);
        fill(&mut elf);
        elf.finish()
    });
    let folder = Folder::with("object", object).and("program", program);
    folder.assert_says("scan object", 126, message);
    folder.assert_says("call object --symbol f", 126, message);
    folder.assert_says("run ./program", SIGILL, message);
}

#[test]
fn counts_past_the_limits_are_refused() {
    assert_refused("1048577 sections, and the limit is 1048576", |elf| elf.sections[0].size = (1 << 20) + 1);
    assert_refused("16777217 symbols, and the limit is 16777216", |elf| {
        elf.symbols("f", 1).size = 24 * ((1 << 24) + 1)
    });
    let mut elf = Elf::new(PROGRAM, UD2);
    elf.segments = elf.segments.repeat(1171);
    let folder = Folder::with("program", elf.finish());
    for command in ["run", "scan"] {
        folder.assert_says(&format!("{command} ./program"), 126, "1171 segments, and the limit is 1170");
    }
}

#[test]
fn sections_that_name_the_same_bytes_are_refused() {
    assert_refused("its sections overlap", |elf| {
        let relocations = Section { link: 1 << 32, ..*elf.section(".rela.text", 4, &vec![0; 24 << 16]) };
        elf.sections.extend(vec![relocations; 10_000]);
    });
}

#[test]
fn symbols_that_share_a_giant_name_are_refused() {
    assert_refused("or more bytes of names", |elf| _ = elf.symbols(&"f".repeat(1 << 20), 1_000_000));
}

#[test]
fn compression_bombs_are_refused() {
    // A zstd frame of blocks that each repeat one byte 128 Ki times.
    let frame = [&[0x28, 0xb5, 0x2f, 0xfd, 0, 0x38][..], &[2, 0, 0x10, 0].repeat(3999), &[3, 0, 0x10, 0]].concat();
    assert_refused("524288000 bytes in compressed sections", |elf| {
        elf.section(".debug_info", 1, &[&words(&[2, 4000 << 17, 1]), &frame[..]].concat()).flags = 0x800;
    });

    let xz = Folder::new();
    xz.shell("head -c 20M /dev/zero | xz -0 > zeros").assert_success();
    let mut elf = Elf::new(PROGRAM, UD2);
    elf.section(".gnu_debugdata", 1, &fs::read(xz.0.path().join("zeros")).unwrap());
    xz.and("program", elf.finish()).assert_says("run ./program", SIGILL, "20971520 bytes once unpacked");
}

#[test]
fn huge_sections_of_zeros_and_alignments_take_no_memory() {
    for (size, alignment, status, message) in [
        (1 << 40, 8, SIGILL, "ud2"),
        (u64::MAX - 4096, 8, 126, "more than 512 MiB"),
        (1, 1 << 62, 126, "has the alignment"),
    ] {
        let mut elf = Elf::new(OBJECT, UD2);
        let zeros = elf.section(".bss", 8, &[]);
        (zeros.flags, zeros.size, zeros.alignment) = (3, size, alignment);
        elf.symbols("f", 1);
        Folder::with("object", elf.finish()).assert_says("call object --symbol f", status, message);
    }
    let mut elf = Elf::new(OBJECT, UD2);
    let spread = Section { flags: 3, alignment: 1 << 28, ..*elf.section(".data", 1, &[1]) };
    elf.sections.extend(vec![spread; 1000]);
    elf.symbols("f", 1);
    Folder::with("object", elf.finish()).assert_says("call object --symbol f", 126, "more than 512 MiB");
}

#[test]
fn sparse_files_and_streams_are_not_read() {
    let folder = Folder::with("program", Elf::new(PROGRAM, UD2).finish());
    folder.shell("mkfifo fifo; cp program huge; cp program large; truncate -s 100G huge; truncate -s 1900M large");
    for (arguments, status, message) in [
        ("scan huge", 126, "107374182400 bytes, and the limit is 4294967296"),
        ("call huge --symbol f", 126, "larger than 2048 MiB"),
        ("run ./huge", SIGILL, "huge has no symbols or tables: the file is too large"),
        ("scan large", 126, "there is no memory"),
        ("call large --symbol f", 126, "there is no memory"),
        ("run ./large", SIGILL, "there is no memory"),
        ("call --arch arm --raw /dev/zero", 126, "larger than 64 MiB"),
        ("scan --allow-file /dev/zero program", 126, "larger than 8 MiB"),
        ("test ./huge", 126, "larger than 8 MiB"),
    ] {
        folder.assert_says(arguments, status, message);
    }
    let irregular = ["scan", "explain", "test"].map(|command| (command, "not a regular file"));
    for (command, why) in irregular.into_iter().chain([("run", "fifos")]) {
        for file in ["/dev/zero", "./fifo"] {
            folder.assert_says(&format!("{command} {file}"), 126, why);
        }
    }
}

#[test]
fn archives_hold_only_objects_with_names_that_end() {
    let mut elf = Elf::new(OBJECT, UD2);
    elf.symbols("f", 1);
    let header = |name: &str, size: usize| format!("{name:16}{:32}{size:<10}`\n", "");
    let names = format!(
        "!<arch>\n{}{}/\n{}",
        header("//", 1 << 20),
        "x".repeat((1 << 20) - 2),
        header("/0", 0).repeat(100_000)
    );
    let folder = Folder::with("f.o", elf.finish()).and("names.a", names);
    folder.shell("ar rcT thin.a f.o; ar rc inner.a f.o; ar rc nested.a inner.a").assert_success();
    for command in ["scan", "call --symbol f"] {
        folder.assert_says(&format!("{command} thin.a"), 126, "thin archive");
        folder.assert_says(&format!("{command} names.a"), 126, "a member's name has no end");
    }
    folder.assert_says("scan nested.a", 126, "it looks like an archive");
    folder.assert_says("call --symbol f nested.a", 126, "no machine code");
}

#[test]
fn a_name_that_would_demangle_without_end_is_shown_as_it_is() {
    // Each parameter is a pair of the one before it.
    let parameters: String = "0123456789ABCDEFGHIJKLMNOPQRSTUVWXY".chars().map(|n| format!("S_IS{n}_S{n}_E")).collect();
    let name = format!("_Z1f1PIiiE{parameters}");
    let mut elf = Elf::new(PROGRAM, UD2);
    elf.symbols(&name, 1);
    assert_eq!(Folder::with("program", elf.finish()).report("run ./program").frames[0].function, Some(name));
}

#[test]
fn debug_links_in_a_circle_are_followed_once() {
    let [program, other] = ["other\0\0\0crc!", "program\0crc!"].map(|link| {
        let mut elf = Elf::new(PROGRAM, UD2);
        elf.section(".gnu_debuglink", 1, link.as_bytes());
        elf.section(".gnu_debugaltlink", 1, link.as_bytes());
        elf.finish()
    });
    Folder::with("program", program).and("other", other).assert_says("run ./program", SIGILL, "CRC does not match");
}

fn with_dwarf(flags: &[&str]) -> Folder {
    let program = build(Arch::X86_64, "limits/dwarf.S", &[&["-g0", "-static", "-nostdlib"], flags].concat());
    Folder::with("program", fs::read(program).unwrap())
}

#[test]
fn costly_debug_information_is_left_out() {
    for (flag, why) in [
        ("-DDEPTH=100000", "nest too deeply"),
        ("-DSHARED_RANGES=30000", "repeat far more than it holds"),
        ("-DFLAGS=100000", "hundreds of attributes"),
    ] {
        let report = with_dwarf(&[flag]).report("run ./program");
        assert!(report.frames.len() == 1 && report.notes.iter().any(|note| note.contains(why)), "{}", report.text());
    }
}

#[test]
fn an_address_has_at_most_256_functions() {
    for (flag, count) in [("-DDEPTH=255", 256), ("-DDEPTH=400", 256)] {
        let frames = with_dwarf(&[flag]).report("run ./program").frames;
        assert_eq!((frames.len(), frames[count - 1].function.as_deref()), (count, Some("_start")));
    }
}

#[test]
fn a_deep_stack_of_long_names_is_cut() {
    let folder = with_dwarf(&["-DDEPTH=255", "-DRECURSES"]);
    folder.assert_says("run --max-instructions 100000 ./program", 124, "the stack ends here: too-deep");
}
