//! What an RV64 instruction needs.

use trapbox_machine::Mode;

use super::{Instruction, Mnemonic::*, compressed, csr, extensions::*, vector};
use crate::{
    Cpu, Trap,
    bits::{halfword, word},
    decode::{Decoded, Kind},
    extension::Set,
};

/// The bytes of one instruction.
pub struct Fetched {
    pub length: u8,
    /// A short one is in the low half.
    pub word: u32,
    pub scalar: Option<Instruction>,
    /// What being compressed needs.
    needs: Set,
}

/// `None` where `bytes` ends inside the instruction.
#[inline]
pub fn fetch(bytes: &[u8]) -> Option<Fetched> {
    let half = halfword(bytes)?;
    if half & 3 == 3 {
        let word = word(bytes)?;
        return Some(Fetched { length: 4, word, scalar: Instruction::from_word(word), needs: Set::NONE });
    }
    let (scalar, needs) = compressed::expand(half).unzip();
    Some(Fetched { length: 2, word: half, scalar, needs: needs.unwrap_or_default() })
}

/// What some bytes are to one CPU.
pub struct Verdict {
    pub length: u8,
    /// An instruction that trapbox runs on it, or else the trap.
    pub instruction: Result<Instruction, Trap>,
}

/// `None` where `bytes` ends inside the instruction.
#[inline]
pub fn decode_for(cpu: &Cpu, bytes: &[u8]) -> Option<Verdict> {
    let fetched = fetch(bytes)?;
    let decoded = classify(&fetched, bytes);
    let runs = matches!(decoded.kind, Kind::Plain | Kind::Syscall) && decoded.lacking(cpu.advertised).is_empty();
    let trap = || cpu.legality(Mode::Standard, bytes).err().unwrap_or(Trap::Undefined);
    Some(Verdict { length: fetched.length, instruction: fetched.scalar.filter(|_| runs).ok_or_else(trap) })
}

pub fn decode(_: Mode, bytes: &[u8], _: Set) -> Option<Decoded> {
    Some(classify(&fetch(bytes)?, bytes))
}

#[inline]
fn classify(fetched: &Fetched, bytes: &[u8]) -> Decoded {
    let only = |kind| Decoded::new(fetched.length, kind, Set::NONE);
    let plain = |needs| Decoded::new(fetched.length, Kind::Plain, needs);
    let Some(instruction) = &fetched.scalar else {
        return match vector::decode(fetched.word) {
            Some(found) => plain(found.needs),
            // The short `unimp` is two zero bytes. More of them are more likely data.
            None if fetched.word == 0 && !bytes.starts_with(&[0; 4]) => only(Kind::Deliberate),
            None => only(Kind::Undefined),
        };
    };
    match instruction.mnemonic {
        Ecall => only(Kind::Syscall),
        Ebreak => only(Kind::Deliberate),
        Sret | Mret | Dret | Wfi => only(Kind::Privileged),
        SfenceVma | SinvalVma | SfenceWInval | SfenceInvalIr | HfenceVvma | HfenceGvma => only(Kind::Privileged),
        // Linux lets no program discard a cache block.
        CboInval => only(Kind::Privileged),
        Csrrw | Csrrs | Csrrc | Csrrwi | Csrrsi | Csrrci => control_register(instruction).map_or_else(only, plain),
        // Zabha has no narrow reservations, a pair of registers starts at an even one, and AES has no later round.
        Lr | Sc if instruction.width() < 4 => only(Kind::Undefined),
        AmocasQ if (instruction.rd | instruction.rs2) & 1 != 0 => only(Kind::Undefined),
        Aes64ks1i if instruction.immediate > 10 => only(Kind::Undefined),
        _ => {
            let row = instruction.row();
            let needs = fetched.needs | row.needs(instruction.word);
            let or_any = row.or_any.when(fetched.length == 4 && !needs.contains(ZABHA));
            Decoded { branch: instruction.branch(), or_any, ..plain(needs) }
        }
    }
}

/// What the access needs, or else why it traps.
fn control_register(instruction: &Instruction) -> Result<Set, Kind> {
    match instruction.csr() {
        _ if instruction.is_unimp() => Err(Kind::Deliberate),
        number if csr::is_read_only(number) && instruction.writes_csr() => Err(Kind::Undefined),
        csr::FFLAGS | csr::FRM | csr::FCSR => Ok(F),
        csr::VSTART | csr::VXSAT | csr::VXRM | csr::VCSR | csr::VL | csr::VTYPE | csr::VLENB => Ok(V),
        csr::TIME => Ok(Set::NONE),
        // The other counters, the shadow stack and the entropy source are closed unless the kernel opens them.
        csr::CYCLE..=csr::HPMCOUNTER31 | csr::SSP | csr::SEED => Err(Kind::Privileged),
        number if !csr::is_for_user_mode(number) => Err(Kind::Privileged),
        _ => Err(Kind::Undefined),
    }
}
