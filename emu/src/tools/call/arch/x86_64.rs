use super::{Table, UpperBits};

pub(super) static TABLE: Table = Table {
    // call *%r11, with a redundant prefix
    call: 0xd3ff_412e,
    scratch: 11,
    ret: 0xcccc_ccc3,
    // xor %edi, %edi; mov $231, %eax; syscall
    exit: [0xe7b8_ff31, 0x0f00_0000, 0xcccc_cc05],
    interpreters: ["/lib64/ld-linux-x86-64.so.2", "/lib/ld-musl-x86_64.so.1"],
    finaliser: 2,
    sign_extends_unsigned: false,
    // The psABI promises nothing, but gcc and clang extend arguments to 32 bits, and clang relies on it.
    upper_bits: UpperBits::Unspecified { argument_width: 32 },
};
