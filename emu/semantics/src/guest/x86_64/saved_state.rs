//! MXCSR, `fxsave` and `xsave`, for the state that trapbox has: the x87's and SSE's. See the Intel SDM, volume 1,
//! chapter 13.

use trapbox_isa::Trap;
use trapbox_machine::{
    Arch, Exception, Registers,
    fxsave::{self, COMPONENTS, LegacyArea, MXCSR_MASK, SSE_STATE, X87_STATE},
};

use super::{GENERAL_PROTECTION, Instruction, RAX, RDX, XMM_COUNT, mxcsr, set_mxcsr, x87};
use crate::{
    ir::{BinaryOp, Machine, Op, Procedure, Reg, Test, Width},
    soft::sse,
};

/// In XCOMP_BV.
const COMPACTED: u64 = 1 << 63;

pub fn stmxcsr(x: &mut Instruction<'_>) {
    let value = x.b.temporary();
    x.b.push(Op::CollectFloatFlags);
    x.b.binary(BinaryOp::Xor, Width::Full, value, Reg::FLOAT_CONTROL, sse::MASKS as i64);
    x.b.or(value, value, Reg::FLOAT_STATUS);
    x.write(0, value);
}

pub fn ldmxcsr(x: &mut Instruction<'_>) {
    let (value, flags) = (x.read(0), i64::from(sse::EXCEPTIONS));
    x.b.trap_if(Test::any_bit(value, (!MXCSR_MASK).into()), GENERAL_PROTECTION);
    x.b.and(Reg::FLOAT_STATUS, value, flags);
    x.b.push(Op::ForgetFloatFlags);
    x.b.and(value, value, !flags);
    x.b.binary(BinaryOp::Xor, Width::Full, Reg::FLOAT_CONTROL, value, sse::MASKS as i64);
    x.b.float_controls_changed();
}

/// The procedure gets the area's address, and the mask of components in `eax` and `edx`.
pub fn on_area(x: &mut Instruction<'_>, procedure: Procedure) {
    let address = x.linear_address();
    x.b.execute(procedure, Reg::DISCARD, &[address, RAX, RDX], 0);
}

pub const FXSAVE: Procedure = Procedure {
    name: "fxsave",
    run: |machine, [address, ..], _| {
        let mut area = read_legacy_area(machine, address)?;
        save(machine, &mut area, COMPONENTS);
        machine.bus.write(address, &area.0)?;
        Ok(0)
    },
};

pub const FXRSTOR: Procedure = Procedure {
    name: "fxrstor",
    run: |machine, [address, ..], _| {
        let area = read_legacy_area(machine, address)?;
        restore(machine, &area, COMPONENTS)
    },
};

pub const XSAVE: Procedure = Procedure { name: "xsave", run: |machine, inputs, _| xsave(machine, inputs, false) };
pub const XSAVEC: Procedure = Procedure { name: "xsavec", run: |machine, inputs, _| xsave(machine, inputs, true) };
pub const XRSTOR: Procedure = Procedure { name: "xrstor", run: xrstor };

fn read_legacy_area(machine: &mut Machine<'_>, address: u64) -> Result<LegacyArea, Trap> {
    if !address.is_multiple_of(16) {
        return Err(Trap::Exception(Exception::Misaligned { address }));
    }
    let mut area = LegacyArea::default();
    machine.bus.read(address, &mut area.0)?;
    Ok(area)
}

fn save(machine: &Machine<'_>, area: &mut LegacyArea, components: u64) {
    if components & X87_STATE != 0 {
        area.set_x87(&machine.state.x87);
    }
    if components & SSE_STATE != 0 {
        area.set_mxcsr(mxcsr(machine.state));
        area.set_xmm(&machine.state.vectors[..XMM_COUNT]);
    }
}

fn restore(machine: &mut Machine<'_>, area: &LegacyArea, components: u64) -> Result<u64, Trap> {
    if components & SSE_STATE != 0 {
        set_mxcsr(machine.state, area.mxcsr().ok_or(GENERAL_PROTECTION)?);
        machine.state.vectors[..XMM_COUNT].copy_from_slice(&area.xmm());
    }
    if components & X87_STATE != 0 {
        machine.state.x87 = area.x87();
        x87::settle(&mut machine.state.x87);
    }
    Ok(0)
}

/// XSTATE_BV, XCOMP_BV, and the reserved rest.
type Header = [u64; fxsave::HEADER_SIZE / 8];

fn read_whole_area(machine: &mut Machine<'_>, address: u64) -> Result<(LegacyArea, Header), Trap> {
    if !address.is_multiple_of(64) {
        return Err(GENERAL_PROTECTION);
    }
    let area = read_legacy_area(machine, address)?;
    let mut header = [[0; 8]; _];
    machine.bus.read(address.wrapping_add(fxsave::LEGACY_SIZE as u64), header.as_flattened_mut())?;
    Ok((area, header.map(u64::from_le_bytes)))
}

/// Every component counts as in use.
fn xsave(machine: &mut Machine<'_>, [address, requested, _]: [u64; 3], compacts: bool) -> Result<u64, Trap> {
    let (mut area, mut header) = read_whole_area(machine, address)?;
    let wanted = requested & COMPONENTS;
    save(machine, &mut area, wanted);
    if compacts {
        header[..2].copy_from_slice(&[wanted, wanted | COMPACTED]);
    } else {
        header[0] |= wanted;
    }
    machine.bus.write(address, &[&area.0, header.map(u64::to_le_bytes).as_flattened()].concat())?;
    Ok(0)
}

fn xrstor(machine: &mut Machine<'_>, [address, requested, _]: [u64; 3], _: u32) -> Result<u64, Trap> {
    let (mut area, [present, layout, reserved, ..]) = read_whole_area(machine, address)?;
    let is_compacted = layout & !COMPONENTS == COMPACTED && machine.cpu.has("xsavec");
    let possible = if is_compacted { layout & COMPONENTS } else { COMPONENTS };
    if present & !possible != 0 || layout != 0 && !is_compacted || reserved != 0 {
        return Err(GENERAL_PROTECTION);
    }
    let initial = Registers::new(Arch::X86_64);
    if present & X87_STATE == 0 {
        area.set_x87(&initial.x87);
    }
    if present & SSE_STATE == 0 {
        area.set_xmm(&initial.vector[..XMM_COUNT]);
        // The standard form loads MXCSR all the same.
        if is_compacted {
            area.set_mxcsr(initial.fp_control);
        }
    }
    restore(machine, &area, requested & COMPONENTS)
}
