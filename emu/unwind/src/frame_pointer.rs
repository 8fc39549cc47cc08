//! Frame records, and the innermost function, which may not have made its record yet.

use trapbox_machine::Mode;

use crate::{
    End, Frame, Registers, Unwinder,
    code::{self, Progress},
};

/// Where a frame record keeps things, in bytes from the frame pointer.
pub(crate) struct Record {
    pub frame_pointer: i64,
    pub return_address: i64,
    /// The caller's stack pointer, where the layout fixes it.
    pub sp: Option<i64>,
}

impl Unwinder<'_> {
    /// The caller by the first layout that leads to a call instruction.
    pub(crate) fn follow_record(&self, callee: &Registers) -> Result<Registers, End> {
        let (arch, abi, fp_index) = (callee.arch, callee.abi(), callee.frame_pointer());
        let none = || End::NoUnwindInfo(callee.pc);
        let is_on_stack =
            |fp: &u64| fp.is_multiple_of(arch.word_size() as u64) && callee.sp().is_none_or(|sp| *fp >= sp);
        let fp = callee.at(fp_index).filter(is_on_stack).ok_or_else(none)?;
        let read = |offset| self.process.word(arch, fp.wrapping_add_signed(offset)).ok();
        let follow = |record: &Record| {
            let mut caller = Registers::unknown(arch, self.strip(arch, read(record.return_address)?));
            caller.put(fp_index, read(record.frame_pointer));
            caller.put(abi.sp, record.sp.map(|offset| fp.wrapping_add_signed(offset)));
            self.is_return_site(&caller).then_some(caller)
        };
        abi.records.iter().find_map(follow).ok_or_else(none)
    }

    /// Whether a function's frame pointer agrees with a caller that was found otherwise.
    pub(crate) fn keeps_frame_pointer(&self, callee: &Registers, caller: &Registers) -> bool {
        // gcc's Thumb frame pointer leads to no record, but to the bottom of the frame.
        let fp = callee.at(callee.frame_pointer());
        callee.mode == Mode::Thumb && (callee.sp()..caller.sp()).contains(&fp)
            || self.follow_record(callee).is_ok_and(|by_record| by_record.pc == caller.pc)
    }

    /// The caller of a function whose first instruction hasn't run.
    pub(crate) fn at_entry(&self, callee: &Registers) -> Option<Registers> {
        let (arch, abi) = (callee.arch, callee.abi());
        let mut caller = callee.keeping(abi.preserved | 1 << abi.sp);
        match abi.link {
            Some(link) => caller.jump(self.strip(arch, callee.at(link)?)),
            None => {
                caller.jump(self.process.word(arch, callee.sp()?).ok()?);
                caller.put(abi.sp, callee.sp()?.checked_add(8));
            }
        }
        self.is_return_site(&caller).then_some(caller)
    }

    /// For an interrupted function whose code leads to no return and has no known start, such as an endless loop
    /// in a stripped file: is the caller in the link register, or in the record?
    pub(crate) fn link_or_record(&self, frame: &Frame) -> Result<Registers, End> {
        let callee = &frame.registers;
        let by_record = self.follow_record(callee);
        let Some(mut by_link) = self.at_entry(callee) else { return by_record };
        let is_link_live = match code::progress(self, callee) {
            Progress::BeforePrologue => true,
            Progress::InBody => false,
            Progress::Unknown => self.is_link_live(callee, &by_link),
        };
        match by_record {
            Ok(by_record) if by_record.pc == by_link.pc => Ok(by_record),
            _ if is_link_live => {
                if callee.abi().link.is_some() {
                    by_link.put(callee.abi().sp, None);
                }
                Ok(by_link)
            }
            by_record => by_record,
        }
    }

    /// A stale link comes from a call that this very function made.
    fn is_link_live(&self, callee: &Registers, by_link: &Registers) -> bool {
        const FUNCTION_SIZE: u64 = 4096;
        let (pc, link) = (callee.pc, by_link.pc);
        if let Some(function) = self.process.module(pc).and_then(|module| module.function(pc)) {
            return !function.contains(&link.wrapping_sub(1));
        }
        match code::call_before(self.process, by_link).flatten() {
            Some(target) => target <= pc && !(target..=pc).contains(&link),
            None => link.abs_diff(pc) > FUNCTION_SIZE,
        }
    }
}
