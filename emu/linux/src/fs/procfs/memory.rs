//! What `/proc` says of a process's memory. Only pages that it has written privately count as resident.

use std::ops::Range;

use trapbox_machine::{
    Prot,
    memory::{Backing, Label, Mapping, MappingFlags, PAGE_SIZE},
};

use super::About;
use crate::{Errno, Kernel, errno::require, fs::walk::LONGEST_PATH};

/// In bytes.
pub(super) struct Usage {
    pub mapped: u64,
    pub resident: u64,
    pub code: u64,
    pub data: u64,
    pub stack: u64,
}

impl Usage {
    pub fn of(kernel: &Kernel, about: About) -> Self {
        let size = |counts: fn(&Mapping) -> bool| {
            about.mappings(kernel).filter(|mapping| counts(mapping)).map(|mapping| mapping.end - mapping.start).sum()
        };
        Self {
            mapped: size(|_| true),
            resident: resident(kernel, about, kernel.user_addresses()),
            code: size(|mapping| mapping.prot.contains(Prot::EXEC)),
            data: size(|mapping| mapping.prot.contains(Prot::WRITE) && !mapping.is_shared() && !is_stack(mapping)),
            stack: size(is_stack),
        }
    }
}

fn is_stack(mapping: &Mapping) -> bool {
    mapping.label == Label::Special("[stack]")
}

fn resident(kernel: &Kernel, about: About, range: Range<u64>) -> u64 {
    about.thread(kernel).map_or(0, |thread| kernel.memory.private_pages(thread.space, range).count() as u64 * PAGE_SIZE)
}

/// `statm`.
pub(super) fn in_pages(kernel: &Kernel, about: About) -> Option<String> {
    let Usage { mapped, resident, code, data, stack } = Usage::of(kernel, about);
    let [mapped, resident, code, data] =
        [mapped, resident, code, data + stack].map(|size| size.div_ceil(kernel.page_size));
    Some(format!("{mapped} {resident} 0 {code} 0 {data} 0\n"))
}

/// A line of `maps`.
fn heading(kernel: &Kernel, mapping: &Mapping) -> Vec<u8> {
    let (name, device, inode, offset) = match (&mapping.label, mapping.backing) {
        (Label::File(file), Backing::Object { offset, .. }) => (&file.path[..], file.device, file.inode, offset),
        (Label::Special(name), _) => (name.as_bytes(), 0, 0, 0),
        _ => (&b""[..], 0, 0, 0),
    };
    let Mapping { start, end, prot, .. } = mapping;
    let sharing = if mapping.is_shared() { 's' } else { 'p' };
    let fields = format!("{start:08x}-{end:08x} {prot}{sharing} {offset:08x} 00:{device:02x} {inode} ");
    let width = if name.is_empty() { 0 } else { 25 + 6 * kernel.arch.word_size() };
    let mut line = format!("{fields:width$}").into_bytes();
    line.extend(
        name.iter()
            .flat_map(|byte| if *byte == b'\n' { b"\\012" } else { std::slice::from_ref(byte) })
            .take(LONGEST_PATH),
    );
    line.push(b'\n');
    line
}

pub(super) fn maps(kernel: &Kernel, about: About) -> Option<Vec<u8>> {
    Some(about.mappings(kernel).flat_map(|mapping| heading(kernel, mapping)).collect())
}

/// Rows of sizes, as `meminfo` and `smaps` have them.
pub(super) fn size_rows(rows: &[(&str, u64)]) -> String {
    rows.iter().map(|(name, size)| format!("{:<16}{:>8} kB\n", format!("{name}:"), size / 1024)).collect()
}

fn resident_rows(size: u64) -> String {
    let kinds = [("Shared_Clean", 0), ("Shared_Dirty", 0), ("Private_Clean", 0), ("Private_Dirty", size)];
    let states = [("Referenced", size), ("Anonymous", size), ("AnonHugePages", 0), ("Swap", 0), ("Locked", 0)];
    size_rows(&[&[("Rss", size), ("Pss", size)][..], &kinds, &states].concat())
}

/// `smaps`.
pub(super) fn detailed_maps(kernel: &Kernel, about: About) -> Option<Vec<u8>> {
    let mut text = Vec::new();
    for mapping in about.mappings(kernel) {
        let Mapping { start, end, prot, flags, .. } = *mapping;
        let names = [
            ("rd ", prot.contains(Prot::READ)),
            ("wr ", prot.contains(Prot::WRITE)),
            ("ex ", prot.contains(Prot::EXEC)),
            ("sh ", mapping.is_shared()),
            ("dc ", flags.contains(MappingFlags::DONT_FORK)),
            ("wf ", flags.contains(MappingFlags::WIPE_ON_FORK)),
        ];
        let names: String = names.into_iter().filter_map(|(name, holds)| holds.then_some(name)).collect();
        let sizes = size_rows(&[
            ("Size", end - start),
            ("KernelPageSize", kernel.page_size),
            ("MMUPageSize", kernel.page_size),
        ]);
        text.extend(heading(kernel, mapping));
        text.extend(format!("{sizes}{}VmFlags: {names}\n", resident_rows(resident(kernel, about, start..end))).bytes());
    }
    Some(text)
}

/// `smaps_rollup`.
pub(super) fn summary(kernel: &Kernel, about: About) -> Option<String> {
    let range = about.mappings(kernel).next()?.start..about.mappings(kernel).last()?.end;
    let whole = Mapping { label: Label::Special("[rollup]"), ..Mapping::zeros(range.clone(), Prot::empty()) };
    Some(String::from_utf8(heading(kernel, &whole)).ok()? + &resident_rows(resident(kernel, about, range)))
}

/// From `mem`, whatever the protection.
pub(super) fn read(kernel: &Kernel, about: About, address: u64, length: usize) -> Result<Vec<u8>, Errno> {
    let Some(thread) = about.thread(kernel) else { return Ok(Vec::new()) };
    let mut bytes = vec![0; length];
    let count = kernel.memory.peek(thread.space, address, &mut bytes);
    bytes.truncate(count);
    require(count > 0 || length == 0, Errno::EIO).map(|()| bytes)
}

/// To `mem`: as a debugger does, but never to a file through a mapping that can't be written.
pub(super) fn write(kernel: &mut Kernel, about: About, start: u64, bytes: &[u8]) -> Result<usize, Errno> {
    let Some(space) = about.thread(kernel).map(|thread| thread.space) else { return Ok(0) };
    let mut done = 0;
    while done < bytes.len() {
        let address = start + done as u64;
        let piece = &bytes[done..bytes.len().min(done + (PAGE_SIZE - address % PAGE_SIZE) as usize)];
        let is_allowed = |mapping: &Mapping| !mapping.is_shared() || mapping.prot.contains(Prot::WRITE);
        if !kernel.memory.mapping(space, address).is_some_and(is_allowed)
            || kernel.memory.poke(space, address, piece).is_err()
        {
            break;
        }
        done += piece.len();
    }
    require(done > 0, Errno::EIO).map(|()| done)
}
