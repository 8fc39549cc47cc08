use super::{Table, UpperBits};

pub(super) static TABLE: Table = Table {
    // blx ip
    call: 0xe12f_ff3c,
    scratch: 12,
    ret: 0xe12f_ff1e,
    // mov r0, #0; mov r7, #248; svc #0
    exit: [0xe3a0_0000, 0xe3a0_70f8, 0xef00_0000],
    interpreters: ["/lib/ld-linux-armhf.so.3", "/lib/ld-musl-armhf.so.1"],
    finaliser: 0,
    sign_extends_unsigned: false,
    // AAPCS32, "Result return" and "Parameter passing".
    upper_bits: UpperBits::Extended,
};
