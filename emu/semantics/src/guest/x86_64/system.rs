//! System calls, the CPU's identity, time, entropy, segment bases and caches.

use trapbox_isa::x86_64::{TSC_HERTZ, cpuid as answer_of};
use trapbox_machine::fxsave::COMPONENTS;

use super::{GENERAL_PROTECTION, Instruction, R11, RAX, RBX, RCX, RDX, operands::width_of};
use crate::ir::{Accesses, Condition, Flags, Op, Procedure, Query, Reg, Size, Test, Usage, Width};

pub fn syscall(x: &mut Instruction<'_>) {
    x.read_rflags(R11);
    x.b.set(RCX, x.b.next.pc as i64);
    x.b.push(Op::Syscall(x.b.next));
}

const CPUID: Procedure = Procedure {
    name: "cpuid",
    run: |machine, [leaf, subleaf, _], _| {
        for (reg, value) in [RAX, RBX, RCX, RDX].into_iter().zip(answer_of(machine.cpu, leaf as u32, subleaf as u32)) {
            machine.state[reg] = value.into();
        }
        Ok(0)
    },
};

pub fn cpuid(x: &mut Instruction<'_>) {
    x.b.execute(CPUID, Reg::DISCARD, &[RAX, RCX], 0);
}

fn set_edx_eax(x: &mut Instruction<'_>, value: Reg) {
    x.b.extract(RAX, value, 0, 32);
    x.b.extract(RDX, value, 32, 32);
}

fn ask(x: &mut Instruction<'_>, query: Query) -> Reg {
    let dst = x.b.temporary();
    x.b.push(Op::Ask { dst, query });
    dst
}

pub fn rdtsc(x: &mut Instruction<'_>) {
    let ticks = ask(x, Query::Counter { hertz: TSC_HERTZ });
    set_edx_eax(x, ticks);
}

/// The processor's number is zero, here and for `rdpid`.
pub fn rdtscp(x: &mut Instruction<'_>) {
    rdtsc(x);
    x.b.set(RCX, 0);
}

/// `rdrand` and `rdseed` always succeed, which CF alone says.
pub fn random(x: &mut Instruction<'_>) {
    let value = ask(x, Query::Random);
    x.write(0, value);
    x.b.push(Op::SetFlags(i64::from(Flags::empty().bits()).into()));
}

/// There is only XCR0.
pub fn xgetbv(x: &mut Instruction<'_>) {
    x.b.trap_if(Test::any_bit(RCX, Size::B32.mask()), GENERAL_PROTECTION);
    let components = x.copy(COMPONENTS as i64);
    set_edx_eax(x, components);
}

/// `wrfsbase` and `wrgsbase`.
pub fn write_base(x: &mut Instruction<'_>, segment: Reg) {
    let (width, source) = (width_of(x.size(0)), x.read(0));
    if width == Width::Full {
        let dst = x.b.temporary();
        x.b.push(Op::Field { width, dst, src: source, from: 0, length: 48, to: 0, signed: true });
        x.b.trap_if(Test::compare(dst, Condition::NotEqual, source), GENERAL_PROTECTION);
    }
    x.b.set_at(width, segment, source);
}

/// `clflush`, `clflushopt` and `clwb` fault as a load of a byte does.
pub fn flush_line(x: &mut Instruction<'_>) {
    x.locate(Usage::MayRead, 1);
}

pub fn fence(x: &mut Instruction<'_>, accesses: Accesses) {
    x.b.push(Op::Fence { earlier: accesses, later: accesses });
}
