//! The CMake example and the archive for distribution, each tried outside the checkout.

use std::process::Command;

use crate::support::{Arch, finish, project_root, with_trapbox_on_path};

fn shell(script: &str, folder: &std::path::Path) -> String {
    let mut command = Command::new("bash");
    command.args(["-ec", script]).env("PROJECT", project_root()).current_dir(folder);
    finish(with_trapbox_on_path(&mut command)).assert_success().stdout
}

#[test]
fn the_cmake_project_passes_ctest_and_its_snapshots() {
    let folder = tempfile::tempdir().unwrap();
    shell(r#"cp -r "$PROJECT"/examples/cmake/. . && rm -rf build"#, folder.path());
    for arch in Arch::ALL {
        let configure = format!(
            "cmake -B build/{arch} --toolchain toolchain.cmake -DTRIPLE={} -DCMAKE_BUILD_TYPE=Debug",
            arch.triple()
        );
        let output =
            shell(&format!("{configure}; cmake --build build/{arch}; ctest --test-dir build/{arch} -V"), folder.path());
        assert!(output.contains("trapbox") && output.contains("100% tests passed"), "{output}");
    }
    assert_eq!(shell("trapbox test", folder.path()), "12 passed, 0 failed\n");
}

#[test]
fn the_archive_has_a_working_binary_its_man_pages_and_completions() {
    let folder = tempfile::tempdir().unwrap();
    let script = r#"tar -xf "$("$PROJECT"/scripts/dist "$(command -v trapbox)" .)" --strip-components 1
        grep -q max..instructions share/man/man1/trapbox-run.1
        source share/bash-completion/completions/trapbox
        bin/trapbox call --arch arm --words 'e0800001 e12fff1e' --arg 40 --arg 2"#;
    assert!(shell(script, folder.path()).starts_with("returned 42"));
}
