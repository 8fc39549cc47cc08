use super::{Table, UpperBits};

pub(super) static TABLE: Table = Table {
    // jalr t1
    call: 0x0003_00e7,
    scratch: 6,
    ret: 0x0000_8067,
    // li a0, 0; li a7, 94; ecall
    exit: [0x0000_0513, 0x05e0_0893, 0x0000_0073],
    interpreters: ["/lib/ld-linux-riscv64-lp64d.so.1", "/lib/ld-musl-riscv64.so.1"],
    finaliser: 10,
    sign_extends_unsigned: true,
    // RISC-V psABI, "Integer calling convention".
    upper_bits: UpperBits::Extended,
};
