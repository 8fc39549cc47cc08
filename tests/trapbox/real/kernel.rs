//! Runtimes that lean hard on the kernel.

use std::process::Command;

use crate::support::{Arch, debian_root, finish, guest_source, real_linux, trapbox};

#[test]
fn go_behaves_as_on_real_linux() {
    let folder = tempfile::tempdir().unwrap();
    for (arch, name) in Arch::ALL.into_iter().zip(["riscv64", "arm64", "arm", "amd64"]) {
        let program = folder.path().join(name);
        let mut go = Command::new("go");
        go.envs([("GOARCH", name), ("GOARM", "7"), ("CGO_ENABLED", "0")]).args(["build", "-o"]).arg(&program);
        finish(go.arg(guest_source("linux/runtime.go"))).assert_success();
        let stdout = finish(trapbox().arg("run").arg(&program)).assert_success().stdout;
        assert!(
            stdout.ends_with("nil pointer dereference\nuser defined signal 1\ntrue <nil>\nchild <nil>\n"),
            "{stdout}"
        );
        // qemu-user can't start the child.
        if Arch::host() == Some(arch) {
            assert_eq!(stdout, finish(&mut real_linux(arch, &program)).stdout);
        }
    }
}

#[track_caller]
fn output_of(arch: Arch, program: &str, script: &str) -> String {
    let root = debian_root(arch);
    finish(trapbox().args(["run", "-L"]).arg(&root).arg(root.join(program)).args(["-c", script]))
        .assert_success()
        .stdout
}

#[test]
fn bash_controls_jobs() {
    let script = "exec 2>/dev/null; set -m
        trap 'echo caught' USR1; kill -USR1 $$
        sleep 3600 & kill -STOP $!; wait $!; echo $?; kill -KILL $!
        yes | head -1; echo ${PIPESTATUS[0]}
        timeout 5 sleep 10; echo $? $SECONDS
        cat <(echo substituted)";
    for arch in Arch::ALL {
        assert_eq!(output_of(arch, "usr/bin/bash", script), "caught\n147\ny\n141\n124 5\nsubstituted\n", "{arch}");
    }
}

#[test]
fn python_runs_threads_processes_and_an_event_loop() {
    let script = "import asyncio, multiprocessing, concurrent.futures as futures
async def main():
    child = await asyncio.create_subprocess_shell('sleep 60; echo late', stdout=-1)
    return (await child.communicate())[0]
with multiprocessing.Pool(2) as pool:
    print(pool.map(abs, [-1, -2]))
print(sum(futures.ThreadPoolExecutor(4).map(abs, range(9))), asyncio.run(main()))";
    assert_eq!(output_of(Arch::Aarch64, "usr/bin/python3", script), "[1, 2]\n36 b'late\\n'\n");
}
