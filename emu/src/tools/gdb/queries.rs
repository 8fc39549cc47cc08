//! Answers to the queries that gdbstub doesn't know.

use trapbox_linux::ThreadId;

use super::{
    protocol::Debuggee,
    thread_local,
    wire::{Amendment, body_of, escape},
};

const FEATURES: &str = ";qXfer:siginfo:read+;exec-events+";
const REFUSAL: &[u8] = b"E01";

impl Debuggee<'_> {
    /// What to make of gdbstub's answer to this packet.
    pub fn amend(&self, packet: &[u8]) -> Option<Amendment> {
        let (query, operands) = std::str::from_utf8(body_of(packet)?).ok()?.split_once(':')?;
        let answer = match query {
            "qSupported" => return Some(Amendment::Append(FEATURES)),
            "qGetTLSAddr" => self.thread_local_address(operands),
            "qXfer" => self.signal_info(operands.strip_prefix("siginfo:read::")?),
            _ => return None,
        };
        Some(Amendment::Replace(answer.unwrap_or_else(|| REFUSAL.to_vec())))
    }

    /// `[pPID.]THREAD,OFFSET,LINK_MAP`
    fn thread_local_address(&self, operands: &str) -> Option<Vec<u8>> {
        let [thread, offset, link_map] = numbers(operands.rsplit('.').next()?)?;
        let now = self.session.thread(ThreadId(thread.try_into().ok()?))?;
        let block = thread_local::block(&now, self.description.thread_vector, link_map)?;
        Some(format!("{:x}", block.checked_add(offset)?).into())
    }

    /// `OFFSET,LENGTH`, of the signal that the thread has stopped for.
    fn signal_info(&self, operands: &str) -> Option<Vec<u8>> {
        let ([offset, length], guest) = (numbers(operands)?, self.session.timeline.guest());
        let (info, _) = guest.pending_signal().filter(|_| guest.current == self.focus)?;
        let bytes = info.encode(self.focused()?.arch);
        let rest = bytes.get(offset as usize..).unwrap_or_default();
        let (mark, part) = rest.get(..length as usize).map_or((b'l', rest), |part| (b'm', part));
        Some([mark].into_iter().chain(escape(part)).collect())
    }
}

fn numbers<const COUNT: usize>(list: &str) -> Option<[u64; COUNT]> {
    list.split(',').map(|text| u64::from_str_radix(text, 16).ok()).collect::<Option<Vec<_>>>()?.try_into().ok()
}
