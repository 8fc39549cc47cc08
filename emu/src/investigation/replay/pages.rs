//! The history of one page: who mapped, wrote, protected and flushed it.

use std::{
    cell::RefCell,
    collections::{BTreeMap, HashMap},
    ops::Range,
};

use trapbox_linux::{Errno, Event, Pid, Syscall};
use trapbox_machine::{
    Access, DataAccess, Prot, Watch,
    memory::{Backing, Label, ObjectId, PAGE_SIZE},
};

use crate::{
    Frame,
    investigation::stack::{Backtrace, CallRecorder},
    report::{PageAction, PageEvent, base_name},
    runner::{Instrument, Needs, Now, Scene, Verdict},
};

/// The first event and the latest ones are kept.
const MOST_EVENTS: usize = 32;
/// The user's frame is at most this far from the instruction.
const SEARCHED_FRAMES: usize = 16;
/// What a statically linked C library does for its caller, by a part of the function's name.
const LIBRARY_HELPERS: [&str; 13] = [
    "memcpy",
    "memmove",
    "memset",
    "mempcpy",
    "wordcopy",
    "mmap",
    "munmap",
    "mremap",
    "mprotect",
    "syscall",
    "clear_cache",
    "sync_cache_range",
    "flush_icache",
];

pub(crate) struct PageQuestion {
    pub pid: Pid,
    /// The page of its first byte is the one in question.
    pub bytes: Range<u64>,
    /// Where the page is in its file, so that writes through other mappings are seen.
    pub shared: Option<(ObjectId, u64)>,
    /// The offsets in the page at which writes count.
    pub watched: Range<u64>,
}

#[derive(Clone, Default)]
pub(crate) struct PageRecord {
    pub events: Vec<PageEvent>,
    /// Of the bytes in question.
    pub last_writer: Option<Frame>,
    /// What the call that mapped the page asked for. The kernel may have joined that to its neighbours.
    pub mapped: Option<Range<u64>>,
    /// The offsets in the page that the last event wrote, if it is a write.
    written: Range<u64>,
    contents: Vec<u8>,
    /// The page's other addresses.
    aliases: Vec<u64>,
}

pub(super) struct PageHistory<'a> {
    question: PageQuestion,
    page: u64,
    calls: &'a RefCell<CallRecorder>,
    /// A forked child starts with its parent's record.
    records: BTreeMap<Pid, PageRecord>,
    users_frames: HashMap<u64, Option<Frame>>,
}

impl<'a> PageHistory<'a> {
    pub fn new(question: PageQuestion, calls: &'a RefCell<CallRecorder>) -> Self {
        let page = question.bytes.start / PAGE_SIZE * PAGE_SIZE;
        Self { question, page, calls, records: BTreeMap::new(), users_frames: HashMap::new() }
    }

    pub fn finish(mut self) -> PageRecord {
        self.records.remove(&self.question.pid).unwrap_or_default()
    }

    /// Wherever a process has the page.
    fn addresses(&self, pid: Pid) -> Vec<u64> {
        let aliases = self.records.get(&pid).into_iter().flat_map(|record| &record.aliases);
        std::iter::once(&self.page).chain(aliases).copied().collect()
    }

    /// The innermost frame that is the user's: for a store in `memcpy`, whoever called that.
    fn blame(&mut self, now: &Now<'_>, pc: u64) -> Frame {
        let is_users = |frame: &Frame| {
            let is_helper = |name: &String| LIBRARY_HELPERS.iter().any(|helper| name.contains(helper));
            let is_static_helper =
                frame.function.as_ref().is_some_and(is_helper) && (frame.line.is_none() || frame.inlined);
            !frame.system && !is_static_helper
        };
        let target = now.target();
        let own = self.users_frames.entry(pc).or_insert_with(|| Some(target.frame_at(pc)).filter(is_users));
        own.clone().unwrap_or_else(|| {
            let stack =
                Backtrace::of(&target, now.registers, Some((&self.calls.borrow(), now.thread)), SEARCHED_FRAMES);
            stack.frames.into_iter().find(is_users).unwrap_or_else(|| target.frame_at(pc))
        })
    }

    fn add(&mut self, now: &Now<'_>, action: PageAction, what: String, error: Option<String>) {
        let by = Some(self.blame(now, now.registers.pc.wrapping_sub(2)));
        self.records.entry(now.pid).or_default().push(PageEvent { action, what, by, error });
    }

    /// `offsets` are within the page.
    fn add_write(&mut self, now: &Now<'_>, pc: u64, mut offsets: Range<u64>, through: &str) {
        let by = self.blame(now, pc);
        let record = self.records.entry(now.pid).or_default();
        if overlaps(&(self.page + offsets.start..self.page + offsets.end), &self.question.bytes) {
            record.last_writer = Some(by.clone());
        }
        let continues = |last: &mut PageEvent| {
            last.action == PageAction::Write && last.by.as_ref().is_some_and(|last| last.function == by.function)
        };
        let earlier = record.events.pop_if(continues);
        if earlier.is_some() {
            offsets = offsets.start.min(record.written.start)..offsets.end.max(record.written.end);
        }
        let what = format!("write to {:#x}-{:#x}{through}", self.page + offsets.start, self.page + offsets.end);
        let by = earlier.and_then(|earlier| earlier.by).or(Some(by));
        record.written = offsets;
        record.push(PageEvent { action: PageAction::Write, what, by, error: None });
    }

    fn add_map(&mut self, now: &Now<'_>, addresses: Range<u64>, prot: Prot) {
        let (start, length) = (addresses.start, addresses.end - addresses.start);
        let alias = self.alias_in(now, start, length);
        let record = self.records.entry(now.pid).or_default();
        if overlaps(&addresses, &(self.page..self.page.saturating_add(PAGE_SIZE))) {
            record.mapped = Some(start..addresses.end.next_multiple_of(now.kernel.page_size()));
            if record.aliases.is_empty() {
                (record.events, record.last_writer) = (Vec::new(), None);
            }
        } else if let Some(alias) = alias {
            record.aliases.push(alias);
        } else {
            return;
        }
        self.look(now);
        let of_file = match now.memory.mapping(now.space, start).map(|mapping| &mapping.label) {
            Some(Label::File(file)) => format!(" of {}", base_name(&file.path)),
            _ => String::new(),
        };
        self.add(now, PageAction::Map, format!("mmap({length}, {prot}){of_file} = {start:#x}"), None);
    }

    fn add_flush(&mut self, now: &Now<'_>, what: String, error: Option<String>) {
        // One flush may be many instructions, and a flush of everything may be meant for another page.
        let last = self.records.get(&now.pid).and_then(|record| record.events.last());
        if last.is_some_and(|last| last.action != PageAction::Flush) {
            self.add(now, PageAction::Flush, what, error);
        }
    }

    /// Notes the page's contents, and returns the offsets at which they have changed.
    fn look(&mut self, now: &Now<'_>) -> Option<Range<u64>> {
        if self.question.watched.is_empty() {
            return None;
        }
        let record = self.records.entry(now.pid).or_default();
        let mut contents = vec![0; PAGE_SIZE as usize];
        let mut addresses = std::iter::once(&self.page).chain(&record.aliases);
        addresses.find(|address| now.memory.peek(now.space, **address, &mut contents) > 0);
        let old = std::mem::replace(&mut record.contents, contents);
        let pairs = (0..).zip(old.iter().zip(&record.contents));
        let mut changed = pairs.filter(|(offset, (old, new))| old != new && self.question.watched.contains(offset));
        let first = changed.next()?.0;
        Some(first..changed.last().map_or(first, |(offset, _)| offset) + 1)
    }

    /// Where a new mapping shows the page in question, if that is not at its own address.
    fn alias_in(&self, now: &Now<'_>, start: u64, length: u64) -> Option<u64> {
        let (object, page_offset) = self.question.shared?;
        let Backing::Object { id, offset } = now.memory.mapping(now.space, start)?.backing_at(start) else {
            return None;
        };
        let distance = page_offset.checked_sub(offset).filter(|distance| id == object && *distance < length)?;
        Some(start + distance).filter(|alias| *alias != self.page)
    }

    fn syscall(&mut self, now: &Now<'_>, call: &Syscall, result: i64) {
        let name = call.name.unwrap_or_default();
        let [first, second, third, ..] = call.args;
        let errno = Errno::from_result(result);
        let error = errno.map(|errno| explain_error(errno, first, now.kernel.page_size()));
        let page = self.page..self.page.saturating_add(PAGE_SIZE);
        let from = |start: u64, length: u64| start..start.saturating_add(length);
        let (mapped, prot) = (result as u64, Prot::from_bits_truncate(third as u8));
        let changed = self.look(now);
        match name {
            "mmap" | "mmap2" if errno.is_none() => self.add_map(now, from(mapped, second), prot),
            "mremap"
                if errno.is_none()
                    && (overlaps(&from(mapped, third), &page) || overlaps(&from(first, second), &page)) =>
            {
                self.add(now, PageAction::Map, format!("mremap({first:#x}, {second}, {third}) = {mapped:#x}"), None);
            }
            "mprotect" | "pkey_mprotect" if overlaps(&from(first, second.max(1)), &page) => {
                self.add(now, PageAction::Protect, format!("mprotect({first:#x}, {second}, {prot})"), error);
            }
            "munmap" => {
                let aliases = &mut self.records.entry(now.pid).or_default().aliases;
                aliases.retain(|alias| errno.is_some() || !from(first, second).contains(alias));
                if overlaps(&from(first, second), &page) {
                    self.add(now, PageAction::Unmap, format!("munmap({first:#x}, {second})"), error);
                }
            }
            "cacheflush" | "riscv_flush_icache" if name != "cacheflush" || overlaps(&(first..second), &page) => {
                self.add_flush(now, format!("{name}({first:#x}, {second:#x})"), error);
            }
            _ => changed.into_iter().for_each(|offsets| {
                self.add_write(now, now.registers.pc.wrapping_sub(2), offsets, &format!(" in the {name} syscall"));
            }),
        }
    }
}

impl PageRecord {
    fn push(&mut self, event: PageEvent) {
        if self.events.len() == MOST_EVENTS {
            self.events.remove(1);
        }
        self.events.push(event);
    }
}

impl Instrument for PageHistory<'_> {
    fn prepare(&mut self, now: &Now<'_>, needs: &mut Needs) {
        needs.events = true;
        let Range { start, end } = self.question.watched;
        if start < end {
            let watch = |page: u64| Watch { addresses: page + start..page + end, reads: false, writes: true };
            needs.watches.extend(self.addresses(now.pid).into_iter().map(watch));
        }
    }

    fn accessed(&mut self, now: &Now<'_>, pc: u64, accesses: &[DataAccess]) -> Verdict {
        for access in accesses.iter().filter(|access| access.access == Access::Write) {
            for page in self.addresses(now.pid) {
                let offsets = access.address.saturating_sub(page)
                    ..(access.address + access.size).saturating_sub(page).min(PAGE_SIZE);
                if offsets.is_empty() {
                    continue;
                }
                let contents = &mut self.records.entry(now.pid).or_default().contents;
                contents.resize(PAGE_SIZE as usize, 0);
                let written = &mut contents[offsets.start as usize..offsets.end as usize];
                now.memory.peek(now.space, page + offsets.start, written);
                let through = if page == self.page { String::new() } else { format!(" through {page:#x}") };
                self.add_write(now, pc, offsets, &through);
            }
        }
        Verdict::Continue
    }

    fn flushed(&mut self, now: &Now<'_>, addresses: &Range<u64>) {
        if self.addresses(now.pid).iter().any(|page| overlaps(addresses, &(*page..page.saturating_add(PAGE_SIZE)))) {
            let what = if addresses.start == 0 {
                "fence.i".to_owned()
            } else {
                format!("ic ivau from {:#x}", addresses.start)
            };
            self.add_flush(now, what, None);
        }
    }

    fn event(&mut self, scene: &Scene<'_>, event: &Event) -> Verdict {
        let pid = |thread| scene.thread(thread).map(|now| now.pid);
        match *event {
            Event::SyscallFinished { thread, ref call, result } => {
                scene.thread(thread).iter().for_each(|now| self.syscall(now, call, result));
            }
            Event::Spawned { parent, child } => {
                if let (Some(record), Some(child)) = (pid(parent).and_then(|pid| self.records.get(&pid)), pid(child)) {
                    self.records.insert(child, record.clone());
                }
            }
            Event::Executed { thread } => drop(pid(thread).map(|pid| self.records.remove(&pid))),
            // Only the record in question outlives its process.
            Event::Exited { thread } if thread.0 != self.question.pid.0 => drop(self.records.remove(&Pid(thread.0))),
            _ => {}
        }
        Verdict::Continue
    }

    fn edited(&mut self, scene: &Scene<'_>) {
        scene.thread(scene.guest.current).and_then(|now| self.look(&now));
    }
}

fn overlaps(a: &Range<u64>, b: &Range<u64>) -> bool {
    a.start < b.end && b.start < a.end
}

fn explain_error(errno: Errno, address: u64, page_size: u64) -> String {
    let reason = match errno.name() {
        "EINVAL" if !address.is_multiple_of(PAGE_SIZE) => ": the address is not page-aligned".to_owned(),
        "EINVAL" if !address.is_multiple_of(page_size) => {
            format!(": the address is not aligned to this kernel's {page_size}-byte pages")
        }
        "ENOMEM" => ": part of the range is not mapped".to_owned(),
        "EACCES" => ": the file was not opened for that access".to_owned(),
        _ => String::new(),
    };
    format!("{}{reason}", errno.name())
}
