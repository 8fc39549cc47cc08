//! What Rust's test harness and standard library ask of a kernel. Built with `rustc --test`.

use std::{
    env,
    os::unix::process::ExitStatusExt,
    process::Command,
    sync::mpsc::{self, RecvTimeoutError},
    thread,
    time::{Duration, Instant},
};

#[test]
fn threads_time_out_and_talk() {
    let (sender, receiver) = mpsc::channel();
    let start = Instant::now();
    assert_eq!(receiver.recv_timeout(Duration::from_millis(20)), Err(RecvTimeoutError::Timeout));
    assert!(start.elapsed() >= Duration::from_millis(20));
    thread::scope(|scope| (1..=8).zip(std::iter::repeat(&sender)).for_each(|(n, to)| drop(scope.spawn(move || to.send(n)))));
    assert_eq!(receiver.try_iter().sum::<u32>(), 36);
}

#[test]
#[should_panic(expected = "on purpose")]
fn panics_unwind() {
    panic!("on purpose");
}

fn descend(depth: u64) -> u64 {
    if depth == 0 { 0 } else { std::hint::black_box([descend(depth - 1); 256])[255] }
}

#[test]
fn a_stack_overflow_is_caught() {
    if env::var_os("DESCEND").is_some() {
        descend(u64::MAX);
    }
    let child = Command::new(env::current_exe().unwrap()).arg("overflow").env("DESCEND", "1").output().unwrap();
    assert_eq!(child.status.signal(), Some(6));
    assert!(String::from_utf8_lossy(&child.stderr).contains("has overflowed its stack"));
}
