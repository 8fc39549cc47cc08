use super::Table;

pub(super) static TABLE: Table = Table {
    // blx ip
    call: 0xe12f_ff3c,
    scratch: 12,
    ret: 0xe12f_ff1e,
    trap: 0xe7f0_00f0,
    interpreters: ["/lib/ld-linux-armhf.so.3", "/lib/ld-musl-armhf.so.1"],
    finaliser: 0,
    sign_extends_unsigned: false,
};
