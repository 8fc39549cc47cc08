//! RV64 instructions as text. A compressed one reads as what it stands for, as in objdump's listings.

use super::{
    compressed::may_be_operation,
    decode::fetch,
    float::CONSTANTS,
    row::{Row, immediate, scatter},
    vector,
};
use crate::{
    Instruction,
    bits::{Bits, halfword},
    disassemble::Disassembler,
};

pub fn integer_register(word: u32, field: u32) -> &'static str {
    let names = "zero ra sp gp tp t0 t1 t2 s0 s1 a0 a1 a2 a3 a4 a5 a6 a7 s2 s3 s4 s5 s6 s7 s8 s9 s10 s11 t3 t4 t5 t6";
    names.split(' ').nth(word.register(field)).unwrap_or_default()
}

pub fn float_register(word: u32, field: u32) -> &'static str {
    let names = "ft0 ft1 ft2 ft3 ft4 ft5 ft6 ft7 fs0 fs1 fa0 fa1 fa2 fa3 fa4 fa5 fa6 fa7 \
                 fs2 fs3 fs4 fs5 fs6 fs7 fs8 fs9 fs10 fs11 ft8 ft9 ft10 ft11";
    names.split(' ').nth(word.register(field)).unwrap_or_default()
}

#[derive(Default)]
pub struct Text {
    /// What `auipc` has left in each register, as far as the listing shows.
    upper: [Option<u64>; 32],
}

impl Disassembler for Text {
    fn next(&mut self, bytes: &[u8], address: u64) -> Option<Instruction> {
        let (fetched, half) = (fetch(bytes)?, halfword(bytes)?);
        let mut instruction = Instruction { address, length: fetched.length, ..Instruction::default() };
        instruction.text = match (fetched.word, may_be_operation(half)) {
            (_, Some(number)) => format!("c.mop.{number}"),
            (None, _) if half == 0 => "unimp".to_owned(),
            (None, _) => format!(".2byte {half:#06x}"),
            (Some(word), _) => match Row::find(word) {
                Some(row) => {
                    self.resolve(row, word, &mut instruction);
                    scalar(row, word, address)
                }
                None => {
                    self.upper[word.register(7)] = None;
                    vector::decode(word).map_or_else(|| format!(".4byte {word:#010x}"), |found| found.text)
                }
            },
        };
        Some(instruction)
    }
}

impl Text {
    fn resolve(&mut self, row: &Row, word: u32, instruction: &mut Instruction) {
        let offset = row.operands.chars().find_map(|letter| immediate(letter, word)).unwrap_or(0);
        let from_pc = Some(instruction.address.wrapping_add_signed(offset));
        let from_base = self.upper[word.register(15)].map(|upper| upper.wrapping_add_signed(offset));
        match word.bits(6, 0) {
            0x63 | 0x6f => instruction.target = from_pc,
            0x03 => instruction.literal = from_base.map(|place| (place, 1 << word.bits(13, 12))),
            0x07 => instruction.literal = from_base.map(|place| (place, 1 << word.bits(14, 12))),
            0x23 | 0x27 | 0x67 => instruction.target = from_base,
            _ if row.name == "addi" => instruction.target = from_base,
            _ => {}
        }
        if matches!(row.name, "jal" | "jalr" | "ecall") {
            self.upper = [None; 32];
        } else if row.operands.starts_with('d') {
            self.upper[word.register(7)] = from_pc.filter(|_| row.name == "auipc" && word.register(7) != 0);
        }
    }
}

/// The pseudo-instruction, with its operands, that people write instead.
fn alias(row: &Row, word: u32) -> Option<(&'static str, &'static str)> {
    let (rd, rs1, rs2, constant) = (word.register(7), word.register(15), word.register(20), word.signed_bits(31, 20));
    Some(match (row.name, rd, rs1) {
        ("addi", 0, 0) if constant == 0 => ("nop", ""),
        ("addi", _, 0) => ("li", "d,j"),
        ("addi", ..) if constant == 0 => ("mv", "d,s"),
        ("add", _, 0) => ("mv", "d,t"),
        ("addiw", ..) if constant == 0 => ("sext.w", "d,s"),
        ("andi", ..) if constant == 0xff => ("zext.b", "d,s"),
        ("add.uw", ..) if rs2 == 0 => ("zext.w", "d,s"),
        ("xori", ..) if constant == -1 => ("not", "d,s"),
        ("sub", _, 0) => ("neg", "d,t"),
        ("subw", _, 0) => ("negw", "d,t"),
        ("sltiu", ..) if constant == 1 => ("seqz", "d,s"),
        ("sltu", _, 0) => ("snez", "d,t"),
        ("beq", ..) if rs2 == 0 => ("beqz", "s,p"),
        ("bne", ..) if rs2 == 0 => ("bnez", "s,p"),
        ("blt", ..) if rs2 == 0 => ("bltz", "s,p"),
        ("bge", ..) if rs2 == 0 => ("bgez", "s,p"),
        ("blt", _, 0) => ("bgtz", "t,p"),
        ("bge", _, 0) => ("blez", "t,p"),
        ("jal", 0, _) => ("j", "a"),
        ("jal", 1, _) => ("jal", "a"),
        ("jalr", 0, 1) if constant == 0 => ("ret", ""),
        ("jalr", 0, _) => ("jr", if constant == 0 { "s" } else { "j(s)" }),
        ("jalr", 1, _) => ("jalr", if constant == 0 { "s" } else { "j(s)" }),
        ("fsgnj.*", ..) if rs1 == rs2 => ("fmv.*", "D,S"),
        ("fsgnjn.*", ..) if rs1 == rs2 => ("fneg.*", "D,S"),
        ("fsgnjx.*", ..) if rs1 == rs2 => ("fabs.*", "D,S"),
        ("csrrs", _, 0) => ("csrr", "d,E"),
        ("csrrw", 0, _) => ("csrw", "E,s"),
        _ => return None,
    })
}

fn scalar(row: &Row, word: u32, address: u64) -> String {
    let (name, operands) = alias(row, word).unwrap_or((row.name, row.operands));
    let name: String = name.chars().map(|letter| name_part(letter, word)).collect();
    // The dynamic rounding mode goes without saying, and so does the one of a conversion that is always exact.
    let is_exact = ["fcvt.d.s", "fcvt.d.w", "fcvt.d.wu", "fcvt.d.h", "fcvt.s.h"].contains(&name.as_str());
    let is_usual = word.bits(14, 12) == if is_exact { 0 } else { 7 };
    let operands = operands.strip_suffix(",m").filter(|_| is_usual).unwrap_or(operands);
    let operands: String = operands.chars().map(|letter| operand(letter, word, address)).collect();
    format!("{name} {operands}").trim_end().to_owned()
}

fn name_part(letter: char, word: u32) -> String {
    let two_bits = |low| word.bits(low + 1, low) as usize;
    match letter {
        '*' => ["s", "d", "h", "q"][two_bits(25)].to_owned(),
        '#' => ["b", "h", "w", "d"][two_bits(12)].to_owned() + ["", ".rl", ".aq", ".aqrl"][two_bits(25)],
        '%' if word.bit(25) => scatter(word, &[(30, 30, 2), (27, 26, 0)]).to_string(),
        '%' => scatter(word, &[(30, 30, 4), (27, 26, 2), (21, 20, 0)]).to_string(),
        _ => letter.to_string(),
    }
}

fn operand(letter: char, word: u32, address: u64) -> String {
    match (letter, immediate(letter, word)) {
        ('p' | 'a', Some(offset)) => format!("{:#x}", address.wrapping_add_signed(offset)),
        ('u', _) => format!("{:#x}", word >> 12),
        (_, Some(value)) => value.to_string(),
        (',', _) => ", ".to_owned(),
        ('d', _) => integer_register(word, 7).to_owned(),
        ('s', _) => integer_register(word, 15).to_owned(),
        ('t', _) => integer_register(word, 20).to_owned(),
        ('D', _) => float_register(word, 7).to_owned(),
        ('S', _) => float_register(word, 15).to_owned(),
        ('T', _) => float_register(word, 20).to_owned(),
        ('R', _) => float_register(word, 27).to_owned(),
        ('m', _) => ["rne", "rtz", "rdn", "rup", "rmm", "", "", "dyn"][word.bits(14, 12) as usize].to_owned(),
        ('z', _) => "rtz".to_owned(),
        ('f', _) if word.register(15) == 1 => "min".to_owned(),
        ('f', _) => format!("{:?}", CONSTANTS[word.register(15)]).to_lowercase(),
        ('E', _) => control_register(word.bits(31, 20)),
        ('P', _) => format!("{}, {}", fence_set(word.bits(27, 24)), fence_set(word.bits(23, 20))),
        _ => letter.to_string(),
    }
}

fn fence_set(bits: u32) -> String {
    let letters: String =
        "iorw".chars().zip((0..4).rev()).filter(|&(_, bit)| bits.bit(bit)).map(|(letter, _)| letter).collect();
    if letters.is_empty() { "0".to_owned() } else { letters }
}

fn control_register(number: u32) -> String {
    #[rustfmt::skip]
    const NAMES: &[(u32, &str)] = &[
        (0x001, "fflags"), (0x002, "frm"), (0x003, "fcsr"), (0x008, "vstart"), (0x009, "vxsat"), (0x00a, "vxrm"),
        (0x00f, "vcsr"), (0x011, "ssp"), (0x015, "seed"), (0x100, "sstatus"), (0x180, "satp"), (0x300, "mstatus"),
        (0x301, "misa"), (0xb00, "mcycle"), (0xb02, "minstret"), (0xc00, "cycle"), (0xc01, "time"), (0xc02, "instret"),
        (0xc20, "vl"), (0xc21, "vtype"), (0xc22, "vlenb"), (0xf11, "mvendorid"), (0xf12, "marchid"), (0xf13, "mimpid"),
        (0xf14, "mhartid"),
    ];
    NAMES.iter().find(|row| row.0 == number).map_or_else(|| format!("{number:#x}"), |row| row.1.to_owned())
}
