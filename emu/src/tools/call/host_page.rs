//! The page of code through which the host calls the guest, and the guest its stubs.

use trapbox_loader::link::FloatAbi;
use trapbox_machine::{
    Arch, Prot, Registers, Slot,
    memory::{Label, Mapping},
};

use super::{
    Caller,
    arch::{Table, table},
};
use crate::{Error, ground::symbols::HOST_LABEL, runner::Now};

const SIZE: u64 = 16 << 10;
const RETURN_ADDRESS: u64 = 4;
/// Returns lie from here on, one to a slot.
const FIRST_SLOT: u64 = 16;
const SLOT: u64 = 4;
/// The top of what callee-saved registers hold.
const MARK: u128 = 0xca11_ee00;

#[derive(Clone, Copy)]
pub(super) struct HostPage {
    start: u64,
    slots_used: u64,
}

impl HostPage {
    pub fn return_address(self) -> u64 {
        self.start + RETURN_ADDRESS
    }

    /// A return that is nobody's stub.
    pub fn plain_return(self) -> u64 {
        self.start + FIRST_SLOT
    }

    pub fn contains(self, address: u64) -> bool {
        (self.start..self.start + SIZE).contains(&address)
    }

    /// A forked child has the page too; one that has gone on to another program hasn't.
    pub fn is_mapped(self, now: &Now<'_>) -> bool {
        now.memory.mapping(now.space, self.start).is_some_and(|mapping| mapping.label == Label::Special(HOST_LABEL))
    }

    /// Makes the next instruction a call of `function`.
    pub fn aim(self, arch: Arch, function: u64, registers: &mut Registers) {
        registers.gpr[usize::from(table(arch).scratch)] = function;
        registers.jump(arch, self.start);
    }
}

impl Caller<'_> {
    pub(super) fn host_page(&mut self) -> Result<HostPage, Error> {
        if let Some(host) = self.calls().host {
            return Ok(host);
        }
        let start = self.sandbox.map(SIZE, crate::Prot::ReadExecute)?;
        let now = self.sandbox.live()?;
        let (space, end) = (now.space, start + SIZE.next_multiple_of(now.kernel.page_size()));
        let mapping = Mapping { label: Label::Special(HOST_LABEL), ..Mapping::zeros(start..end, Prot::RX) };
        self.sandbox.edit(move |kernel| kernel.memory_mut().map(space, mapping.clone()));
        let &Table { call, ret, exit, .. } = table(self.sandbox.machine_arch());
        // The host takes over where a call returns, so only a child that the function has forked runs on.
        self.sandbox.write(start, &[call, exit[0], exit[1], exit[2], ret].map(u32::to_le_bytes).concat())?;
        Ok(*self.calls_mut().host.insert(HostPage { start, slots_used: 1 }))
    }

    /// The address of a new function that only returns.
    pub(super) fn new_slot(&mut self) -> Result<u64, Error> {
        let host = self.host_page()?;
        let address = host.plain_return() + SLOT * host.slots_used;
        if !host.contains(address) {
            return Err(Error::invalid(format!("a sandbox has room for {} stubs", host.slots_used - 1)));
        }
        self.sandbox.write(address, &table(self.sandbox.machine_arch()).ret.to_le_bytes())?;
        self.calls_mut().host = Some(HostPage { slots_used: host.slots_used + 1, ..host });
        Ok(address)
    }

    /// Maps the host page ahead of any saved state, and gives each callee-saved register a value of its own, so that
    /// no write to one goes unnoticed. RISC-V's `gp` and `tp` keep what the C library has put there.
    pub(super) fn get_ready_for_calls(&mut self) -> Result<(), Error> {
        self.host_page()?;
        let (arch, thread) = (self.sandbox.machine_arch(), self.sandbox.live()?.thread);
        let saves_floats = arch == Arch::Riscv64 && self.calls().float_abi == FloatAbi::Single;
        self.sandbox.edit(move |kernel| {
            let (registers, ..) = kernel.context(thread);
            for register in arch.callee_saved() {
                let value = match (register.name, register.slot) {
                    ("gp" | "tp", slot) if registers.get(slot) != 0 => continue,
                    (_, Slot::Gpr(number)) => MARK << (register.bits - 32) | u128::from(number),
                    // lp64f preserves only a `float`, which has to be NaN-boxed.
                    (_, Slot::Half(number)) if saves_floats => 0xffff_ffff << 32 | MARK | u128::from(0x80 | number),
                    (_, Slot::Half(number)) => MARK << (register.bits - 32) | u128::from(0x80 | number),
                    _ => continue,
                };
                registers.set(register.slot, value);
            }
        });
        Ok(())
    }
}
