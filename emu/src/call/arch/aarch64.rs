use super::Table;

pub(super) static TABLE: Table = Table {
    // blr x16
    call: 0xd63f_0200,
    scratch: 16,
    ret: 0xd65f_03c0,
    trap: 0xd420_0000,
    interpreters: ["/lib/ld-linux-aarch64.so.1", "/lib/ld-musl-aarch64.so.1"],
    finaliser: 0,
    sign_extends_unsigned: false,
};
