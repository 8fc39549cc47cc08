//! Writes a process as an ELF core file.

use std::{fs, io, ops::Range, os::unix::fs::FileExt, path::Path};

use trapbox_linux::SignalInfo;
use trapbox_loader::{
    Segment,
    core_file::{CoreDump, CoreThread, MappedFile},
};
use trapbox_machine::memory::{Backing, Label, Mapping, PAGE_SIZE};

use crate::{
    Error, Sandbox,
    ground::draft::Draft,
    runner::{End, Now, Scene},
};

/// A mapping up to this size is written whole, so that the core needs no other file. Of a larger one, only what
/// the guest has written is.
const LARGEST_WHOLE_MAPPING: u64 = 64 << 20;
/// The most zeros that lie between two pages of one segment. They are a hole in the file.
const LARGEST_HOLE: u64 = 16 << 20;
const BYTES_AT_ONCE: usize = 1 << 20;

/// Writes the process that has stopped or, where the run ended well, the first child that crashed.
/// Returns whether there was one.
pub(crate) fn write(sandbox: &Sandbox, path: &Path) -> Result<bool, Error> {
    let main = sandbox.guest();
    let has_ended_well = matches!(main.end, Some(End::Exited(_))) || main.end.is_none() && sandbox.has_returned();
    let Some(guest) = (if has_ended_well { main.child_crashes.first().map(|crash| &**crash) } else { Some(main) })
    else {
        return Ok(false);
    };
    let scene = Scene { guest, ..sandbox.scene() };
    let first = || scene.thread(guest.kernel.threads().next()?.id);
    let Some(now) = scene.thread(guest.current).or_else(first) else { return Ok(false) };
    let signal = if let Some(End::Killed(_, info)) = guest.end { Some(info) } else { None };
    replace(path, |file| write_process(&now, signal, file)).map_err(|error| Error::writing(path, &error))?;
    Ok(true)
}

/// An earlier core stays until the new one is whole.
fn replace(path: &Path, fill: impl FnOnce(&fs::File) -> io::Result<()>) -> io::Result<()> {
    let path = fs::canonicalize(path).or_else(|_| std::path::absolute(path))?;
    if path.metadata().is_ok_and(|found| !found.is_file()) {
        return Err(io::Error::other("a core needs a regular file"));
    }
    let draft = Draft::of(&path, 0o600)?;
    fill(draft.file())?;
    draft.commit()
}

fn write_process(now: &Now<'_>, signal: Option<SignalInfo>, file: &fs::File) -> io::Result<()> {
    let number = signal.map_or(0, |info| info.signal.number().into());
    let mut views: Vec<_> = now.kernel.threads().filter(|view| view.pid == now.pid).collect();
    let name = views.first().map(|leader| leader.name.clone()).unwrap_or_default();
    views.sort_by_key(|view| view.id != now.thread);
    let threads = views.iter().map(|it| CoreThread { id: it.id.0, signal: number, registers: it.registers.clone() });
    let dump = CoreDump {
        arch: now.arch,
        pid: now.pid.0,
        name: name.as_bytes(),
        command_line: now
            .kernel
            .read_file_as(now.thread, format!("/proc/{}/cmdline", now.pid.0).as_bytes())
            .unwrap_or_default(),
        threads: threads.collect(),
        signal_info: signal.map(|info| info.encode(now.arch)),
        auxv: now.kernel.auxv(now.space),
        files: now.memory.mappings(now.space).filter_map(mapped_file).collect(),
        authentication_mask: authentication_mask(now.cpu),
    };
    let mut segments: Vec<_> = now.memory.mappings(now.space).flat_map(|mapping| segments(now, mapping)).collect();
    let headers = dump.headers(&mut segments);
    file.write_all_at(&headers, 0)?;
    file.set_len(segments.last().map_or(headers.len() as u64, |last| last.offset + last.file_size))?;
    segments.iter().try_for_each(|segment| write_segment(now, segment, file))
}

/// The bits of a pointer that hold its authentication code, where the CPU has such codes.
pub(crate) fn authentication_mask(cpu: &trapbox_isa::Cpu) -> Option<u64> {
    /// Above these lie the bit that picks the kernel's half, and the tag.
    const USER_BITS: u64 = (1 << 55) - 1;
    cpu.has("pauth").then(|| USER_BITS & !trapbox_isa::strip_pointer(cpu.arch(), USER_BITS))
}

fn mapped_file(mapping: &Mapping) -> Option<MappedFile> {
    let (Label::File(file), Backing::Object { offset, .. }) = (&mapping.label, mapping.backing) else { return None };
    Some(MappedFile { addresses: mapping.range(), offset, path: file.path.clone() })
}

/// Together they span the mapping. Each has contents at its start, and leaves the rest out.
fn segments(now: &Now<'_>, mapping: &Mapping) -> Vec<Segment> {
    let mut runs = kept_runs(now, mapping);
    if runs.first().is_none_or(|first| first.start > mapping.start) {
        runs.insert(0, mapping.start..mapping.start);
    }
    let ends = runs.iter().skip(1).map(|next| next.start).chain([mapping.end]);
    let segment = |(run, end): (&Range<u64>, u64)| Segment {
        vaddr: run.start,
        offset: 0,
        file_size: run.end - run.start,
        memory_size: end - run.start,
        prot: mapping.prot,
        align: PAGE_SIZE,
    };
    runs.iter().zip(ends).map(segment).collect()
}

/// The addresses whose contents go into the file.
fn kept_runs(now: &Now<'_>, mapping: &Mapping) -> Vec<Range<u64>> {
    let size = mapping.end - mapping.start;
    if size <= LARGEST_WHOLE_MAPPING && !mapping.prot.is_empty() {
        return vec![mapping.range()];
    }
    let mut pages: Vec<u64> = now.memory.written_pages(now.space, mapping).collect();
    pages.sort_unstable();
    // What lies between two pages of a file is the file's, not zeros.
    let largest_gap = if matches!(mapping.label, Label::File(_)) { 0 } else { LARGEST_HOLE };
    let mut runs: Vec<Range<u64>> = Vec::new();
    for page in pages {
        match runs.last_mut() {
            Some(last) if page.saturating_sub(last.end) <= largest_gap => last.end = page + PAGE_SIZE,
            _ => runs.push(page..page + PAGE_SIZE),
        }
    }
    runs
}

/// Pages of zeros are skipped, and so take no room on disk.
fn write_segment(now: &Now<'_>, segment: &Segment, file: &fs::File) -> io::Result<()> {
    const ZEROS: [u8; PAGE_SIZE as usize] = [0; PAGE_SIZE as usize];
    let (mut page, mut waiting) = (ZEROS, Vec::new());
    for end in (PAGE_SIZE..=segment.file_size).step_by(page.len()) {
        let has_data = now.memory.peek(now.space, segment.vaddr + end - PAGE_SIZE, &mut page) > 0 && page != ZEROS;
        if has_data {
            waiting.extend(page);
        }
        if !has_data || waiting.len() >= BYTES_AT_ONCE || end == segment.file_size {
            let waiting_end = if has_data { end } else { end - PAGE_SIZE };
            file.write_all_at(&waiting, segment.offset + waiting_end - waiting.len() as u64)?;
            waiting.clear();
        }
    }
    Ok(())
}
