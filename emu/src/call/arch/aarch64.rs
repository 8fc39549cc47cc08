use super::{Operands, Table, UpperBits};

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
    writes,
};

fn writes(instruction: &Operands<'_>, register: u8) -> bool {
    let destinations = match instruction {
        it if it.is_among(&["svc"]) => return true,
        it if it.is_among(&["stx", "stlx"]) => 1,
        it if it.is_among(&["st", "cmp", "cmn", "ccm", "tst", "cb", "tb", "br", "blr", "ret"]) => 0,
        it if it.is_among(&["ldr", "ldur", "ldar", "ldapr", "ldapur", "ldxr", "ldaxr"]) => 1,
        // A pair, or an atomic operation, whose second register gets the old value.
        it if it.is_among(&["ld", "swp", "casp"]) => 2,
        _ => 1,
    };
    let names = [format!("x{register}"), format!("w{register}")];
    let mut written = instruction.text.split(", ").take(destinations).chain(instruction.written_back());
    written.any(|operand| names.iter().any(|name| name == operand))
}
