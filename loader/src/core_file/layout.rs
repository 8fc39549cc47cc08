//! Where the notes of a core file keep each register. One table serves reading and writing.

use trapbox_machine::{Arch, Registers, Slot};

pub const NT_PRSTATUS: u32 = 1;
pub const NT_FPREGSET: u32 = 2;
const NT_ARM_VFP: u32 = 0x400;
const NT_ARM_TLS: u32 = 0x401;

/// A note that holds registers of the thread whose `NT_PRSTATUS` came last.
pub struct RegisterNote {
    pub owner: &'static str,
    pub kind: u32,
    /// Of the whole note, as Linux writes it.
    pub size: usize,
    /// Offset, size and register.
    fields: Vec<(usize, usize, Slot)>,
}

/// Offsets in `struct elf_prstatus` and `struct elf_prpsinfo`.
pub struct StatusLayout {
    /// Of 16 bits.
    pub signal: usize,
    /// Of 32 bits.
    pub thread_id: usize,
    pub registers: usize,
    /// In `elf_prpsinfo`, of 32 bits.
    pub process_id: usize,
    /// In `elf_prpsinfo`: 16 bytes of name, and then 80 of the command line, which end the structure.
    pub process_name: usize,
}

impl StatusLayout {
    pub fn of(arch: Arch) -> Self {
        match arch.word_size() {
            8 => Self { signal: 12, thread_id: 32, registers: 112, process_id: 24, process_name: 40 },
            _ => Self { signal: 12, thread_id: 24, registers: 72, process_id: 12, process_name: 28 },
        }
    }
}

impl RegisterNote {
    /// `NT_PRSTATUS` first.
    pub fn all(arch: Arch) -> Vec<Self> {
        let gpr = |numbers: std::ops::Range<u8>| numbers.map(Slot::Gpr);
        match arch {
            Arch::Riscv64 => vec![
                Self::status(arch, 32, [Slot::Pc].into_iter().chain(gpr(1..32))),
                Self::new("CORE", NT_FPREGSET, 264).with(0, 8, (0..32).map(|n| Slot::Half(2 * n))).with(
                    256,
                    4,
                    [Slot::FpControl],
                ),
            ],
            Arch::Aarch64 => vec![
                Self::status(arch, 34, gpr(0..32).chain([Slot::Pc, Slot::Flags])),
                Self::new("CORE", NT_FPREGSET, 528).with(0, 16, (0..32).map(Slot::Vector)).with(
                    512,
                    4,
                    [Slot::FpStatus, Slot::FpControl],
                ),
                Self::new("LINUX", NT_ARM_TLS, 8).with(0, 8, [Slot::ThreadPointer(0)]),
            ],
            Arch::Arm => vec![
                Self::status(arch, 18, gpr(0..15).chain([Slot::Pc, Slot::Flags])),
                Self::new("LINUX", NT_ARM_VFP, 260).with(0, 8, (0..32).map(Slot::Half)).with(256, 4, [Slot::FpControl]),
            ],
            Arch::X86_64 => Self::of_x86_64(),
        }
    }

    fn of_x86_64() -> Vec<Self> {
        // The gaps are `orig_rax` and the segment selectors.
        let word = |n: usize| StatusLayout::of(Arch::X86_64).registers + 8 * n;
        let status = Self::status(Arch::X86_64, 27, [15, 14, 13, 12, 5, 3, 11, 10, 9, 8, 0, 1, 2, 6, 7].map(Slot::Gpr))
            .with(word(16), 8, [Slot::Pc])
            .with(word(18), 8, [Slot::Flags, Slot::Gpr(4)])
            .with(word(21), 8, [Slot::ThreadPointer(0), Slot::ThreadPointer(1)]);
        let fxsave = Self::new("CORE", NT_FPREGSET, 512)
            .with(0, 2, [Slot::X87Control, Slot::X87Status])
            .with(24, 4, [Slot::FpControl])
            .with(32, 16, (0..8).map(Slot::X87))
            .with(160, 16, (0..16).map(Slot::Vector));
        vec![status, fxsave]
    }

    fn new(owner: &'static str, kind: u32, size: usize) -> Self {
        Self { owner, kind, size, fields: Vec::new() }
    }

    /// After `words` registers comes one more word, `pr_fpvalid`.
    fn status(arch: Arch, words: usize, slots: impl IntoIterator<Item = Slot>) -> Self {
        let (start, word) = (StatusLayout::of(arch).registers, arch.word_size());
        Self::new("CORE", NT_PRSTATUS, start + word * (words + 1)).with(start, word, slots)
    }

    fn with(mut self, start: usize, size: usize, slots: impl IntoIterator<Item = Slot>) -> Self {
        self.fields.extend(slots.into_iter().enumerate().map(|(n, slot)| (start + n * size, size, slot)));
        self
    }

    /// `None` where the note is too short.
    pub fn decode(&self, note: &[u8], registers: &mut Registers) -> Option<()> {
        for &(offset, size, slot) in &self.fields {
            let mut bytes = [0; 16];
            bytes[..size].copy_from_slice(note.get(offset..offset + size)?);
            registers.set(slot, u128::from_le_bytes(bytes));
        }
        Some(())
    }

    /// The note's bytes, with zeros wherever no register goes.
    pub fn encode(&self, registers: &Registers) -> Vec<u8> {
        let mut note = vec![0; self.size];
        for &(offset, size, slot) in &self.fields {
            note[offset..offset + size].copy_from_slice(&registers.get(slot).to_le_bytes()[..size]);
        }
        note
    }
}
