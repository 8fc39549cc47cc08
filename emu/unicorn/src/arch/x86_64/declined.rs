//! The legal instructions that Unicorn lacks or runs wrongly, which the interpreter runs instead.

use iced_x86::{Decoder, DecoderOptions, Instruction, Mnemonic::*, OpKind, Register};
use trapbox_isa::{
    Cpu,
    x86_64::{extension, opcode, prefixes},
};

pub fn declines(cpu: &Cpu, bytes: &[u8]) -> bool {
    let instruction = Decoder::new(64, bytes, DecoderOptions::NONE).decode();
    is_floating_point(&instruction, bytes) || is_wrong(cpu, &instruction) || is_misread(&instruction, bytes)
}

/// Unicorn has no denormal flag, no stack faults and no unmasked exceptions, and chooses other NaNs. So it never sees
/// MXCSR or the x87, whose registers MMX shares.
fn is_floating_point(instruction: &Instruction, bytes: &[u8]) -> bool {
    let computes = match *opcode(bytes) {
        // The x87's escapes.
        [0xd8..=0xdf, ..] => true,
        // SSE's conversions and comparisons, and then its arithmetic.
        [0x0f, 0x2a | 0x2c..=0x2f | 0xc2 | 0xe6, ..] => true,
        [0x0f, 0x51..=0x53 | 0x58..=0x5f | 0x7c | 0x7d | 0xd0, ..] => true,
        _ => matches!(instruction.mnemonic(), Roundps | Roundpd | Roundss | Roundsd | Dpps | Dppd),
    };
    let moves_state = matches!(instruction.mnemonic(), Fxsave | Fxsave64 | Fxrstor | Fxrstor64 | Ldmxcsr | Stmxcsr);
    let is_mmx = instruction.op0_register().is_mm() || instruction.op1_register().is_mm();
    computes || moves_state || is_mmx || matches!(instruction.mnemonic(), Wait | Emms)
}

fn is_wrong(cpu: &Cpu, instruction: &Instruction) -> bool {
    match instruction.mnemonic() {
        // They need the platform, or the CPU's profile.
        Cpuid | Rdtsc | Rdtscp | Rdpid | Rdrand | Rdseed | Xgetbv | Pause | Int => true,
        // Its CPU models lack them.
        Adcx | Adox | Rdfsbase | Rdgsbase | Wrfsbase | Wrgsbase | Clflushopt | Clwb | Serialize => true,
        Xsave | Xsave64 | Xsaveopt | Xsaveopt64 | Xsavec | Xsavec64 | Xrstor | Xrstor64 => true,
        // Its models have all of these or none.
        Andn | Mulx | Rorx | Sarx | Shlx | Shrx => !cpu.has("bmi"),
        Lzcnt => cpu.has("bmi") != cpu.has("lzcnt"),
        // The same, and its memory hooks, which single steps store through, get the bytes unswapped.
        Movbe => !cpu.has("bmi") || instruction.op0_kind() == OpKind::Memory,
        // It has edge cases wrong.
        Bextr | Blsi | Blsmsk | Blsr | Bzhi | Pdep | Pext => true,
        // It doesn't fault for bytes that these check and don't touch.
        Clflush | Enter | Maskmovdqu => true,
        // It takes the flags of a locked negation from the old value.
        Neg => instruction.has_lock_prefix(),
        // It clears the upper half of a register that it doesn't write.
        Cmpxchg => instruction.op0_register().is_gpr32(),
        // It takes rip for the address of the immediate.
        Shld | Shrd => instruction.is_ip_rel_memory_operand(),
        // It swaps four bytes.
        Bswap => instruction.op0_register().is_gpr16(),
        // It sign-extends the count.
        Ret => instruction.op_count() == 1 && instruction.immediate16() >= 0x8000,
        // It overwrites lanes before it reads them.
        Phaddw | Phaddd | Phaddsw | Phsubw | Phsubd | Phsubsw => {
            instruction.op0_register() == instruction.op1_register()
        }
        // With a huge length it reads outside the host's memory.
        Pcmpestri | Pcmpestri64 | Pcmpestrm | Pcmpestrm64 => true,
        // It gets the search for a substring wrong at its edges.
        Pcmpistri | Pcmpistrm => instruction.immediate8() >> 2 & 3 == 3,
        // Descriptor tables and segments are not modelled.
        Sgdt | Sidt | Sldt | Str | Smsw | Lar | Lsl | Verr | Verw | Lfs | Lgs | Lss => true,
        Sysenter | Iret | Iretd | Iretq | Retf => true,
        Call | Jmp => instruction.is_call_far_indirect() || instruction.is_jmp_far_indirect(),
        Mov | Pop => instruction.op0_register().is_segment_register(),
        _ => false,
    }
}

/// Encodings that no assembler emits, with which Unicorn would silently run something else.
fn is_misread(instruction: &Instruction, bytes: &[u8]) -> bool {
    let prefixes = prefixes(bytes);
    let selectors = [0x66, 0xf2, 0xf3].iter().filter(|selector| prefixes.contains(selector)).count();
    let has_rex_w = prefixes.last().is_some_and(|prefix| prefix >> 3 == 9);
    let has_early_rex = prefixes.iter().rev().skip(1).any(|prefix| prefix >> 4 == 4);
    let has_null_segment = prefixes.iter().any(|prefix| matches!(prefix, 0x26 | 0x2e | 0x36 | 0x3e));
    match instruction.mnemonic() {
        // It obeys these prefixes, which CPUs ignore.
        _ if has_early_rex
            || has_null_segment && matches!(instruction.segment_prefix(), Register::FS | Register::GS) =>
        {
            true
        }
        // With a REX prefix it takes `ah` for `spl`.
        Lahf | Sahf => prefixes.iter().any(|prefix| prefix >> 4 == 4),
        // In the second encoding of `test` it takes rip for the address of the immediate.
        Test => matches!(*opcode(bytes), [0xf6 | 0xf7, modrm, ..] if extension(modrm) == 1),
        Loope | Loopne if prefixes.iter().any(|prefix| prefix & 0xfe == 0xf2) => true,
        // It cuts the target to 16 bits, as AMD's CPUs do and Intel's don't.
        Call | Jmp | Ret => prefixes.contains(&0x66) && !has_rex_w,
        _ if instruction.op0_kind() == OpKind::NearBranch64 => prefixes.contains(&0x66) && !has_rex_w,
        // Of several prefixes that select the operation, it obeys the wrong one.
        _ => selectors > 1 && (instruction.op0_register().is_xmm() || instruction.op1_register().is_xmm()),
    }
}
