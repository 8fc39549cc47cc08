//! The `abi` check raises no false alarm on real just-in-time compilers.

use crate::support::{Arch, Run, debian_root};

const LUA: &str = r#"local ffi = require "ffi"
ffi.cdef "void qsort(void *, size_t, size_t, int (*)(int *, int *));"
local numbers, sum, seen = ffi.new("int[3]", {3, 1, 2}), 0, {}
ffi.C.qsort(numbers, 3, 4, function(a, b) return a[0] - b[0] end)
for i = 1, 3000 do
  if i % 3 == 0 then sum = sum + math.floor(i / 2 + math.sin(i) / 9 + 0.2) else seen[i % 9] = tostring(i) .. "!" end
  pcall(function() if i % 100 == 0 then error "thrown through a trace" end end)
end
print(sum, numbers[0], (jit.status()))"#;

const PYTHON: &str = "import ctypes as c
numbers, pointer = (c.c_int * 3)(3, 1, 2), c.POINTER(c.c_int)
c.CDLL(None).qsort(numbers, 3, 4, c.CFUNCTYPE(c.c_int, pointer, pointer)(lambda a, b: a[0] - b[0]))
print(list(numbers))";

#[test]
fn luajit_pcre2_and_libffi_keep_the_convention() {
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("input"), "ab11\nxyz\nCD345 éÉ\n").unwrap();
    for arch in Arch::ALL {
        let root = debian_root(arch);
        let output = |command: &[&str]| {
            let options = ["--check", "abi,align", "-L", root.to_str().unwrap()];
            Run::of("run", &[&options, command].concat(), folder.path()).assert_success().stdout
        };
        if arch != Arch::Riscv64 {
            assert_eq!(output(&["/usr/bin/luajit", "-e", LUA]), "750500\t1\ttrue\n", "{arch}");
        }
        let pattern = r"(?<=[a-d]{2})(\d)+|(é)\2\X?";
        assert_eq!(output(&["/usr/bin/pcre2grep", "-iuo", pattern, "input"]), "11\n345\néÉ\n", "{arch}");
        assert_eq!(output(&["/usr/bin/python3", "-S", "-c", PYTHON]), "[1, 2, 3]\n", "{arch}");
    }
}
