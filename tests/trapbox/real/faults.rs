//! A fault ends a guest with the signal that real Linux, or qemu-user, gives it.

use crate::{
    faults::portable,
    support::{Arch, finish, real_linux, run},
};

#[test]
fn signals_are_those_of_linux() {
    let cases = [
        "null_field",
        "literal",
        "null_call",
        "data_call",
        "overflow",
        "trap",
        "assertion",
        "after_munmap",
        "past_file_end",
    ];
    let folder = tempfile::tempdir().unwrap();
    for arch in Arch::ALL {
        let program = portable(arch);
        for name in cases {
            let expected = finish(real_linux(arch, &program).arg(name).current_dir(&folder)).status;
            assert_eq!(run(&[], &program, &[name]).status, expected, "{name}@{arch}");
        }
    }
}
