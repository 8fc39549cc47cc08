//! The Rust API on whole programs: hooks, stepping, saved states and reports.

use std::{cell::RefCell, rc::Rc};

use trapbox::{Cause, ErrorKind, Outcome, Prot, Report, Sandbox};

use crate::{
    faults::portable,
    support::{Arch, build},
};

fn echo(arch: Arch, input: &str) -> Sandbox {
    Sandbox::builder().arg("echo").stdin(input).program(portable(arch)).unwrap()
}

#[test]
fn hooks_see_the_run_and_change_nothing() {
    for arch in Arch::ALL {
        let plain = echo(arch, "one\ncrash\n").run().unwrap();
        let mut sandbox = echo(arch, "one\ncrash\n");
        let seen = Rc::new(RefCell::new((0, 0, Vec::new())));
        let [steps, calls, writes] = [(); 3].map(|()| Rc::clone(&seen));
        sandbox.on_instruction(move |_, _| steps.borrow_mut().0 += 1);
        let dispatch = arch.code_address(sandbox.symbol("dispatch").unwrap());
        sandbox.on_block(move |_, address| calls.borrow_mut().1 += u32::from(address == dispatch));
        sandbox.on_syscall(move |guest, call| {
            if call.name == Some("write") {
                writes.borrow_mut().2.extend(guest.read(call.args[1], call.result as usize).unwrap());
            }
        });
        assert_eq!(sandbox.run().unwrap(), plain, "{arch}");
        assert_eq!(*seen.borrow(), (plain.instructions, 1, b"one\ncrash\n".to_vec()), "{arch}");
    }
}

#[test]
fn a_memory_hook_sees_each_store_with_its_size() {
    for arch in Arch::ALL {
        let mut sandbox = Sandbox::builder().program(build(arch, "suite/race.c", &[])).unwrap();
        let (total, stores) = (sandbox.symbol("total").unwrap(), Rc::new(RefCell::new(Vec::new())));
        let seen = Rc::clone(&stores);
        sandbox.on_memory(total..total + 1, move |_, access| {
            seen.borrow_mut().extend(access.is_write.then_some(access.size))
        });
        sandbox.run().unwrap();
        let by_threads = stores.borrow().iter().rev().take_while(|size| **size == arch.word_size() as u64).count();
        assert!(by_threads >= 6000, "{arch}: {by_threads}");
    }
}

#[test]
fn an_edit_at_a_pause_is_part_of_the_replay() {
    for arch in Arch::ALL {
        let mut sandbox = Sandbox::builder().arg("data_call").program(portable(arch)).unwrap();
        sandbox.on_address(sandbox.symbol("dispatch").unwrap(), |guest, _| guest.pause());
        assert_eq!(sandbox.run().unwrap().outcome, Outcome::Stopped);
        let argument =
            [(Arch::Riscv64, "a0"), (Arch::Aarch64, "x0"), (Arch::Arm, "r0"), (Arch::X86_64, "rdi")][arch as usize].1;
        sandbox.set_register(argument, 0x40).unwrap();
        let fault = sandbox.run().unwrap().fault.unwrap();
        assert_eq!((fault.cause, fault.pc.0), (Cause::BadJump, 0x40));
        assert_eq!(fault.origin.unwrap().function.as_deref(), Some("dispatch"), "{arch}");
    }
}

#[test]
fn a_restored_sandbox_runs_the_same_again() {
    for arch in Arch::ALL {
        let mut sandbox = echo(arch, "crash\n");
        assert!(sandbox.step(50_000).unwrap());
        let (saved, first) = (sandbox.save(), sandbox.run().unwrap());
        assert_eq!(sandbox.set_register("sp", 0).unwrap_err().kind(), ErrorKind::InvalidInput);
        sandbox.restore(&saved).unwrap();
        assert_eq!(sandbox.instructions(), 50_000);
        assert_eq!(sandbox.run().unwrap(), first, "{arch}");
        assert!(echo(arch, "").restore(&saved).is_err());
    }
}

#[test]
fn wrong_addresses_and_names_are_errors() {
    let mut sandbox = Sandbox::new(trapbox::Arch::Arm).unwrap();
    let page = sandbox.map(1, Prot::Read).unwrap();
    let errors = [
        sandbox.read(page, usize::MAX).map(drop),
        sandbox.write(page + 4095, &[1, 2]),
        sandbox.map(u64::MAX, Prot::Read).map(drop),
        sandbox.map_at(page, 1, Prot::Read),
        sandbox.map_at(1 << 32, 1, Prot::Read),
        sandbox.protect(page, 8192, Prot::ReadWrite),
        sandbox.set_register("x0", 1),
        sandbox.symbol("absent").map(drop),
    ];
    assert!(errors.into_iter().all(|result| result.is_err_and(|error| error.kind() == ErrorKind::InvalidInput)));
    assert_eq!(sandbox.read(page + 4095, 1).unwrap(), [0]);
}

#[test]
fn settings_and_results_can_cross_threads() {
    fn is_portable<T: Send + Sync + std::fmt::Debug + 'static>() {}
    is_portable::<(trapbox::Builder, trapbox::Code, trapbox::Arg, Report, trapbox::Error)>();
    let settings = Sandbox::builder().arg("null_call");
    let run = |settings: trapbox::Builder| settings.program(portable(Arch::Arm)).unwrap().run().unwrap();
    let elsewhere = std::thread::spawn({
        let settings = settings.clone();
        move || run(settings)
    });
    assert_eq!(elsewhere.join().unwrap(), run(settings));
}
