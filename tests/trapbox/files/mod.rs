//! Files, descriptors and sockets. The self-checking guests also run on the host, so they hold Linux's behaviour.

mod confinement;
mod dropped;
mod home;
mod limits;
mod mounts;
mod sharing;
mod streams;
mod view;

use std::{
    collections::BTreeMap,
    fs,
    os::unix::fs::{FileTypeExt, PermissionsExt},
    path::{Path, PathBuf},
    process::Command,
};

use tempfile::TempDir;

use crate::support::{Arch, Finished, Run, build, finish, trapbox};

const GUESTS: [&str; 3] = ["files/tree.c", "files/descriptors.c", "files/sockets.c"];
/// These run on the host only with the tests under `real`, since they need a recent kernel and a second user.
pub const EDGES: [&str; 3] = ["files/edges_of_files.c", "files/edges_of_events.c", "files/edges_of_sockets.c"];

/// The guest that carries out its arguments. It is static, so that it runs whatever the sysroot is.
fn tool() -> PathBuf {
    build(Arch::Aarch64, "files/tool.c", &["-static", "-w"])
}

/// `trapbox run OPTIONS tool COMMANDS` in `folder`. Both lists are split at spaces.
fn tool_command(folder: &Path, options: &str, commands: &str) -> Command {
    let mut command = trapbox();
    command.arg("run").args(options.split_whitespace()).arg(tool()).args(commands.split_whitespace());
    command.current_dir(folder);
    command
}

fn run_tool(folder: &Path, options: &str, commands: &str) -> Finished {
    finish(&mut tool_command(folder, options, commands))
}

/// What the tool prints, a word for each line.
#[track_caller]
fn answers(folder: &Path, options: &str, commands: &str) -> String {
    run_tool(folder, options, commands).assert_success().stdout.split_whitespace().collect::<Vec<_>>().join(" ")
}

/// A new folder with these files.
fn folder_with(files: &[(&str, &str)]) -> TempDir {
    let folder = TempDir::new().unwrap();
    for (name, text) in files {
        let path = folder.path().join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, text).unwrap();
    }
    folder
}

/// The permissions and contents of all that is in a folder, without fifos and sockets.
fn survey(folder: &Path) -> BTreeMap<PathBuf, (u32, Vec<u8>)> {
    let (mut found, mut pending) = (BTreeMap::new(), vec![folder.to_owned()]);
    while let Some(path) = pending.pop() {
        let status = path.symlink_metadata().unwrap();
        let contents = match status.file_type() {
            kind if kind.is_fifo() || kind.is_socket() => continue,
            kind if kind.is_symlink() => path.read_link().unwrap().into_os_string().into_encoded_bytes(),
            kind if kind.is_dir() => {
                pending.extend(path.read_dir().unwrap().map(|entry| entry.unwrap().path()));
                Vec::new()
            }
            _ => fs::read(&path).unwrap(),
        };
        found.insert(path.strip_prefix(folder).unwrap().to_owned(), (status.permissions().mode(), contents));
    }
    found
}

/// Returns the folder that the guest ran in.
pub fn run_on_host(source: &str) -> Option<TempDir> {
    let (program, folder) = (build(Arch::host()?, source, &["-w"]), folder_with(&[]));
    assert_eq!(finish(Command::new(program).current_dir(&folder)).stdout, "ok\n");
    Some(folder)
}

#[test]
fn the_guests_pass_on_linux() {
    GUESTS.into_iter().chain(["files/layouts.c"]).for_each(|source| drop(run_on_host(source)));
}

#[test]
fn the_guests_pass_and_leave_the_host_alone() {
    for (arch, source) in Arch::ALL.into_iter().flat_map(|arch| GUESTS.map(|source| (arch, source))) {
        let (program, folder) = (build(arch, source, &["-w"]), folder_with(&[]));
        let run = Run::of("run", &["--discard-writes", program.to_str().unwrap()], folder.path());
        assert_eq!(run.stdout, "ok\n", "{source} on {arch}: {}", run.report.text());
        assert_eq!(folder.path().read_dir().unwrap().count(), 0);
    }
}

#[test]
fn a_writable_mount_ends_up_as_on_linux() {
    for source in GUESTS {
        let Some((arch, expected)) = Arch::host().zip(run_on_host(source)) else { return };
        let (program, folder) = (build(arch, source, &["-w"]), folder_with(&[]));
        let run = finish(trapbox().args(["run", "--mount", ".:rw"]).arg(program).current_dir(&folder));
        assert_eq!((run.stdout.as_str(), run.stderr.as_str()), ("ok\n", ""), "{source}");
        assert_eq!(survey(folder.path()), survey(expected.path()), "{source}");
    }
}

#[test]
fn edge_cases_and_layouts_are_those_of_linux() {
    for source in EDGES.into_iter().chain(["files/layouts.c"]) {
        for (arch, options) in Arch::ALL.into_iter().flat_map(|arch| [(arch, &[][..]), (arch, &["--mount", ".:rw"])]) {
            let (program, folder) = (build(arch, source, &["-w", "-O0"]), folder_with(&[]));
            let run = finish(trapbox().arg("run").args(options).arg(program).current_dir(&folder));
            assert_eq!(run.stdout, "ok\n", "{source} on {arch} with {options:?}: {}", run.stderr);
        }
    }
}

#[test]
fn random_calls_have_the_outcomes_that_linux_gives() {
    let Some(arch) = Arch::host() else { return };
    let program = build(arch, "files/shuffle.c", &["-w", "-static"]);
    for (subject, options) in
        [("files", "--discard-writes"), ("files", "--mount .:rw"), ("channels", "--discard-writes")]
    {
        for seed in ["1", "2", "3"] {
            let (ours, theirs, arguments) = (folder_with(&[]), folder_with(&[]), [subject, seed, "2000"]);
            let expected = finish(Command::new(&program).args(arguments).current_dir(&theirs)).assert_success().stdout;
            let seen = finish(
                trapbox().arg("run").args(options.split_whitespace()).arg(&program).args(arguments).current_dir(&ours),
            );
            seen.assert_success()
                .stdout
                .lines()
                .zip(expected.lines())
                .for_each(|(ours, theirs)| assert_eq!(ours, theirs, "{arguments:?}"));
            assert!(!options.ends_with(":rw") || survey(ours.path()) == survey(theirs.path()), "{arguments:?}");
        }
    }
}
