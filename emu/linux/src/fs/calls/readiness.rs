//! Whether a file is ready, and what to wait on if it isn't.

use super::terminal;
use crate::{
    fs::{Body, Events, FileId, InodeId},
    syscall::Call,
    wait::{Wait, WaitKey},
};

/// Of `wanted`, and errors and hang-ups.
pub(super) fn readiness(call: &mut Call<'_>, file: FileId, wanted: Events) -> Events {
    let id = call.inode_of(file);
    let events = match &call.inode(id).body {
        Body::Pipe(pipe) => pipe.readiness(call.inode(id), call.kernel.files.file(file)),
        Body::Socket(_) => call.kernel.files.socket_readiness(id),
        Body::MessageQueue(queue) => queue.readiness(),
        Body::EventCounter(counter) => counter.readiness(),
        Body::Timer(timer) => Events::IN.when(timer.expirations(call.kernel.nanoseconds()) > 0),
        Body::Signals(mask) => Events::IN.when(call.kernel.pending_signals(call.thread).0 & mask != 0),
        Body::Inotify(inotify) => Events::READABLE.when(!inotify.notices.is_empty()),
        Body::Process(pid) => Events::READABLE.when(call.kernel.has_ended(*pid)),
        Body::Epoll(_) => Events::READABLE.when(!collect_ready(call, id, 1, false).is_empty()),
        Body::PtyMaster(_) | Body::PtySlave { .. } => terminal::readiness(call, id),
        &Body::Stream(number) => {
            let asks = wanted.intersects(Events::READABLE) && call.kernel.files.reads_input(number);
            Events::READABLE.when(asks && call.files().is_input_ready())
                | Events::WRITABLE.when(call.flags_of(file).can_write())
        }
        _ => Events::READABLE | Events::WRITABLE,
    };
    events & (wanted | Events::ALWAYS)
}

/// Adds what can make `file` ready for `wanted`.
pub(super) fn await_change(call: &Call<'_>, file: FileId, wanted: Events, wait: Wait) -> Wait {
    let (files, id) = (&call.kernel.files, call.inode_of(file));
    let wait = wait.on(id.key());
    match &files.tree[id].body {
        Body::Timer(timer) => wait.until(timer.next.filter(|&next| next > call.kernel.nanoseconds())),
        Body::Signals(_) => wait.on(WaitKey::Signals(call.pid)),
        Body::Process(pid) => wait.on(WaitKey::Process(*pid)),
        Body::Stream(number)
            if wanted.intersects(Events::READABLE) && files.reads_input(*number) && files.awaits_host() =>
        {
            wait.on(WaitKey::Host)
        }
        Body::Socket(_) => files.socket_peer(id).into_iter().fold(wait, |wait, peer| wait.on(peer.key())),
        Body::Epoll(epoll) => epoll
            .unannounced
            .iter()
            .fold(wait, |wait, key| await_change(call, key.0, epoll.interests[key].events, wait)),
        _ => wait,
    }
}

/// Up to `most` events of an epoll, each with its data. Unless they are `reported`, all stays as it was.
pub(super) fn collect_ready(call: &mut Call<'_>, epoll: InodeId, most: usize, reported: bool) -> Vec<(Events, u64)> {
    queue_unannounced(call, epoll);
    let (mut ready, mut still_ready) = (Vec::new(), Vec::new());
    while ready.len() < most
        && let Some((key, interest)) = call.files().epoll_mut(epoll).dequeue()
    {
        let events = readiness(call, key.0, interest.events) & interest.events;
        if events.is_empty() {
            continue;
        }
        ready.push((events, interest.data));
        if !reported || !interest.events.intersects(Events::EDGE | Events::ONE_SHOT) {
            still_ready.push(key);
        } else if let Some(fired) =
            call.files().epoll_mut(epoll).interest_mut(key).filter(|_| interest.events.contains(Events::ONE_SHOT))
        {
            fired.events = Events::empty();
        }
    }
    still_ready.into_iter().for_each(|key| call.files().epoll_mut(epoll).enqueue(key));
    ready
}

fn queue_unannounced(call: &mut Call<'_>, epoll: InodeId) {
    for &key in call.files().epoll(epoll).unannounced.clone().iter() {
        let wanted = call.files().epoll(epoll).interests[&key].events;
        let is_ready = readiness(call, key.0, wanted).intersects(wanted);
        let state = call.files().epoll_mut(epoll);
        if state
            .interest_mut(key)
            .is_some_and(|interest| !std::mem::replace(&mut interest.was_ready, is_ready) && is_ready)
        {
            state.enqueue(key);
        }
    }
}
