//! A tiny JIT. It makes closures for C: thunks that pass a fixed context to a callback, after the caller's argument.

/// `|argument| callback(argument, context)`, for riscv64.
pub fn riscv64_closure(callback: u64, context: u64) -> Vec<u8> {
    let code = [
        0x0000_0317, // auipc t1, 0
        0x0183_3583, // ld    a1, 24(t1)
        0x0103_3303, // ld    t1, 16(t1)
        0x0003_0067, // jr    t1
    ];
    with_literals(&code, [callback, context])
}

/// The same for aarch64.
pub fn aarch64_closure(callback: u64, context: u64) -> Vec<u8> {
    let code = [
        0x5800_00c1, // ldr x1, context
        0x5800_0070, // ldr x16, callback
        0xd61f_0200, // br  x16
        0xd503_201f, // nop, to align the literals
    ];
    with_literals(&code, [callback, context])
}

fn with_literals(code: &[u32], literals: [u64; 2]) -> Vec<u8> {
    let code = code.iter().flat_map(|word| word.to_le_bytes());
    code.chain(literals.into_iter().flat_map(u64::to_le_bytes)).collect()
}
