//! Whether a file is ready, and what to wait on if it isn't.

use std::collections::BTreeSet;

use super::{streams, terminal};
use crate::{
    fs::{
        Body, Events, FileId, InodeId,
        epoll::{Interest, InterestKey},
    },
    syscall::Call,
    wait::{Wait, WaitKey},
};

/// The epolls that one syscall has dealt with. Many paths may lead to each, so this is what bounds its work.
pub(super) type Visited = BTreeSet<InodeId>;

/// Of `wanted`, and errors and hang-ups.
pub(super) fn readiness(call: &mut Call<'_>, file: FileId, wanted: Events, visited: &mut Visited) -> Events {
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
        Body::Epoll(_) => Events::READABLE.when(first_ready(call, id, visited).is_some()),
        Body::PtyMaster(_) | Body::PtySlave { .. } => terminal::readiness(call, id),
        &Body::Stream(number) => {
            Events::READABLE.when(wanted.intersects(Events::READABLE) && streams::is_readable(call, number))
                | Events::WRITABLE.when(call.flags_of(file).can_write())
        }
        _ => Events::READABLE | Events::WRITABLE,
    };
    events & (wanted | Events::ALWAYS)
}

/// Adds what can make `file` ready for `wanted`.
pub(super) fn await_change(call: &Call<'_>, file: FileId, wanted: Events, wait: Wait, visited: &mut Visited) -> Wait {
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
        Body::Epoll(epoll) if visited.insert(id) => epoll
            .unannounced
            .iter()
            .fold(wait, |wait, key| await_change(call, key.0, epoll.interests[key].events, wait, visited)),
        _ => wait,
    }
}

/// The oldest of an epoll's interests that is ready, with its events. It stays at the head of the queue.
pub(super) fn first_ready(
    call: &mut Call<'_>,
    epoll: InodeId,
    visited: &mut Visited,
) -> Option<(InterestKey, Interest, Events)> {
    if visited.insert(epoll) {
        queue_unannounced(call, epoll, visited);
    }
    loop {
        let (key, interest) = call.files().epoll_mut(epoll).oldest()?;
        let events = readiness(call, key.0, interest.events, visited) & interest.events;
        if !events.is_empty() {
            return Some((key, interest, events));
        }
        call.files().epoll_mut(epoll).dequeue();
    }
}

fn queue_unannounced(call: &mut Call<'_>, epoll: InodeId, visited: &mut Visited) {
    for &key in call.files().epoll(epoll).unannounced.clone().iter() {
        let wanted = call.files().epoll(epoll).interests[&key].events;
        let is_ready = readiness(call, key.0, wanted, visited).intersects(wanted);
        let state = call.files().epoll_mut(epoll);
        if state
            .interest_mut(key)
            .is_some_and(|interest| !std::mem::replace(&mut interest.was_ready, is_ready) && is_ready)
        {
            state.enqueue(key);
        }
    }
}
