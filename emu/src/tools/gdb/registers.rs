//! Registers as gdb knows them: a target description, and their bytes in its order.

use std::fmt::Write;

use trapbox_machine::{Registers, Slot};

/// What differs between architectures.
pub(super) struct Description {
    pub architecture: &'static str,
    pub features: Vec<Feature>,
    /// The bits of the status register that user code can change.
    pub writable_flags: u64,
    /// Whether hardware stops before a watched access, so that gdb steps over the instruction by itself.
    pub steps_over_watchpoints: bool,
    /// The thread pointer, and where from it glibc points to the thread's vector of thread-local blocks.
    pub thread_vector: (Slot, i64),
}

/// A set of registers whose name and members gdb's manual fixes.
pub(super) struct Feature {
    name: &'static str,
    /// XML that defines the types of its registers.
    types: String,
    registers: Vec<Register>,
}

struct Register {
    name: String,
    bits: usize,
    kind: &'static str,
    source: Source,
}

#[derive(Clone, Copy)]
pub(super) enum Source {
    Slot(Slot),
    /// `width` bits of a slot, from `shift` up.
    Field {
        slot: Slot,
        shift: u8,
        width: u8,
    },
    /// Writes are ignored.
    Constant(u64),
    Computed {
        read: fn(&Registers) -> u128,
        write: fn(&mut Registers, u128),
    },
}

impl Feature {
    pub fn new(name: &'static str, types: impl Into<String>) -> Self {
        Self { name, types: types.into(), registers: Vec::new() }
    }

    pub fn with(mut self, name: impl Into<String>, bits: usize, kind: &'static str, source: Source) -> Self {
        self.registers.push(Register { name: name.into(), bits, kind, source });
        self
    }

    pub fn slot(self, name: impl Into<String>, bits: usize, kind: &'static str, slot: Slot) -> Self {
        self.with(name, bits, kind, Source::Slot(slot))
    }

    /// `prefix0`, `prefix1` and so on.
    pub fn numbered(self, prefix: &str, count: u8, bits: usize, kind: &'static str, slot: fn(u8) -> Slot) -> Self {
        (0..count).fold(self, |feature, number| feature.slot(format!("{prefix}{number}"), bits, kind, slot(number)))
    }
}

/// XML for a type that shows a status register by the names of its set bits.
pub(super) fn flags_type(id: &str, bits: &[(&str, u8)]) -> String {
    let fields = bits.iter().map(|(name, bit)| format!(r#"<field name="{name}" start="{bit}" end="{bit}"/>"#));
    format!(r#"<flags id="{id}" size="4">{}</flags>"#, fields.collect::<String>())
}

/// XML for a union of vectors that fill 128 bits, each given by its name, its element type and their count.
pub(super) fn vector_union(id: &str, views: &[(&str, &str, u8)]) -> String {
    let (mut vectors, mut fields) = (String::new(), String::new());
    for (name, element, count) in views {
        let _ = write!(vectors, r#"<vector id="{id}_{name}" type="{element}" count="{count}"/>"#);
        let _ = write!(fields, r#"<field name="{name}" type="{id}_{name}"/>"#);
    }
    format!(r#"{vectors}<union id="{id}">{fields}</union>"#)
}

impl Description {
    pub fn xml(&self) -> String {
        let mut xml = format!(
            r#"<?xml version="1.0"?><!DOCTYPE target SYSTEM "gdb-target.dtd"><target version="1.0"><architecture>{}</architecture><osabi>GNU/Linux</osabi>"#,
            self.architecture
        );
        for Feature { name, types, registers } in &self.features {
            let _ = write!(xml, r#"<feature name="org.gnu.gdb.{name}">{types}"#);
            for Register { name, bits, kind, .. } in registers {
                let _ = write!(xml, r#"<reg name="{name}" bitsize="{bits}" type="{kind}"/>"#);
            }
            xml += "</feature>";
        }
        xml + "</target>"
    }

    pub fn read_all(&self, registers: &Registers) -> Vec<u8> {
        self.registers().flat_map(|register| register.read(registers)).collect()
    }

    pub fn read(&self, number: usize, registers: &Registers) -> Option<Vec<u8>> {
        Some(self.registers().nth(number)?.read(registers))
    }

    /// `None` where there are too few or too many bytes.
    pub fn write_all(&self, registers: &mut Registers, mut bytes: &[u8]) -> Option<()> {
        for (number, register) in self.registers().enumerate() {
            self.write(number, registers, bytes.split_off(..register.bits / 8)?)?;
        }
        bytes.is_empty().then_some(())
    }

    pub fn write(&self, number: usize, registers: &mut Registers, bytes: &[u8]) -> Option<()> {
        let register = self.registers().nth(number).filter(|register| register.bits == 8 * bytes.len())?;
        let value = bytes.iter().rev().fold(0, |value, &byte| value << 8 | u128::from(byte));
        let mut merge = |slot, value: u128, mask: u128| registers.set(slot, registers.get(slot) & !mask | value & mask);
        match register.source {
            Source::Slot(Slot::Flags) => merge(Slot::Flags, value, self.writable_flags.into()),
            Source::Slot(slot) => merge(slot, value, u128::MAX),
            Source::Field { slot, shift, width } => merge(slot, value << shift, ((1 << width) - 1) << shift),
            Source::Constant(_) => {}
            Source::Computed { write, .. } => write(registers, value),
        }
        Some(())
    }

    fn registers(&self) -> impl Iterator<Item = &Register> {
        self.features.iter().flat_map(|feature| &feature.registers)
    }
}

impl Register {
    fn read(&self, registers: &Registers) -> Vec<u8> {
        let value = match self.source {
            Source::Slot(slot) => registers.get(slot),
            Source::Field { slot, shift, width } => registers.get(slot) >> shift & ((1 << width) - 1),
            Source::Constant(value) => value.into(),
            Source::Computed { read, .. } => read(registers),
        };
        value.to_le_bytes()[..self.bits / 8].to_vec()
    }
}
