//! From arguments to the bits that are passed, and the memory of strings and buffers.
//!
//! A buffer ends as close to an unmapped page as its alignment allows, so that an overrun soon faults. What is mapped
//! just beside it holds a pattern, so that a smaller one shows.

use std::ops::Range;

use super::{
    Caller,
    arch::table,
    convention::{Class, Scalar},
};
use crate::{
    Arg, Error, Prot, Report, Sandbox,
    ground::arg::fits,
    report::{Address, Buffer, hex},
};

/// Reports show buffers in full.
const LARGEST: usize = 16 << 20;
const ALIGNMENT: u64 = 16;

/// No text, no small number, and no two neighbours alike.
fn pattern(address: u64) -> u8 {
    0xb0 | (address % ALIGNMENT) as u8
}

/// The bytes that hold the pattern, before a buffer and after it.
fn margins(buffer: &Range<u64>, page_size: u64) -> [Range<u64>; 2] {
    let pages = pages(buffer, page_size);
    [pages.start.max(buffer.start - ALIGNMENT)..buffer.start, buffer.end..pages.end]
}

fn pages(buffer: &Range<u64>, page_size: u64) -> Range<u64> {
    buffer.start / page_size * page_size..buffer.end.max(buffer.start + 1).next_multiple_of(page_size)
}

impl Caller<'_> {
    /// The value to pass, and the memory that it points to.
    pub(super) fn scalar(&mut self, arg: &Arg) -> Result<(Scalar, Option<Range<u64>>), Error> {
        let arch = self.sandbox.machine_arch();
        let scalar = match *arg {
            Arg::Word(value) if fits(value, 8 * arch.word_size() as u32) => Scalar::word(value as u64),
            Arg::Word(value) if fits(value, 64) => {
                let why = format!("{value} doesn't fit in a word of {arch}: pass a 64-bit integer as i64:{value}");
                return Err(Error::invalid(why));
            }
            Arg::Word(value) => return Err(Error::invalid(format!("{value} doesn't fit in 64 bits"))),
            Arg::I8(value) => Scalar::narrow(value.into(), 8),
            Arg::U8(value) => Scalar::narrow(value.into(), 8),
            Arg::I16(value) => Scalar::narrow(value.into(), 16),
            Arg::U16(value) => Scalar::narrow(value.into(), 16),
            Arg::I32(value) => Scalar::narrow(value.into(), 32),
            Arg::U32(value) if table(arch).sign_extends_unsigned => Scalar::narrow((value as i32).into(), 32),
            Arg::U32(value) => Scalar::narrow(value.into(), 32),
            Arg::I64(value) => Scalar::new(Class::Int64, value as u64),
            Arg::U64(value) => Scalar::new(Class::Int64, value),
            Arg::F32(value) => Scalar::new(Class::F32, value.to_bits().into()),
            Arg::F64(value) => Scalar::new(Class::F64, value.to_bits()),
            Arg::Ellipsis => Scalar::new(Class::Ellipsis, 0),
            Arg::Void => return Err(Error::invalid("`()` is no value to pass: only a stub can return it")),
            Arg::Symbol(ref name) => Scalar::word(self.address_of(name)?),
            Arg::Str(ref text) => return self.buffer(text.as_bytes(), text.len() + 1),
            Arg::Bytes(ref bytes) => return self.buffer(bytes, bytes.len()),
            Arg::Buffer(length) => return self.buffer(&[], length),
        };
        Ok((scalar, None))
    }

    /// `length` bytes that start with `contents`.
    fn buffer(&mut self, contents: &[u8], length: usize) -> Result<(Scalar, Option<Range<u64>>), Error> {
        if length > LARGEST {
            return Err(Error::invalid(format!("a buffer takes at most {} MiB, not {length} bytes", LARGEST >> 20)));
        }
        let room = (length.max(1) as u64).next_multiple_of(ALIGNMENT);
        let page_size = self.sandbox.live()?.kernel.page_size();
        let mapped = room.next_multiple_of(page_size);
        let start = self.sandbox.map(mapped, Prot::ReadWrite)? + mapped - room;
        let buffer = start..start + length as u64;
        let [before, after] = margins(&buffer, page_size);
        self.sandbox.write(before.start, &before.map(pattern).chain(contents.iter().copied()).collect::<Vec<_>>())?;
        self.sandbox.write(after.start, &after.map(pattern).collect::<Vec<_>>())?;
        Ok((Scalar::word(start), Some(buffer)))
    }

    pub(super) fn free_buffer(&mut self, buffer: &Range<u64>) -> Result<(), Error> {
        let now = self.sandbox.live()?;
        let (space, pages) = (now.space, pages(buffer, now.kernel.page_size()));
        self.sandbox.edit(move |kernel| kernel.memory_mut().unmap(space, pages.clone()));
        Ok(())
    }
}

/// Says nothing of a buffer that the guest has unmapped.
pub(super) fn describe_buffer(sandbox: &Sandbox, argument: usize, buffer: &Range<u64>, report: &mut Report) {
    let read = |range: &Range<u64>| sandbox.read(range.start, (range.end - range.start) as usize);
    let Ok(bytes) = read(buffer) else { return };
    let changed = |margin: Range<u64>| {
        let found = read(&margin).unwrap_or_default();
        margin.zip(found).filter(|&(address, byte)| byte != pattern(address)).map(|(address, _)| address).collect()
    };
    let [before, after]: [Vec<u64>; 2] = margins(buffer, sandbox.guest().kernel.page_size()).map(changed);
    let reaches = [
        before.first().map(|first| (buffer.start - first, "before the start")),
        after.last().map(|last| (last + 1 - buffer.end, "past the end")),
    ];
    for (count, side) in reaches.into_iter().flatten() {
        let unit = if count == 1 { "byte" } else { "bytes" };
        report.notes.push(format!("the call wrote {count} {unit} {side} of argument {argument}"));
    }
    let overrun = reaches.iter().any(Option::is_some);
    report.buffers.push(Buffer { argument, address: Address(buffer.start), bytes: hex(&bytes), overrun });
}
