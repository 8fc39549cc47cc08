//! Nothing leads out of the mounts. All that these tests try to reach is in folders and sockets of their own.

use std::{
    fs::File,
    io::ErrorKind,
    net::TcpListener,
    os::unix::{fs::symlink, net::UnixListener},
    process::{Command, Stdio},
};

use super::{answers, folder_with, run_tool, survey, tool, tool_command};
use crate::support::{finish, trapbox};

#[test]
fn no_path_reaches_or_changes_what_is_outside() {
    for options in ["--discard-writes", "--mount .:rw", "--mount .:/elsewhere:rw"] {
        let folder = folder_with(&[("outside/secret", "private"), ("inside/deep/file", "")]);
        let (outside, inside) = (folder.path().canonicalize().unwrap().join("outside"), folder.path().join("inside"));
        symlink("../outside", inside.join("relative")).unwrap();
        symlink(&outside, inside.join("absolute")).unwrap();
        let before = survey(&outside);
        let start = if options.contains("elsewhere") { "cd /elsewhere" } else { "cd ." };
        // `up` leads to the mount's root until it is moved there.
        let setup = format!("{start} symlink .. deep/up rename deep/up up symlink ../outside made open .");
        let ways = [
            "../outside",
            "deep/../../outside",
            "relative",
            "absolute",
            "made",
            "up/outside",
            "/proc/self/cwd/../outside",
            "/proc/self/fd/9/../outside",
        ];
        let absolute = [outside.display().to_string(), format!("/proc/self/root{}", outside.display())];
        let attempts = ways.into_iter().chain(absolute.iter().map(String::as_str)).map(|way| {
            format!("read {way}/secret list {way} write {way}/secret x write {way}/new x chmod {way}/secret 0 remove {way}/secret link {way}/secret taken")
        });
        let seen = answers(&inside, options, &format!("{setup} {}", attempts.collect::<Vec<_>>().join(" ")));
        assert_eq!(seen, format!("ok ok ok ok ok{}", " ENOENT".repeat(70)), "{options}");
        assert_eq!(survey(&outside), before, "{options}");
    }
}

#[test]
fn a_link_to_a_file_outside_is_never_followed_on_the_host() {
    let folder = folder_with(&[("secret", "private"), ("inside/file", "mine")]);
    let inside = folder.path().join("inside");
    symlink("../secret", inside.join("link")).unwrap();
    let seen = answers(&inside, "--mount .:rw", "read link write link new chmod link 0 rename file link read link");
    assert_eq!(seen, "ENOENT EACCES ENOENT ok mine");
    assert_eq!(survey(folder.path())[std::path::Path::new("secret")].1, b"private");
}

#[test]
fn a_folder_that_becomes_a_link_is_not_followed() {
    let folder = folder_with(&[("outside/secret", "private"), ("inside/sub/file", "")]);
    let inside = folder.path().join("inside");
    let mut command = tool_command(&inside, "--mount .:rw", "stat sub input read sub/secret write sub/new x");
    let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
    let mut lines = std::io::BufRead::lines(std::io::BufReader::new(child.stdout.take().unwrap()));
    lines.next().unwrap().unwrap();
    std::fs::rename(inside.join("sub"), inside.join("former")).unwrap();
    symlink("../outside", inside.join("sub")).unwrap();
    child.wait().unwrap();
    assert_eq!(lines.map(Result::unwrap).collect::<Vec<_>>(), ["", "ENOENT", "ENOENT"]);
    assert!(!folder.path().join("outside/new").exists());
}

#[test]
fn descriptors_do_not_make_a_file_writable_on_the_host() {
    let folder = folder_with(&[("shown/file", "old"), ("input", "old"), ("work/x", "")]);
    let commands = "open /shown/file write /proc/self/fd/9 new link /proc/self/fd/9 taken write /dev/stdin new read /proc/self/fd/3/x";
    let mut command = tool_command(&folder.path().join("work"), "--mount .:rw --mount ../shown:/shown", commands);
    let before = survey(folder.path());
    let output = command.stdin(File::open(folder.path().join("input")).unwrap()).output().unwrap();
    assert_eq!(String::from_utf8_lossy(&output.stdout), "ok\nok\nEXDEV\nEACCES\nENOTDIR\n");
    assert_eq!(survey(folder.path()), before);
}

#[test]
fn the_hosts_fifos_and_sockets_are_not_there() {
    let folder = folder_with(&[("file", "")]);
    finish(Command::new("mkfifo").arg(folder.path().join("fifo"))).assert_success();
    let unix = UnixListener::bind(folder.path().join("socket")).unwrap();
    let tcp = TcpListener::bind("127.0.0.1:0").unwrap();
    let commands = format!(
        "list . read fifo write fifo x rename file socket unix socket tcp {}",
        tcp.local_addr().unwrap().port()
    );
    assert_eq!(answers(folder.path(), "--mount .:rw", &commands), "file ENOENT EEXIST EEXIST ENOENT ECONNREFUSED");
    unix.set_nonblocking(true).and(tcp.set_nonblocking(true)).unwrap();
    assert_eq!([unix.accept().unwrap_err().kind(), tcp.accept().unwrap_err().kind()], [ErrorKind::WouldBlock; 2]);
    assert!(run_tool(folder.path(), "--mount fifo:/fifo", "pwd").stderr.contains("never shown"));
}

#[test]
fn standard_input_is_never_written() {
    let (ours, theirs) = std::os::unix::net::UnixStream::pair().unwrap();
    let folder = folder_with(&[("input", "")]);
    let file = File::options().read(true).write(true).open(folder.path().join("input")).unwrap();
    for input in [Stdio::from(file), std::os::fd::OwnedFd::from(theirs).into()] {
        let mut command = tool_command(folder.path(), "", "chmod /dev/stdin 600 overwrite /dev/stdin new");
        assert!(command.stdin(input).output().unwrap().stdout.starts_with(b"ok\n"));
    }
    assert_eq!(std::fs::read_to_string(folder.path().join("input")).unwrap(), "");
    assert_eq!(std::io::read_to_string(ours).unwrap(), "");
}

#[test]
fn a_mapping_changes_only_what_is_writable() {
    let folder = folder_with(&[("work/file", "old"), ("work/kept/file", "old"), ("shown/file", "old")]);
    let options = "--mount .:rw --mount kept --mount ../shown:/shown --discard-writes";
    let before = survey(folder.path());
    let seen = answers(&folder.path().join("work"), options, "force file map kept/file map /shown/file read kept/file");
    assert_eq!(seen, "EIO ok ok #ld");
    assert_eq!(survey(folder.path()), before);
}

#[test]
fn a_folder_inside_a_writable_mount_stays_unwritable_and_in_its_place() {
    let folder = folder_with(&[("a/kept/file", "old")]);
    let commands = "rename a/kept moved link a/kept/file taken rename a b overwrite a/kept/file new remove a/kept/file remove a/kept";
    let options = "--mount .:rw --mount a/kept --discard-writes";
    assert_eq!(answers(folder.path(), options, commands), "EBUSY EXDEV EBUSY ok ok EBUSY");
    assert_eq!(std::fs::read_to_string(folder.path().join("a/kept/file")).unwrap(), "old");
}

#[test]
fn a_link_that_the_guest_plants_does_not_redirect_a_report_or_a_core() {
    for (option, plant) in [
        ("--report out", "symlink ../outside/secret out"),
        ("--report out", "symlink ../outside/new out"),
        ("--core out", "symlink ../outside/secret out"),
        ("--report results/secret", "rename results old symlink ../outside results"),
    ] {
        let folder = folder_with(&[("outside/secret", "private"), ("inside/results/file", "")]);
        let before = survey(&folder.path().join("outside"));
        let run = run_tool(&folder.path().join("inside"), &format!("--mount .:rw {option}"), &format!("{plant} crash"));
        assert!(run.status == 125 && run.stderr.contains("a link has changed"), "{run:?}");
        assert_eq!(survey(&folder.path().join("outside")), before, "{option}");
    }
}

#[test]
fn a_link_that_was_there_before_is_followed() {
    let folder = folder_with(&[("inside/file", "")]);
    symlink("../report", folder.path().join("inside/out")).unwrap();
    run_tool(&folder.path().join("inside"), "--mount .:rw --report out", "pwd").assert_success();
    assert!(folder.path().join("report").exists());
}

#[test]
fn a_link_that_one_case_plants_does_not_redirect_snapshots_or_another_cases_mount() {
    for plant in [
        "symlink ../outside snapshots",
        "mkdir snapshots symlink ../../outside/old.snap snapshots/a@default.snap",
        "symlink ../outside/old.snap results.xml",
        "rename data old symlink ../outside data",
    ] {
        let (tool, words) = (tool(), plant.split(' ').collect::<Vec<_>>());
        let manifest = format!(
            "[[test]]\nname = 'a'\nrun = {tool:?}\nmount = ['.:rw']\nargs = {words:?}\n\
             [[test]]\nname = 'b'\nrun = {tool:?}\nmount = ['data:/d:rw']\nargs = ['write', '/d/old.snap', 'x']\n"
        );
        let files = [("outside/old.snap", "private"), ("inside/data/file", ""), ("inside/trapbox.toml", &manifest)];
        let folder = folder_with(&files);
        let before = survey(&folder.path().join("outside"));
        let arguments = ["test", "--update", "--prune", "--jobs", "1", "--junit", "results.xml"];
        let run = finish(trapbox().args(arguments).current_dir(folder.path().join("inside")));
        assert!(run.status != 0 && format!("{run:?}").contains("a link has changed"), "{plant}: {run:?}");
        assert_eq!(survey(&folder.path().join("outside")), before, "{plant}");
    }
}
