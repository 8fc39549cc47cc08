//! `trapbox test` and `trapbox run --seeds`.

use std::{fs, path::Path, process::Command};

use tempfile::TempDir;

use crate::{
    faults::portable,
    support::{Arch, Finished, build, finish, project_root, run, trapbox, with_trapbox_on_path},
};

const MANIFEST: &str = r#"
[[test]]
name = "add"
arch = ["riscv64", "aarch64"]
words.riscv64 = "00b50533 00008067"
words.aarch64 = """
8b010000
d65f03c0"""
args = [40, 2]

[[test]]
name = "café <crash>"
run = "my prog"
args = ["echo"]
stdin = "\u001b[2J <b>\ncrash\n"
"#;

fn project() -> TempDir {
    let folder = tempfile::Builder::new().prefix("über project").tempdir().unwrap();
    fs::write(folder.path().join("trapbox.toml"), MANIFEST).unwrap();
    fs::copy(portable(Arch::Arm), folder.path().join("my prog")).unwrap();
    folder
}

fn test(folder: impl AsRef<Path>, arguments: &[&str]) -> Finished {
    finish(trapbox().arg("test").args(arguments).current_dir(folder))
}

fn edit(path: &Path, change: impl Fn(String) -> String) {
    fs::write(path, change(fs::read_to_string(path).unwrap())).unwrap();
}

#[test]
fn snapshots_fail_until_accepted_and_again_when_behaviour_changes() {
    let folder = project();
    let first = test(&folder, &[]);
    assert_eq!((first.status, first.stdout.matches("no snapshot yet").count()), (1, 3));
    test(&folder, &["--update"]).assert_success();
    assert_eq!(test(&folder, &[]).assert_success().stdout, "3 passed, 0 failed\n");

    edit(&folder.path().join("trapbox.toml"), |text| text.replace("8b010000", "cb010000"));
    let changed = test(&folder, &[]);
    assert_eq!(changed.status, 1);
    assert!(changed.stdout.contains("  -outcome: return 42\n  +outcome: return 38\n"), "{}", changed.stdout);
}

#[test]
fn the_printed_command_reproduces_the_case_from_anywhere() {
    let folder = project();
    let failed = test("/", &[folder.path().to_str().unwrap(), "crash"]);
    assert!(!failed.stdout.contains('\x1b'));
    let command = failed.stdout.lines().find_map(|line| line.strip_prefix("  to reproduce: ")).unwrap();
    let again = finish(with_trapbox_on_path(Command::new("bash").args(["-c", command])));
    assert_eq!((again.status, again.stdout.as_str()), (139, "\x1b[2J <b>\ncrash\n"));
}

#[test]
fn files_saved_on_windows_give_the_same_result() {
    let folder = project();
    test(&folder, &["--update"]).assert_success();
    let snapshots = fs::read_dir(folder.path().join("snapshots")).unwrap().map(|entry| entry.unwrap().path());
    for path in snapshots.chain([folder.path().join("trapbox.toml")]) {
        edit(&path, |text| format!("\u{feff}{}", text.replace('\n', "\r\n")));
    }
    test(&folder, &[]).assert_success();
}

#[test]
fn unused_snapshots_are_listed_and_only_ours_are_pruned() {
    let folder = project();
    test(&folder, &["--update"]).assert_success();
    let foreign = [
        ("insta.snap", "---\nsource: tests/other.rs\n---\ntrapbox snapshot 1\n"),
        ("sourceless.snap", "---\nexpression: x\n---\ntrapbox snapshot 1\n"),
        ("jest.snap", "// Jest Snapshot v1\n"),
        ("empty.snap", ""),
        (".tmpAbC123", "another tool's"),
    ];
    let leftovers = [("add@arm.snap.trapbox-partial", "---\nexpr"), (".tmpXyZ789", "---\nsource: trapbox.toml\n")];
    let path = |name: &str| folder.path().join("snapshots").join(name);
    for (name, text) in foreign.iter().chain(&leftovers) {
        fs::write(path(name), text).unwrap();
    }
    edit(&folder.path().join("trapbox.toml"), |text| text.replace(r#", "aarch64"]"#, "]"));
    let listed = test(&folder, &["add"]).assert_success().stdout;
    assert_eq!(listed, "unused (--prune deletes it): snapshots/add@aarch64.snap\n1 passed, 0 failed\n");
    test(&folder, &["--prune"]).assert_success();
    assert!(!path("add@aarch64.snap").exists());
    assert_eq!(foreign.map(|(name, _)| path(name).exists()), [true; 5]);
    assert_eq!(leftovers.map(|(name, _)| path(name).exists()), [false; 2]);
}

#[test]
fn an_update_keeps_cargo_insta_off_the_snapshots_in_a_package() {
    // What cargo-insta 1.45 and later take for their own.
    const INSTAS: &str = "---\nsource:";
    let folder = project();
    test(&folder, &["add@riscv64", "--update"]).assert_success();
    let path = folder.path().join("snapshots/add@riscv64.snap");
    let new = fs::read_to_string(&path).unwrap();
    assert!(!new.starts_with(INSTAS), "{new}");

    let text = new.rsplit("---\n").next().unwrap();
    fs::write(&path, format!("{INSTAS} trapbox.toml\nexpression: \"add@riscv64\"\n---\n{text}")).unwrap();
    fs::write(folder.path().join("Cargo.toml"), "").unwrap();
    assert_eq!(test(&folder, &["add@riscv64"]).stdout, "1 passed, 0 failed\n");
    test(&folder, &["add@riscv64", "--update"]).assert_success();
    assert_eq!(fs::read_to_string(&path).unwrap(), new);
}

#[test]
fn only_a_limit_that_the_test_asks_for_is_pinned() {
    let folder = TempDir::new().unwrap();
    let spin = "arch = 'riscv64'\nwords = '00150513 00150513 00150513 00150513 ff1ff06f'";
    let hog = format!("run = {:?}\nmax-memory = '4M'", build(Arch::Aarch64, "suite/hog.c", &[]));
    let flood = format!("run = {:?}\nargs = ['output']\nmax-memory = '4M'", crate::memory::appetite(Arch::Aarch64));
    let cases = [
        ("asked", format!("{spin}\nmax-instructions = 1000"), true),
        ("memory", hog, true),
        ("default", format!("run = {:?}\nargs = ['spin']", portable(Arch::Riscv64)), false),
        ("output", flood, false),
    ];
    for (name, keys, is_pinned) in cases {
        fs::write(folder.path().join("trapbox.toml"), format!("[[test]]\nname = '{name}'\n{keys}")).unwrap();
        let Finished { status, stdout, .. } = test(&folder, &["--update", "--prune"]);
        let said = if is_pinned { ": limit (" } else { "which the test doesn't ask for" };
        assert!(status == i32::from(!is_pinned) && stdout.contains(said), "{name}: {stdout}");
        assert_eq!(fs::read_dir(folder.path().join("snapshots")).unwrap().count(), usize::from(is_pinned));
    }
}

#[test]
fn a_case_that_fails_shows_its_notes() {
    let folder = TempDir::new().unwrap();
    let program = build(Arch::Aarch64, "suite/noted.c", &[]);
    fs::write(folder.path().join("trapbox.toml"), format!("[[test]]\nname = 'a'\nrun = {program:?}\nargs = [1]"))
        .unwrap();
    assert!(test(&folder, &[]).stdout.contains("  note: the syscall number 4000 is unknown"));
}

#[test]
fn partitions_cover_every_case_once() {
    let folder = project();
    let list = |part| test(&folder, &["--list", "--partition", part]).assert_success().stdout;
    assert_eq!([list("1/2"), list("2/2")], ["add@riscv64\ncafé <crash>@default\n", "add@aarch64\n"]);
    assert_eq!(test(&folder, &["--partition", "3/2"]).status, 125);
}

#[test]
fn junit_is_well_formed_whatever_the_guest_prints() {
    let folder = project();
    test(&folder, &["add", "--update"]).assert_success();
    assert_eq!(test(&folder, &["--junit", "out.xml"]).status, 1);
    let script = "import xml.etree.ElementTree as x; t = x.parse('out.xml'); \
                  print(len(t.findall('.//testcase')), '<b>' in t.find('.//failure').text)";
    assert_eq!(finish(Command::new("python3").args(["-c", script]).current_dir(&folder)).stdout, "3 True\n");
}

#[test]
fn a_write_that_fails_leaves_the_old_snapshot_whole() {
    let folder = project();
    test(&folder, &["add", "--update"]).assert_success();
    let path = folder.path().join("snapshots/add@riscv64.snap");
    let old = fs::read(&path).unwrap();
    edit(&folder.path().join("trapbox.toml"), |text| text.replace("[40, 2]", "[40, 3]"));
    let script = "trap '' XFSZ; ulimit -f 0; trapbox test add@riscv64 --update --jobs 1";
    edit(&folder.path().join("trapbox.toml"), |text| format!("[defaults]\nengine = 'unicorn'\n{text}"));
    let failed = finish(with_trapbox_on_path(Command::new("bash").args(["-c", script]).current_dir(&folder)));
    assert!(failed.status == 1 && failed.stdout.contains("can't write"), "{failed:?}");
    assert_eq!(fs::read(&path).unwrap(), old);
    assert_eq!(fs::read_dir(folder.path().join("snapshots")).unwrap().count(), 2);
}

#[test]
fn a_snapshot_survives_a_rebuild() {
    for arch in Arch::ALL {
        let snapshot = |flags: &[&str]| {
            let program = build(arch, "faults/portable.c", &[&["-O1"], flags].concat());
            ["null_call", "assertion", "overflow"].map(|name| run(&[], &program, &[name]).report.snapshot())
        };
        assert_eq!(
            snapshot(&["-fno-stack-clash-protection"]),
            snapshot(&["-static", "-falign-functions=64"]),
            "{arch}"
        );
    }
}

#[test]
fn a_hunt_names_the_first_seed_that_fails() {
    let program = build(Arch::Riscv64, "suite/race.c", &[]);
    let hunt = finish(trapbox().args(["run", "--seeds", "0..200"]).arg(&program));
    assert_eq!(hunt.status, 1, "{hunt:?}");
    let seed: u64 = hunt.stderr.trim().rsplit(' ').next().unwrap().parse().unwrap();
    let again = run(&["--seed", &seed.to_string()], &program, &[]);
    assert_eq!((again.status, again.stdout), (1, hunt.stdout));
    (0..seed).for_each(|seed| drop(run(&["--seed", &seed.to_string()], &program, &[]).assert_success()));
}

#[test]
fn a_released_manifest_still_passes_with_its_snapshots() {
    let released = project_root().join("tests/released");
    assert_eq!(test(released, &["trapbox-1.toml"]).assert_success().stdout, "4 passed, 0 failed\n");
}
