use super::{Table, UpperBits};

pub(super) static TABLE: Table = Table {
    // blr x16
    call: 0xd63f_0200,
    scratch: 16,
    ret: 0xd65f_03c0,
    // mov x0, #0; mov x8, #94; svc #0
    exit: [0xd280_0000, 0xd280_0bc8, 0xd400_0001],
    interpreters: ["/lib/ld-linux-aarch64.so.1", "/lib/ld-musl-aarch64.so.1"],
    finaliser: 0,
    sign_extends_unsigned: false,
    // AAPCS64, "Parameter passing rules": unused bits have an unspecified value.
    upper_bits: UpperBits::Unspecified { argument_width: 8 },
};
