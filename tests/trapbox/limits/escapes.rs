//! Names of files, symbols and sources stay text in every command and format.

use std::fs;

use super::Folder;
use crate::support::{Arch, build};

/// An escape sequence in both its forms, and a mark that turns a line around.
const NAME: &str = "\x1b[2J\u{9b}2J\u{202e}";

#[test]
fn no_command_passes_a_name_on_to_the_terminal() {
    let flags = ["-c", "-march=armv8.1-a", "-DINSTRUCTION=\"ldaddal w1, w0, [sp]\""];
    let folder = Folder::with("plain.o", fs::read(build(Arch::Aarch64, "faults/one_instruction.c", &flags)).unwrap());
    let run = |script: &str| folder.shell(&format!("N='{NAME}'; {script}"));
    run(r#"set -e; mkdir "$N"; aarch64-linux-gnu-objcopy --redefine-sym "probe=$N" plain.o "$N.o"
        aarch64-linux-gnu-ar rc "$N.a" "$N.o"; aarch64-linux-gnu-gcc "$N.o" -o "$N/$N"
        printf '[[test]]\nname = "a"\nrun = "\\u001b[2J\\u009b2J\\u202e"' > "$N/trapbox.toml""#)
    .assert_success();
    for command in [
        r#"run $F --trace calls,syscalls --core core "./$N/$N""#,
        r#"explain $F core"#,
        r#"call $F "$N.a" --symbol main"#,
        r#"call $F "$N.o" "$N.o" --symbol main"#,
        r#"scan $F "$N.a""#,
        r#"test $F "$N" --junit /dev/stdout"#,
        r#"scan "--$N""#,
    ] {
        let script = format!("for F in --format={{text,json,snapshot}}; do trapbox {command} 2>&1; done");
        let said = run(&script).stdout;
        assert!(said.contains("[2J") && !said.contains(['\x1b', '\u{9b}', '\u{202e}']), "{command}: {said:?}");
    }
}
