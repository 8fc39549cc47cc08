//! A server for gdb's remote protocol.
//!
//! `link` and `wire` carry the bytes; `protocol`, `control` and `queries` answer packets; `session` knows what gdb means
//! by stepping and continuing in either direction; and `timeline` puts the guest at any moment of its history.

mod arch;
mod breakpoints;
mod checkpoints;
mod control;
mod excursion;
mod files;
mod link;
mod monitor;
mod protocol;
mod queries;
mod registers;
mod session;
mod signals;
mod steps;
mod thread_local;
mod timeline;
mod wire;

use std::net::{Ipv4Addr, TcpListener};

use gdbstub::stub::{
    DisconnectReason, GdbStub, GdbStubError, MultiThreadStopReason,
    state_machine::{GdbStubStateMachine, GdbStubStateMachineInner, state},
};
use link::{Incoming, Link};
use protocol::Debuggee;
use session::{Session, Stop};
use wire::{Amendment, Wire};

use crate::{Error, Sandbox, report::hex};

const PACKET_SIZE: usize = 64 << 10;

type Machine<'a> = GdbStubStateMachine<'static, Debuggee<'a>, Wire>;
type Running<'a> = GdbStubStateMachineInner<'static, state::Running, Debuggee<'a>, Wire>;
type Failure = GdbStubError<Error, std::io::Error>;

/// Only on loopback: a debugger can read whatever the guest can.
pub(crate) fn listen(port: u16) -> Result<TcpListener, Error> {
    TcpListener::bind((Ipv4Addr::LOCALHOST, port))
        .map_err(|error| Error::host(format!("can't listen for gdb on port {port}: {error}")))
}

/// Lets one debugger drive the guest. Afterwards the guest is at the furthest point of its history, ready to go on.
pub(crate) fn serve(listener: TcpListener, sandbox: &mut Sandbox, tell: impl Fn(&str)) -> Result<(), Error> {
    if sandbox.guest().end.is_some() {
        tell("the guest ended while it was starting, so there is nothing to debug");
        return Ok(());
    }
    let address = listener.local_addr().map_err(link::broken)?;
    tell(&format!("waiting for gdb: target remote {address}"));
    let Some((link, wire)) = Link::accept(listener, &sandbox.settings().interrupt)? else { return Ok(()) };
    let mut debuggee = Debuggee::new(Session::new(sandbox, link.attention()));
    let ending = converse(&link, wire, &mut debuggee);
    drop(link);
    debuggee.session.leave(matches!(ending, Ok(Some(DisconnectReason::Kill))));
    ending.map(drop)
}

/// `None` where trapbox itself was interrupted.
fn converse(link: &Link, wire: Wire, debuggee: &mut Debuggee<'_>) -> Result<Option<DisconnectReason>, Error> {
    let stub = GdbStub::builder(wire).packet_buffer_size(PACKET_SIZE).build().map_err(Error::host)?;
    let mut machine = stub.run_state_machine(debuggee).map_err(explain)?;
    let mut input = Vec::new().into_iter();
    loop {
        machine = match machine {
            Machine::Idle(mut idle) => match input.next() {
                Some(byte) => idle.incoming_data(debuggee, byte).map_err(|failure| blame(failure, link))?,
                None => match link.receive()? {
                    Incoming::Bytes(bytes) => {
                        idle.borrow_conn().amendment = debuggee.amend(&bytes);
                        input = bytes.into_iter();
                        idle.into()
                    }
                    Incoming::Quit => return Ok(None),
                },
            },
            Machine::Running(running) => {
                let stop = debuggee.go()?;
                report(running, debuggee, stop)?
            }
            // The link takes Ctrl-C out of the stream, so this can't be one that stops anything.
            Machine::CtrlCInterrupt(interrupted) => {
                interrupted.interrupt_handled(debuggee, None::<MultiThreadStopReason<u64>>).map_err(explain)?
            }
            Machine::Disconnected(over) => return Ok(Some(over.get_reason())),
        };
    }
}

fn report<'a>(mut running: Running<'a>, debuggee: &mut Debuggee<'a>, stop: Stop) -> Result<Machine<'a>, Error> {
    for line in debuggee.session.take_remarks().lines() {
        running.borrow_conn().send(format!("O{}0a", hex(line.as_bytes())).as_bytes()).map_err(link::broken)?;
    }
    if let Stop::Executed(thread) = stop {
        // gdbstub has no such stop, so ours takes the place of the one that it sends.
        let (pid, program) = (debuggee.session.pid.0, debuggee.program().unwrap_or_default());
        let reply = format!("T05exec:{};thread:p{pid:x}.{:x};", hex(&program), thread.0);
        running.borrow_conn().amendment = Some(Amendment::Replace(reply.into()));
    }
    running.report_stop(debuggee, control::stop_reason(stop)).map_err(explain)
}

fn explain(failure: Failure) -> Error {
    let text = failure.to_string();
    match failure.is_connection_error() {
        true => failure.into_connection_error().map_or_else(|| Error::host(text), |(error, _)| link::broken(error)),
        false => failure.into_target_error().unwrap_or_else(|| Error::host("the debugger broke the protocol")),
    }
}

/// As [`explain`], for a failure that the last packet may have caused.
fn blame(failure: Failure, link: &Link) -> Error {
    if failure.is_connection_error() || failure.is_target_error() {
        return explain(failure);
    }
    Error::invalid(format!(
        "the debugger sent {}, which gdb's remote protocol doesn't allow there",
        link.last_message()
    ))
}
