//! riscv64: every scalar extension that trapbox runs. The headings are those of the unprivileged manual.

mod bit_manipulation;
mod control;
mod float;
mod integer;
mod memory;
#[cfg(test)]
mod tests;

use trapbox_isa::riscv64::{Instruction, Mnemonic::*, Verdict, decode_for};
use trapbox_machine::{Arch, Mode, Registers};

use super::{Bits, Fetched, FrontEnd, atomic::Update};
use crate::{
    ExecutionState, State,
    ir::{
        BinaryOp as B, Builder, CacheMaintenance, Condition, FloatOp, Format, Op, Operand, Reg,
        Shift::{Arithmetic, Left, Right, RotateLeft, RotateRight},
        Sign, Size, UnaryOp,
        Width::{Full, Signed32},
    },
};

pub static FRONT_END: FrontEnd = FrontEnd {
    arch: Arch::Riscv64,
    // a5, a4, a0, a3, a2, a1, s0, sp, s1 and s2
    busiest: [Reg(15), Reg(14), Reg(10), Reg(13), Reg(12), Reg(11), Reg(8), Reg(2), Reg(9), Reg(18)],
    stack_pointer: Reg(2),
    address_width: Full,
    alignment_bits: 1,
    pointer_state_bits: 0,
    float: float::RULES,
    translate,
    load_special,
    store_special,
};

fn load_special(registers: &Registers, state: &mut State) -> ExecutionState {
    state.vectors[..32].copy_from_slice(&registers.vector);
    state[Reg::FLOAT_CONTROL] = registers.fp_control.bits(7, 5).into();
    state[Reg::FLOAT_STATUS] = registers.fp_control.bits(4, 0).into();
    ExecutionState::default()
}

fn store_special(state: &State, _: ExecutionState, registers: &mut Registers) {
    registers.vector.copy_from_slice(&state.vectors[..32]);
    registers.fp_control = (state[Reg::FLOAT_CONTROL] << 5 | state[Reg::FLOAT_STATUS]) as u32;
}

/// An instruction's integer operands, as operations name them.
#[derive(Clone, Copy)]
struct Operands {
    rd: Reg,
    rs1: Reg,
    rs2: Reg,
    immediate: i64,
}

impl Operands {
    fn of(instruction: &Instruction) -> Self {
        Self {
            rd: destination(instruction.rd),
            rs1: source(instruction.rs1),
            rs2: source(instruction.rs2),
            immediate: instruction.immediate,
        }
    }
}

fn source(number: u8) -> Reg {
    if number == 0 { Reg::ZERO } else { Reg(number) }
}

fn destination(number: u8) -> Reg {
    if number == 0 { Reg::DISCARD } else { Reg(number) }
}

fn translate(b: &mut Builder, fetched: &Fetched<'_>) -> Option<()> {
    let Verdict { length, instruction } = decode_for(fetched.cpu, fetched.bytes)?;
    b.start_instruction(fetched.at, length);
    match instruction {
        Ok(instruction) => operations(b, &instruction, fetched),
        Err(trap) => b.trap(trap),
    }
    Some(())
}

/// One row for each instruction that is legal on the CPU.
fn operations(b: &mut Builder, i: &Instruction, fetched: &Fetched<'_>) {
    let x @ Operands { rd, rs1, rs2, immediate } = Operands::of(i);
    match i.mnemonic {
        // "Integer Computational Instructions"
        Lui => b.set(rd, immediate),
        Auipc => b.set(rd, (b.pc as i64).wrapping_add(immediate)),
        Addi => b.add(rd, rs1, immediate),
        Andi => b.and(rd, rs1, immediate),
        Ori => b.or(rd, rs1, immediate),
        Xori => b.binary(B::Xor, Full, rd, rs1, immediate),
        Slti => integer::set_if(b, x, Condition::Less, immediate),
        Sltiu => integer::set_if(b, x, Condition::Below, immediate),
        Slli => b.binary(B::Shift(Left), Full, rd, rs1, immediate),
        Srli => b.binary(B::Shift(Right), Full, rd, rs1, immediate),
        Srai => b.binary(B::Shift(Arithmetic), Full, rd, rs1, immediate),
        Addiw => b.binary(B::Add, Signed32, rd, rs1, immediate),
        Slliw => b.binary(B::Shift(Left), Signed32, rd, rs1, immediate),
        Srliw => b.binary(B::Shift(Right), Signed32, rd, rs1, immediate),
        Sraiw => b.binary(B::Shift(Arithmetic), Signed32, rd, rs1, immediate),
        Add => b.add(rd, rs1, rs2),
        Sub => b.binary(B::Sub, Full, rd, rs1, rs2),
        And => b.and(rd, rs1, rs2),
        Or => b.or(rd, rs1, rs2),
        Xor => b.binary(B::Xor, Full, rd, rs1, rs2),
        Slt => integer::set_if(b, x, Condition::Less, rs2),
        Sltu => integer::set_if(b, x, Condition::Below, rs2),
        Sll => b.binary(B::Shift(Left), Full, rd, rs1, rs2),
        Srl => b.binary(B::Shift(Right), Full, rd, rs1, rs2),
        Sra => b.binary(B::Shift(Arithmetic), Full, rd, rs1, rs2),
        Addw => b.binary(B::Add, Signed32, rd, rs1, rs2),
        Subw => b.binary(B::Sub, Signed32, rd, rs1, rs2),
        Sllw => b.binary(B::Shift(Left), Signed32, rd, rs1, rs2),
        Srlw => b.binary(B::Shift(Right), Signed32, rd, rs1, rs2),
        Sraw => b.binary(B::Shift(Arithmetic), Signed32, rd, rs1, rs2),

        // "Control Transfer Instructions", and the system's
        Jal => control::jal(b, i),
        Jalr => control::jalr(b, i),
        Beq => control::branch(b, x, Condition::Equal),
        Bne => control::branch(b, x, Condition::NotEqual),
        Blt => control::branch(b, x, Condition::Less),
        Bge => control::branch(b, x, Condition::GreaterOrEqual),
        Bltu => control::branch(b, x, Condition::Below),
        Bgeu => control::branch(b, x, Condition::AboveOrEqual),
        Ecall => b.push(Op::Syscall(b.next)),
        Csrrw => control::csr(b, i, None, rs1.into()),
        Csrrs => control::csr(b, i, Some(B::Or), rs1.into()),
        Csrrc => control::csr(b, i, Some(B::AndNot), rs1.into()),
        Csrrwi => control::csr(b, i, None, immediate.into()),
        Csrrsi => control::csr(b, i, Some(B::Or), immediate.into()),
        Csrrci => control::csr(b, i, Some(B::AndNot), immediate.into()),

        // "Load and Store Instructions", "Memory Ordering Instructions", and those for caches
        Lb | Lh | Lw | Ld => memory::load(b, x, memory::size(i), true),
        Lbu | Lhu | Lwu => memory::load(b, x, memory::size(i), false),
        Sb | Sh | Sw | Sd => memory::store(b, x, memory::size(i)),
        Fence => memory::fence(b, i),
        FenceTso => memory::fence_tso(b),
        FenceI => b.push(Op::Maintain { operation: CacheMaintenance::FlushHart, address: Reg::ZERO }),
        CboClean | CboFlush => memory::clean_block(b, rs1),
        CboZero => memory::zero_block(b, rs1),
        // Hints, and waits that may end at any time.
        Pause | PrefetchI | PrefetchR | PrefetchW | WrsNto | WrsSto => {}

        // M
        Mul => b.binary(B::Mul, Full, rd, rs1, rs2),
        Mulh => b.binary(B::MulHigh { signed: true }, Full, rd, rs1, rs2),
        Mulhu => b.binary(B::MulHigh { signed: false }, Full, rd, rs1, rs2),
        Mulhsu => integer::mulhsu(b, x),
        Div => b.binary(integer::DIV, Full, rd, rs1, rs2),
        Divu => b.binary(integer::DIVU, Full, rd, rs1, rs2),
        Rem => b.binary(B::Rem { signed: true }, Full, rd, rs1, rs2),
        Remu => b.binary(B::Rem { signed: false }, Full, rd, rs1, rs2),
        Mulw => b.binary(B::Mul, Signed32, rd, rs1, rs2),
        Divw => b.binary(integer::DIV, Signed32, rd, rs1, rs2),
        Divuw => b.binary(integer::DIVU, Signed32, rd, rs1, rs2),
        Remw => b.binary(B::Rem { signed: true }, Signed32, rd, rs1, rs2),
        Remuw => b.binary(B::Rem { signed: false }, Signed32, rd, rs1, rs2),

        // A, Zabha and Zacas
        Lr => memory::load_reserved(b, i),
        Sc => memory::store_conditional(b, i),
        Amoswap => memory::amo(b, i, Update::Swap),
        Amoadd => memory::amo(b, i, Update::Binary(B::Add)),
        Amoxor => memory::amo(b, i, Update::Binary(B::Xor)),
        Amoand => memory::amo(b, i, Update::Binary(B::And)),
        Amoor => memory::amo(b, i, Update::Binary(B::Or)),
        Amomin => memory::amo(b, i, Update::Keep(Condition::Less)),
        Amomax => memory::amo(b, i, Update::Keep(Condition::Greater)),
        Amominu => memory::amo(b, i, Update::Keep(Condition::Below)),
        Amomaxu => memory::amo(b, i, Update::Keep(Condition::Above)),
        Amocas => memory::amocas(b, i),
        AmocasQ => memory::amocas_q(b, i),

        // F, D and Zfhmin
        Flh | Flw | Fld => float::load(b, i),
        Fsh | Fsw | Fsd => float::store(b, i),
        Fmadd => float::rounded(b, i, FloatOp::MulAdd { negate_product: false, negate_addend: false }),
        Fmsub => float::rounded(b, i, FloatOp::MulAdd { negate_product: false, negate_addend: true }),
        Fnmsub => float::rounded(b, i, FloatOp::MulAdd { negate_product: true, negate_addend: false }),
        Fnmadd => float::rounded(b, i, FloatOp::MulAdd { negate_product: true, negate_addend: true }),
        Fadd => float::rounded(b, i, FloatOp::Add),
        Fsub => float::rounded(b, i, FloatOp::Sub),
        Fmul => float::rounded(b, i, FloatOp::Mul),
        Fdiv => float::rounded(b, i, FloatOp::Div),
        Fsqrt => float::rounded(b, i, FloatOp::Sqrt),
        Fsgnj => float::fsgnj(b, i),
        Fsgnjn => float::exact(b, i, FloatOp::WithSign(Sign::InverseOfSecond)),
        Fsgnjx => float::exact(b, i, FloatOp::WithSign(Sign::Product)),
        Fmin => float::exact(b, i, FloatOp::Min { numbers: true }),
        Fmax => float::exact(b, i, FloatOp::Max { numbers: true }),
        Feq => float::compare(b, i, FloatOp::Equal),
        Flt => float::compare(b, i, FloatOp::Less),
        Fle => float::compare(b, i, FloatOp::LessOrEqual),
        Fclass => float::fclass(b, i),
        FcvtWFmt => float::to_integer(b, i, Size::B32, true),
        FcvtWuFmt => float::to_integer(b, i, Size::B32, false),
        FcvtLFmt => float::to_integer(b, i, Size::B64, true),
        FcvtLuFmt => float::to_integer(b, i, Size::B64, false),
        FcvtFmtW => float::from_integer(b, i, Size::B32, true),
        FcvtFmtWu => float::from_integer(b, i, Size::B32, false),
        FcvtFmtL => float::from_integer(b, i, Size::B64, true),
        FcvtFmtLu => float::from_integer(b, i, Size::B64, false),
        FcvtDS | FcvtHS => float::convert(b, i, Format::Single),
        FcvtSD | FcvtHD => float::convert(b, i, Format::Double),
        FcvtSH | FcvtDH => float::convert(b, i, Format::Half),
        FmvXH | FmvXW | FmvXD => float::move_to_integer(b, i),
        FmvHX | FmvWX | FmvDX => float::move_from_integer(b, i),

        // Zfa
        Fli => float::fli(b, i),
        Fminm => float::exact(b, i, FloatOp::Min { numbers: false }),
        Fmaxm => float::exact(b, i, FloatOp::Max { numbers: false }),
        Fround => float::rounded(b, i, FloatOp::Round { exact: false }),
        Froundnx => float::rounded(b, i, FloatOp::Round { exact: true }),
        Fltq => float::compare_quietly(b, i, float::LESS),
        Fleq => float::compare_quietly(b, i, float::LESS | float::EQUAL),
        FcvtmodWD => float::fcvtmod(b, i),

        // Zba
        Sh1add => b.add(rd, rs2, Operand::Shifted(rs1, Left, 1)),
        Sh2add => b.add(rd, rs2, Operand::Shifted(rs1, Left, 2)),
        Sh3add => b.add(rd, rs2, Operand::Shifted(rs1, Left, 3)),
        AddUw => b.add(rd, rs2, integer::unsigned_word(rs1, 0)),
        Sh1addUw => b.add(rd, rs2, integer::unsigned_word(rs1, 1)),
        Sh2addUw => b.add(rd, rs2, integer::unsigned_word(rs1, 2)),
        Sh3addUw => b.add(rd, rs2, integer::unsigned_word(rs1, 3)),
        SlliUw => b.set(rd, integer::unsigned_word(rs1, immediate as u8)),

        // Zbb and Zbkb
        Andn => b.binary(B::AndNot, Full, rd, rs1, rs2),
        Orn => b.binary(B::OrNot, Full, rd, rs1, rs2),
        Xnor => b.binary(B::XorNot, Full, rd, rs1, rs2),
        Clz => b.unary(UnaryOp::LeadingZeros, Full, rd, rs1),
        Ctz => b.unary(UnaryOp::TrailingZeros, Full, rd, rs1),
        Cpop => b.unary(UnaryOp::CountOnes, Full, rd, rs1),
        Clzw => b.unary(UnaryOp::LeadingZeros, Signed32, rd, rs1),
        Ctzw => b.unary(UnaryOp::TrailingZeros, Signed32, rd, rs1),
        Cpopw => b.unary(UnaryOp::CountOnes, Signed32, rd, rs1),
        Min => b.choose(Condition::Less, Full, rd, rs1, rs2),
        Minu => b.choose(Condition::Below, Full, rd, rs1, rs2),
        Max => b.choose(Condition::Greater, Full, rd, rs1, rs2),
        Maxu => b.choose(Condition::Above, Full, rd, rs1, rs2),
        SextB => b.set(rd, Operand::extended(rs1, Size::B8, true)),
        SextH => b.set(rd, Operand::extended(rs1, Size::B16, true)),
        ZextH => b.and(rd, rs1, 0xffff),
        Rol => b.binary(B::Shift(RotateLeft), Full, rd, rs1, rs2),
        Ror => b.binary(B::Shift(RotateRight), Full, rd, rs1, rs2),
        Rori => b.binary(B::Shift(RotateRight), Full, rd, rs1, immediate),
        Rolw => b.binary(B::Shift(RotateLeft), Signed32, rd, rs1, rs2),
        Rorw => b.binary(B::Shift(RotateRight), Signed32, rd, rs1, rs2),
        Roriw => b.binary(B::Shift(RotateRight), Signed32, rd, rs1, immediate),
        Rev8 => b.unary(UnaryOp::SwapBytes, Full, rd, rs1),
        OrcB => bit_manipulation::orc_b(b, x),
        Brev8 => bit_manipulation::brev8(b, x),
        Pack => bit_manipulation::pack(b, x, Size::B32, Full),
        Packw => bit_manipulation::pack(b, x, Size::B16, Signed32),
        Packh => bit_manipulation::pack(b, x, Size::B8, Full),

        // Zbs
        Bset => bit_manipulation::change_bit(b, x, B::Or),
        Bclr => bit_manipulation::change_bit(b, x, B::AndNot),
        Binv => bit_manipulation::change_bit(b, x, B::Xor),
        Bext => bit_manipulation::bext(b, x, rs2),
        Bseti => b.or(rd, rs1, 1_i64 << immediate),
        Bclri => b.binary(B::AndNot, Full, rd, rs1, 1_i64 << immediate),
        Binvi => b.binary(B::Xor, Full, rd, rs1, 1_i64 << immediate),
        Bexti => bit_manipulation::bext(b, x, immediate),

        // Zbc, Zbkc and Zbkx
        Clmul => b.call(bit_manipulation::CLMUL, rd, &[rs1, rs2], 0),
        Clmulr => b.call(bit_manipulation::CLMUL, rd, &[rs1, rs2], 63),
        Clmulh => b.call(bit_manipulation::CLMUL, rd, &[rs1, rs2], 64),
        Xperm4 => b.call(bit_manipulation::XPERM, rd, &[rs1, rs2], 4),
        Xperm8 => b.call(bit_manipulation::XPERM, rd, &[rs1, rs2], 8),

        // Zknh and Zksh
        Sha256sum0 => bit_manipulation::mix(b, x, Signed32, [(RotateRight, 2), (RotateRight, 13), (RotateRight, 22)]),
        Sha256sum1 => bit_manipulation::mix(b, x, Signed32, [(RotateRight, 6), (RotateRight, 11), (RotateRight, 25)]),
        Sha256sig0 => bit_manipulation::mix(b, x, Signed32, [(RotateRight, 7), (RotateRight, 18), (Right, 3)]),
        Sha256sig1 => bit_manipulation::mix(b, x, Signed32, [(RotateRight, 17), (RotateRight, 19), (Right, 10)]),
        Sha512sum0 => bit_manipulation::mix(b, x, Full, [(RotateRight, 28), (RotateRight, 34), (RotateRight, 39)]),
        Sha512sum1 => bit_manipulation::mix(b, x, Full, [(RotateRight, 14), (RotateRight, 18), (RotateRight, 41)]),
        Sha512sig0 => bit_manipulation::mix(b, x, Full, [(RotateRight, 1), (RotateRight, 8), (Right, 7)]),
        Sha512sig1 => bit_manipulation::mix(b, x, Full, [(RotateRight, 19), (RotateRight, 61), (Right, 6)]),
        Sm3p0 => bit_manipulation::mix(b, x, Signed32, [(RotateLeft, 0), (RotateLeft, 9), (RotateLeft, 17)]),
        Sm3p1 => bit_manipulation::mix(b, x, Signed32, [(RotateLeft, 0), (RotateLeft, 15), (RotateLeft, 23)]),

        // Zicond and Zimop
        CzeroEqz => integer::keep_if(b, x, Condition::NotEqual),
        CzeroNez => integer::keep_if(b, x, Condition::Equal),
        MopR | MopRr => b.set(rd, 0),

        // The others trap, or belong to extensions that no CPU advertises.
        _ => b.trap(fetched.cpu.trap_for_unknown(Mode::Standard, fetched.bytes)),
    }
}
