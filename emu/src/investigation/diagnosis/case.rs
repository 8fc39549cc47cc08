//! The evidence, and the questions that every diagnosis asks of it.

use trapbox_isa::{Cpu, Description, Instruction};
use trapbox_loader::{Contents, SymbolKind};
use trapbox_machine::{Arch, Branch, BranchKind, Mode, Prot, Registers, memory::Label};

use super::arch::{Encoding, Table, table};
use crate::{
    Cause, Fault, Frame,
    ground::symbols::Target,
    report::{Address, Jump, Mapping, base_name},
    runner::LONGEST_INSTRUCTION,
};

const REPORTED_BRANCHES: usize = 16;

/// One thread at its trap, in a live guest or a core file.
pub(crate) struct Case<'a> {
    pub cpu: &'a Cpu,
    pub target: Target<'a>,
    /// With pc at the instruction that trapped.
    pub registers: &'a Registers,
    /// Oldest first. Empty where there was no replay.
    pub branches: &'a [Branch],
    pub frames: &'a [Frame],
}

/// What a file's symbols say of an address.
pub(super) struct Symbol {
    pub name: String,
    pub start: u64,
    pub is_function: bool,
    pub is_data: bool,
    pub mode: Mode,
}

impl Case<'_> {
    pub(super) fn arch(&self) -> Arch {
        self.cpu.arch()
    }

    pub(super) fn pc(&self) -> u64 {
        self.registers.pc
    }

    pub(super) fn sp(&self) -> u64 {
        self.registers.sp(self.arch())
    }

    pub(super) fn table(&self) -> &'static Table {
        table(self.arch())
    }

    pub(super) fn encoding(&self, mode: Mode) -> &'static Encoding {
        (self.table().encoding)(mode)
    }

    pub(super) fn mode(&self) -> Mode {
        self.registers.mode(self.arch())
    }

    pub(super) fn fault(&self, cause: Cause, summary: impl Into<String>, hint: impl Into<String>) -> Fault {
        Fault::new(cause, self.pc(), summary, hint)
    }

    /// As many of `length` bytes as can be read.
    pub(super) fn bytes(&self, address: u64, length: usize) -> Vec<u8> {
        let mut bytes = vec![0; length];
        let length = self.target.memory.peek(self.target.space, address, &mut bytes);
        bytes.truncate(length);
        bytes
    }

    /// Whether the bytes at pc start with this many zeros, or with zeros up to the end of what can be read.
    pub(super) fn has_zeros(&self, count: usize) -> bool {
        self.bytes(self.pc(), count).iter().all(|byte| *byte == 0)
    }

    pub(super) fn number(&self, address: u64, size: usize) -> Option<u64> {
        self.target.memory.peek_number(self.target.space, address, size.min(8))
    }

    pub(super) fn instruction_at(&self, address: u64, mode: Mode) -> Option<(Vec<u8>, Instruction)> {
        let mut bytes = self.bytes(address, LONGEST_INSTRUCTION);
        let instruction = trapbox_isa::disassemble(self.arch(), mode, &bytes, address);
        bytes.truncate(instruction.length.into());
        (!bytes.is_empty()).then_some((bytes, instruction))
    }

    /// The text of the instruction at pc.
    pub(super) fn text(&self) -> String {
        self.instruction_at(self.pc(), self.mode()).map(|(_, instruction)| instruction.text).unwrap_or_default()
    }

    pub(super) fn mnemonic(&self) -> String {
        self.instruction_at(self.pc(), self.mode()).map(|(_, it)| it.mnemonic().to_owned()).unwrap_or_default()
    }

    /// What the instruction at pc does.
    pub(super) fn description(&self) -> Option<Description> {
        trapbox_isa::describe(self.arch(), self.mode(), &self.bytes(self.pc(), LONGEST_INSTRUCTION), self.pc())
    }

    pub(super) fn is_executable(&self, address: u64) -> bool {
        self.target.memory.mapping(self.target.space, address).is_some_and(|mapping| mapping.prot.contains(Prot::EXEC))
    }

    /// The last branch, if running straight on from its target can have led to pc.
    pub(super) fn arrival(&self) -> Option<&Branch> {
        self.branches.last().filter(|branch| branch.to <= self.pc())
    }

    /// Each branch, with where the straight run from its target ended: at the next branch, or at pc.
    pub(super) fn stretches(&self) -> impl DoubleEndedIterator<Item = (&Branch, u64)> {
        let end = |index: usize| self.branches.get(index + 1).map_or(self.pc(), |next| next.from);
        self.branches.iter().enumerate().map(move |(index, branch)| (branch, end(index)))
    }

    /// The last branch, if pc is its target.
    pub(super) fn jump_to_pc(&self) -> Option<&Branch> {
        self.branches.last().filter(|branch| branch.to == self.pc())
    }

    /// The instruction set that `branch` was itself read in.
    pub(super) fn mode_of_branch(&self, branch: &Branch) -> Mode {
        (self.table().mode_of_branch)(self, branch)
    }

    /// The names on the stack, innermost first.
    pub(super) fn functions(&self) -> impl Iterator<Item = &str> {
        self.frames.iter().filter_map(|frame| frame.function.as_deref())
    }

    pub(super) fn symbol(&self, address: u64) -> Option<Symbol> {
        let (binary, bias) = self.target.binary_at(address)?;
        let symbol = binary.symbol_at(address.wrapping_sub(bias))?;
        Some(Symbol {
            name: trapbox_loader::demangle(&symbol.name).to_string(),
            start: symbol.address.wrapping_add(bias),
            is_function: symbol.kind == SymbolKind::Function,
            is_data: symbol.kind == SymbolKind::Data,
            mode: symbol.mode,
        })
    }

    /// The name of the section at `address`, if that is not for code.
    pub(super) fn data_section(&self, address: u64) -> Option<String> {
        let (binary, bias) = self.target.binary_at(address)?;
        let mut in_memory = binary.image().sections().iter().filter(|section| section.is_allocated);
        let section = in_memory.rfind(|section| section.addresses().contains(&address.wrapping_sub(bias)))?;
        (!section.is_code).then(|| section.name().to_string())
    }

    /// What a mapping symbol says is at `address`.
    pub(super) fn contents(&self, address: u64) -> Option<Contents> {
        let (binary, bias) = self.target.binary_at(address)?;
        binary.contents_at(address.wrapping_sub(bias))
    }

    /// `compare` or `table+0x8`.
    pub(super) fn name_of(&self, address: u64) -> Option<String> {
        let symbol = self.symbol(address)?;
        let address = if symbol.mode == Mode::Thumb { self.arch().code_address(address) } else { address };
        let offset = address.wrapping_sub(symbol.start);
        Some(if offset == 0 { symbol.name } else { format!("{}+{offset:#x}", symbol.name) })
    }

    pub(super) fn mapping(&self, address: u64) -> Option<Mapping> {
        let mapping = self.target.memory.mapping(self.target.space, address)?;
        let holds_code = mapping.prot.contains(Prot::EXEC) || mapping.range().contains(&self.pc());
        let name = match &mapping.label {
            Label::Special(name) => (*name).to_owned(),
            _ if holds_code && self.target.is_generated(address) => Frame::JIT.to_owned(),
            Label::File(file) => base_name(&file.path),
            Label::Anonymous => "[anon]".to_owned(),
        };
        Some(Mapping { start: Address(mapping.start), end: Address(mapping.end), prot: mapping.prot.to_string(), name })
    }

    /// `0x1000 (table) is in prog 0x1000-0x2000 (r--)`.
    pub(super) fn whereabouts(&self, address: u64) -> Option<String> {
        let name = self.name_of(address).map(|name| format!(" ({name})")).unwrap_or_default();
        Some(format!("{address:#x}{name} is in {}", self.mapping(address)?))
    }

    /// Makes `branch` the fault's origin, and says how it led to pc.
    pub(super) fn blame_branch(&self, fault: &mut Fault, branch: &Branch) {
        let origin = self.target.frame_at(branch.from);
        let kind = kind_name(branch.kind);
        fault.details.push(match self.pc().wrapping_sub(branch.to) {
            0 => format!("it was reached by a {kind} in {origin}"),
            _ if branch.to > self.pc() || Some(branch) != self.branches.last() => {
                format!("a {kind} in {origin} led to {:#x}", branch.to)
            }
            1 => format!("it was reached by running on for one byte after a {kind} in {origin}"),
            distance => format!("it was reached by running on for {distance} bytes after a {kind} in {origin}"),
        });
        fault.origin = Some(origin);
        if self.target.is_generated(branch.from) && self.mapping(branch.from) != self.mapping(self.pc()) {
            fault.related_code = self.code_up_to(branch);
        }
    }

    pub(super) fn jumps(&self) -> Vec<Jump> {
        let jump = |branch: &Branch| Jump {
            kind: kind_name(branch.kind).to_owned(),
            from: self.target.frame_at(branch.from),
            to: self.target.frame_at(branch.to),
        };
        self.branches[self.branches.len().saturating_sub(REPORTED_BRANCHES)..].iter().map(jump).collect()
    }
}

fn kind_name(kind: BranchKind) -> &'static str {
    match kind {
        BranchKind::Call | BranchKind::IndirectCall => "call",
        BranchKind::Jump | BranchKind::IndirectJump => "jump",
        BranchKind::Return => "return",
    }
}
