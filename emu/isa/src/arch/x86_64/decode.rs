//! From iced's view of an instruction to ours.

use iced_x86::{Code, CpuidFeature, Decoder, DecoderError, DecoderOptions, FlowControl, Instruction, Mnemonic};
use trapbox_machine::{BranchKind, Mode};

use super::extensions::*;
use crate::{
    Cpu, Trap,
    decode::{Decoded, Kind},
    extension::Set,
};

const LONGEST: usize = 15;

/// `None` where `bytes` ends inside the instruction.
#[inline]
pub fn instruction(bytes: &[u8], address: u64) -> Option<Instruction> {
    let mut decoder = Decoder::with_ip(64, bytes, address, DecoderOptions::NONE);
    let instruction = decoder.decode();
    (decoder.last_error() != DecoderError::NoMoreBytes || bytes.len() >= LONGEST).then_some(instruction)
}

pub fn decode(_: Mode, bytes: &[u8], cpu: Set) -> Option<Decoded> {
    match super::common::decode(bytes) {
        Some((length, branch)) => Some(Decoded { branch, ..Decoded::new(length, Kind::Plain, Set::NONE) }),
        None => with_iced(bytes, cpu),
    }
}

pub fn with_iced(bytes: &[u8], cpu: Set) -> Option<Decoded> {
    Some(classify(&instruction(bytes, 0)?, cpu))
}

impl Cpu {
    /// iced's view of the instruction at `pc`, with its [`Cpu::legality`]. `None` where `bytes` ends inside it.
    #[inline]
    pub fn decode_x86_64(&self, bytes: &[u8], pc: u64) -> Option<(Instruction, Result<(), Trap>)> {
        let instruction = instruction(bytes, pc)?;
        let decoded = classify(&instruction, self.allowed);
        let is_surely_legal = decoded.kind == Kind::Plain && self.advertised.contains(decoded.needs);
        Some((instruction, if is_surely_legal { Ok(()) } else { self.legality(Mode::Standard, bytes) }))
    }
}

fn classify(instruction: &Instruction, cpu: Set) -> Decoded {
    if instruction.is_invalid() {
        return Decoded::new(1, Kind::Undefined, Set::NONE);
    }
    let needs =
        instruction.cpuid_features().iter().try_fold(Set::NONE, |all, &feature| Some(all | extension(feature)?));
    let kind = kind(instruction, needs);
    let needs = match instruction.mnemonic() {
        // Compilers emit these for every CPU: they are `bsf` and no-ops on the older ones.
        Mnemonic::Tzcnt | Mnemonic::Rdsspd | Mnemonic::Rdsspq => Set::NONE,
        Mnemonic::Lahf | Mnemonic::Sahf => SAHF,
        // Without the extension it is `bsr`: a wrong result and no trap.
        Mnemonic::Lzcnt if !cpu.contains(LZCNT) => Set::NONE,
        _ => needs.unwrap_or_default(),
    };
    Decoded { branch: branch(instruction), ..Decoded::new(instruction.len() as u8, kind, needs) }
}

fn kind(instruction: &Instruction, needs: Option<Set>) -> Kind {
    use Mnemonic::*;
    match instruction.mnemonic() {
        Syscall => Kind::Syscall,
        Ud0 | Ud1 | Ud2 | Int1 | Int3 => Kind::Deliberate,
        Int => match instruction.immediate8() {
            3 => Kind::Deliberate,
            // The gate for 32-bit system calls.
            0x80 => Kind::Plain,
            _ => Kind::Privileged,
        },
        Rdpmc => Kind::Privileged,
        _ if instruction.is_privileged() || needs.is_none() => Kind::Privileged,
        _ => Kind::Plain,
    }
}

fn branch(instruction: &Instruction) -> Option<BranchKind> {
    match instruction.flow_control() {
        FlowControl::UnconditionalBranch | FlowControl::ConditionalBranch => Some(BranchKind::Jump),
        FlowControl::IndirectBranch => Some(BranchKind::IndirectJump),
        FlowControl::Call if instruction.code() == Code::Call_rel32_64 => Some(BranchKind::Call),
        FlowControl::IndirectCall => Some(BranchKind::IndirectCall),
        FlowControl::Return if instruction.mnemonic() == Mnemonic::Ret => Some(BranchKind::Return),
        _ => None,
    }
}

/// `None` for the features that only a kernel or a hypervisor can use.
fn extension(feature: CpuidFeature) -> Option<Set> {
    use CpuidFeature as F;
    Some(match feature {
        F::INTEL8086 | F::INTEL186 | F::INTEL286 | F::INTEL386 | F::INTEL486 | F::X64 => Set::NONE,
        F::FPU | F::FPU287 | F::FPU387 | F::MMX | F::SSE | F::SSE2 | F::FXSR | F::CMOV | F::CX8 => Set::NONE,
        F::CPUID | F::TSC | F::CLFSH | F::SYSCALL | F::SEP | F::MULTIBYTENOP | F::PAUSE => Set::NONE,
        // No-ops where they are unknown.
        F::CET_IBT | F::CLDEMOTE | F::MPX | F::PREFETCHW | F::PREFETCHWT1 | F::PREFETCHITI | F::HLE => Set::NONE,
        F::SSE3 => SSE3,
        F::SSSE3 => SSSE3,
        F::SSE4_1 => SSE4_1,
        F::SSE4_2 => SSE4_2,
        F::POPCNT => POPCNT,
        F::CMPXCHG16B => CX16,
        F::RDTSCP => RDTSCP,
        F::AES => AES,
        F::PCLMULQDQ => PCLMUL,
        F::MOVBE => MOVBE,
        F::LZCNT => LZCNT,
        F::BMI1 => BMI,
        F::BMI2 => BMI2,
        F::ADX => ADX,
        F::XSAVE => XSAVE,
        F::XSAVEOPT => XSAVEOPT,
        F::XSAVEC => XSAVEC,
        F::FSGSBASE => FSGSBASE,
        F::RDRAND => RDRND,
        F::RDSEED => RDSEED,
        F::RDPID => RDPID,
        F::CLFLUSHOPT => CLFLUSHOPT,
        F::CLWB => CLWB,
        F::SERIALIZE => SERIALIZE,
        F::SHA => SHA,
        F::AVX => AVX,
        F::F16C => F16C,
        F::FMA => FMA,
        F::AVX2 => AVX2,
        F::AVX512VL => AVX512VL,
        F::AVX512F => AVX512F,
        F::AVX512CD => AVX512CD,
        F::AVX512DQ => AVX512DQ,
        F::AVX512BW => AVX512BW,
        F::AVX512_IFMA => AVX512IFMA,
        F::AVX512_VBMI => AVX512VBMI,
        F::AVX512_VBMI2 => AVX512VBMI2,
        F::AVX512_VNNI => AVX512VNNI,
        F::AVX512_BITALG => AVX512BITALG,
        F::AVX512_VPOPCNTDQ => AVX512VPOPCNTDQ,
        F::AVX512_VP2INTERSECT => AVX512VP2INTERSECT,
        F::AVX512_BF16 => AVX512BF16,
        F::AVX512_FP16 => AVX512FP16,
        F::AVX512ER => AVX512ER,
        F::AVX512PF => AVX512PF,
        F::AVX512_4FMAPS => AVX5124FMAPS,
        F::AVX512_4VNNIW => AVX5124VNNIW,
        F::AVX_VNNI => AVXVNNI,
        F::AVX_VNNI_INT8 => AVXVNNIINT8,
        F::AVX_VNNI_INT16 => AVXVNNIINT16,
        F::AVX_IFMA => AVXIFMA,
        F::AVX_NE_CONVERT => AVXNECONVERT,
        F::GFNI => GFNI,
        F::VAES => VAES,
        F::VPCLMULQDQ => VPCLMULQDQ,
        F::SHA512 => SHA512,
        F::SM3 => SM3,
        F::SM4 => SM4,
        F::AMX_TILE => AMX_TILE,
        F::AMX_INT8 => AMX_INT8,
        F::AMX_BF16 => AMX_BF16,
        F::AMX_FP16 => AMX_FP16,
        F::AMX_COMPLEX => AMX_COMPLEX,
        F::RTM | F::HLE_or_RTM => RTM,
        F::TSXLDTRK => TSXLDTRK,
        F::CET_SS => SHSTK,
        F::PKU => PKU,
        F::MOVDIRI => MOVDIRI,
        F::MOVDIR64B => MOVDIR64B,
        F::ENQCMD => ENQCMD,
        F::WAITPKG => WAITPKG,
        F::PTWRITE => PTWRITE,
        F::UINTR => UINTR,
        F::KL | F::AESKLE => KL,
        F::WIDE_KL => WIDEKL,
        F::CMPCCXADD => CMPCCXADD,
        F::RAO_INT => RAOINT,
        F::SGX1 => SGX,
        F::D3NOW | F::D3NOWEXT => D3NOW,
        F::SSE4A => SSE4A,
        F::FMA4 => FMA4,
        F::XOP => XOP,
        F::TBM => TBM,
        F::LWP => LWP,
        F::MONITORX => MWAITX,
        F::CLZERO => CLZERO,
        F::RDPRU => RDPRU,
        F::PADLOCK_ACE | F::PADLOCK_PHE | F::PADLOCK_PMM | F::PADLOCK_RNG | F::PADLOCK_GMI => PADLOCK,
        _ => return None,
    })
}
