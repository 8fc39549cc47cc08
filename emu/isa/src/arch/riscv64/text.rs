//! RV64 instructions as text. A compressed one reads as what it stands for, as in objdump's listings.

use trapbox_machine::Arch;

use super::{
    Instruction as Scalar,
    Mnemonic::*,
    compressed::may_be_operation,
    csr,
    decode::fetch,
    row::{is_immediate, scatter},
    vector,
};
use crate::{Instruction, bits::Bits, disassemble::Disassembler};

pub fn integer_register(number: u8) -> &'static str {
    Arch::Riscv64.registers()[usize::from(number)].name
}

pub fn float_register(number: u8) -> &'static str {
    // They follow the integer registers and pc.
    Arch::Riscv64.registers()[33 + usize::from(number)].name
}

#[derive(Default)]
pub struct Text {
    /// What `auipc` has left in each register, as far as the listing shows.
    upper: [Option<u64>; 32],
}

impl Disassembler for Text {
    fn next(&mut self, bytes: &[u8], address: u64) -> Option<Instruction> {
        let fetched = fetch(bytes)?;
        let word = fetched.word;
        let mut listed = Instruction { address, length: fetched.length, ..Instruction::default() };
        listed.text = match fetched.scalar {
            _ if let Some(number) = may_be_operation(word) => format!("c.mop.{number}"),
            Some(instruction) => {
                self.resolve(&instruction, &mut listed);
                scalar(&instruction, address)
            }
            None if word == 0 => "unimp".to_owned(),
            None if fetched.length == 2 => format!(".2byte {word:#06x}"),
            None => {
                self.upper[word.register(7)] = None;
                vector::decode(word).map_or_else(|| format!(".4byte {word:#010x}"), |found| found.text)
            }
        };
        Some(listed)
    }
}

impl Text {
    fn resolve(&mut self, instruction: &Scalar, listed: &mut Instruction) {
        let Scalar { mnemonic, rs1, immediate, .. } = *instruction;
        let from_pc = Some(listed.address.wrapping_add_signed(immediate));
        let from_base = self.upper[usize::from(rs1)].map(|upper| upper.wrapping_add_signed(immediate));
        match mnemonic {
            Jal | Beq | Bne | Blt | Bge | Bltu | Bgeu => listed.target = from_pc,
            Lb | Lbu | Lh | Lhu | Lw | Lwu | Ld | Flh | Flw | Fld | Flq => {
                listed.literal = from_base.map(|place| (place, instruction.width()));
            }
            Sb | Sh | Sw | Sd | Fsh | Fsw | Fsd | Fsq | Jalr | Addi => listed.target = from_base,
            _ => {}
        }
        if matches!(mnemonic, Jal | Jalr | Ecall) {
            self.upper = [None; 32];
        } else if let Some(rd) = instruction.integer_destination() {
            self.upper[usize::from(rd)] = from_pc.filter(|_| mnemonic == Auipc);
        }
    }
}

/// The pseudo-instruction, with its operands, that people write instead.
fn alias(instruction: &Scalar) -> Option<(&'static str, &'static str)> {
    let Scalar { mnemonic, rd, rs1, rs2, immediate, .. } = *instruction;
    Some(match (mnemonic, rd, rs1) {
        (Addi, 0, 0) if immediate == 0 => ("nop", ""),
        (Addi, _, 0) => ("li", "d,j"),
        (Addi, ..) if immediate == 0 => ("mv", "d,s"),
        (Add, _, 0) => ("mv", "d,t"),
        (Addiw, ..) if immediate == 0 => ("sext.w", "d,s"),
        (Andi, ..) if immediate == 0xff => ("zext.b", "d,s"),
        (AddUw, ..) if rs2 == 0 => ("zext.w", "d,s"),
        (Xori, ..) if immediate == -1 => ("not", "d,s"),
        (Sub, _, 0) => ("neg", "d,t"),
        (Subw, _, 0) => ("negw", "d,t"),
        (Sltiu, ..) if immediate == 1 => ("seqz", "d,s"),
        (Sltu, _, 0) => ("snez", "d,t"),
        (Beq, ..) if rs2 == 0 => ("beqz", "s,p"),
        (Bne, ..) if rs2 == 0 => ("bnez", "s,p"),
        (Blt, ..) if rs2 == 0 => ("bltz", "s,p"),
        (Bge, ..) if rs2 == 0 => ("bgez", "s,p"),
        (Blt, _, 0) => ("bgtz", "t,p"),
        (Bge, _, 0) => ("blez", "t,p"),
        (Jal, 0, _) => ("j", "a"),
        (Jal, 1, _) => ("jal", "a"),
        (Jalr, 0, 1) if immediate == 0 => ("ret", ""),
        (Jalr, 0, _) => ("jr", if immediate == 0 { "s" } else { "j(s)" }),
        (Jalr, 1, _) => ("jalr", if immediate == 0 { "s" } else { "j(s)" }),
        (Fsgnj, ..) if rs1 == rs2 => ("fmv.*", "D,S"),
        (Fsgnjn, ..) if rs1 == rs2 => ("fneg.*", "D,S"),
        (Fsgnjx, ..) if rs1 == rs2 => ("fabs.*", "D,S"),
        (Csrrs, _, 0) => match instruction.csr() {
            csr::CYCLE => ("rdcycle", "d"),
            csr::TIME => ("rdtime", "d"),
            csr::INSTRET => ("rdinstret", "d"),
            _ => ("csrr", "d,E"),
        },
        _ if instruction.is_unimp() => ("unimp", ""),
        (Csrrw, 0, _) => ("csrw", "E,s"),
        _ => return None,
    })
}

fn scalar(instruction: &Scalar, address: u64) -> String {
    let row = instruction.row();
    let (name, operands) = alias(instruction).unwrap_or((row.name, row.operands));
    let name: String = name.chars().map(|letter| name_part(letter, instruction.word)).collect();
    // The dynamic rounding mode goes without saying, and so does the one of a conversion that is always exact.
    let is_exact = match instruction.mnemonic {
        FcvtDS | FcvtDH | FcvtSH => true,
        FcvtFmtW | FcvtFmtWu => instruction.format() == super::Format::D,
        _ => false,
    };
    let is_usual = instruction.rm() == if is_exact { 0 } else { Scalar::DYNAMIC_ROUNDING };
    let operands = operands.strip_suffix(",m").filter(|_| is_usual).unwrap_or(operands);
    let operands: String = operands.chars().map(|letter| operand(letter, instruction, address)).collect();
    format!("{name} {operands}").trim_end().to_owned()
}

fn name_part(letter: char, word: u32) -> String {
    let two_bits = |low| word.bits(low + 1, low) as usize;
    match letter {
        '*' => ["s", "d", "h", "q"][two_bits(25)].to_owned(),
        '#' => ["b", "h", "w", "d"][two_bits(12)].to_owned() + &name_part('&', word),
        '&' => ["", ".rl", ".aq", ".aqrl"][two_bits(25)].to_owned(),
        '%' if word.bit(25) => scatter(word, &[(30, 30, 2), (27, 26, 0)]).to_string(),
        '%' => scatter(word, &[(30, 30, 4), (27, 26, 2), (21, 20, 0)]).to_string(),
        _ => letter.to_string(),
    }
}

fn operand(letter: char, instruction: &Scalar, address: u64) -> String {
    let Scalar { rd, rs1, rs2, immediate, .. } = *instruction;
    match letter {
        'p' | 'a' => format!("{:#x}", address.wrapping_add_signed(immediate)),
        'u' => format!("{:#x}", immediate as u32 >> 12),
        'f' => instruction.fli_constant().map_or("min".to_owned(), |value| format!("{value:?}").to_lowercase()),
        _ if is_immediate(letter as u8) => immediate.to_string(),
        ',' => ", ".to_owned(),
        'd' => integer_register(rd).to_owned(),
        's' => integer_register(rs1).to_owned(),
        't' => integer_register(rs2).to_owned(),
        'D' => float_register(rd).to_owned(),
        'S' => float_register(rs1).to_owned(),
        'T' => float_register(rs2).to_owned(),
        'R' => float_register(instruction.rs3()).to_owned(),
        'm' => ["rne", "rtz", "rdn", "rup", "rmm", "", "", "dyn"][usize::from(instruction.rm())].to_owned(),
        'z' => "rtz".to_owned(),
        'E' => csr::name(instruction.csr()).map_or_else(|| format!("{:#x}", instruction.csr()), str::to_owned),
        'P' => format!("{}, {}", fence_set(instruction.predecessors()), fence_set(instruction.successors())),
        _ => letter.to_string(),
    }
}

fn fence_set(bits: u8) -> String {
    let letters: String =
        "iorw".chars().zip([8, 4, 2, 1]).filter(|&(_, bit)| bits & bit != 0).map(|(letter, _)| letter).collect();
    if letters.is_empty() { "0".to_owned() } else { letters }
}
