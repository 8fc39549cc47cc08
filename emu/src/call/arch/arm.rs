use super::{Operands, Table, UpperBits};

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
    writes,
};

fn writes(instruction: &Operands<'_>, register: u8) -> bool {
    const LONG: [&str; 8] = ["ldrd", "ldrexd", "ldaexd", "umull", "smull", "umlal", "smlal", "umaal"];
    let name = format!("r{register}");
    let destinations = match instruction {
        it if it.is_among(&["svc"]) => return true,
        it if it.is_among(&["ldm", "pop"])
            && it.text.split_once('{').is_some_and(|(_, list)| list.split([',', ' ', '}']).any(|it| it == name)) =>
        {
            return true;
        }
        it if it.is_among(&["mrc", "mrrc"]) => usize::MAX,
        it if it.is_among(&["strex", "stlex"]) => 1,
        it if it.is_among(&["st", "ldm", "vldm", "vstm", "cmp", "cmn", "tst", "teq", "cb", "bx", "blx"]) => 0,
        it if it.is_among(&LONG) || it.is_among(&["vmov"]) && it.text.starts_with('r') => 2,
        _ => 1,
    };
    instruction.text.split(", ").take(destinations).chain(instruction.written_back()).any(|operand| operand == name)
}
