//! Instructions as text.

use trapbox_machine::{Arch, Mode};

use crate::arch::isa;

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Instruction {
    pub address: u64,
    pub length: u8,
    /// The mnemonic, one space and the operands; a directive such as `.inst 0x…` where the bytes are no instruction.
    pub text: String,
    /// Where the mnemonic starts in `text`: after x86's prefixes.
    pub(crate) mnemonic_start: usize,
    /// Where a branch goes, or the address that the instruction computes from pc. Without the Thumb bit.
    pub target: Option<u64>,
    /// The address and size of what a pc-relative load reads.
    pub literal: Option<(u64, u8)>,
}

impl Instruction {
    /// The part of `text` that names the instruction, for messages. [`crate::describe`] tells what it does.
    pub fn mnemonic(&self) -> &str {
        self.text[self.mnemonic_start..].split(' ').next().unwrap_or_default()
    }

    /// The bytes that are left when the input ends inside an instruction.
    pub(crate) fn leftover(bytes: &[u8], address: u64) -> Self {
        let listed: Vec<_> = bytes.iter().map(|byte| format!("{byte:#04x}")).collect();
        let text = format!(".byte {}", listed.join(", "));
        Self { address, length: bytes.len() as u8, text, ..Self::default() }
    }
}

/// Disassembles one instruction after another. Addresses that take two instructions to make, with `auipc` or
/// `adrp`, show as the `target` or `literal` of the second.
pub struct Reader(Box<dyn Disassembler>);

impl Reader {
    pub fn new(arch: Arch, mode: Mode) -> Self {
        Self((isa(arch).disassembler)(mode))
    }

    /// The first instruction of `bytes`. Its length is zero only if there are no bytes.
    pub fn next(&mut self, bytes: &[u8], address: u64) -> Instruction {
        self.0.next(bytes, address).unwrap_or_else(|| Instruction::leftover(bytes, address))
    }
}

/// The first instruction of `bytes`, as a new [`Reader`] gives it.
pub fn disassemble(arch: Arch, mode: Mode, bytes: &[u8], address: u64) -> Instruction {
    Reader::new(arch, mode).next(bytes, address)
}

/// All the instructions of `bytes`, as one [`Reader`] gives them.
pub fn disassemble_run(arch: Arch, mode: Mode, mut bytes: &[u8], mut address: u64) -> Vec<Instruction> {
    let (mut reader, mut instructions) = (Reader::new(arch, mode), Vec::new());
    while !bytes.is_empty() {
        let instruction = reader.next(bytes, address);
        bytes = &bytes[instruction.length.into()..];
        address = address.wrapping_add(instruction.length.into()) & arch.word_mask();
        instructions.push(instruction);
    }
    instructions
}

/// Takes consecutive instructions, and may remember what earlier ones did.
pub(crate) trait Disassembler {
    /// `None` where `bytes` ends inside the instruction.
    fn next(&mut self, bytes: &[u8], address: u64) -> Option<Instruction>;
}

/// The first instruction of `bytes` as Capstone prints it.
pub(crate) fn capstone_text(capstone: Option<&capstone::Capstone>, bytes: &[u8], address: u64) -> Option<String> {
    let instructions = capstone?.disasm_count(bytes, address, 1).ok()?;
    instruction_text(instructions.first()?)
}

pub(crate) fn instruction_text(instruction: &capstone::Insn) -> Option<String> {
    Some(format!("{} {}", instruction.mnemonic()?, instruction.op_str()?).trim_end().to_owned())
}
