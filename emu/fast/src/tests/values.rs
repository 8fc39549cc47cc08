//! Random operands, most of them at the edges where implementations go wrong.

use fastrand::Rng;
use trapbox_machine::{Arch, Registers, Reservation, memory::PAGE_SIZE};

use super::{DATA, DATA_SIZE};
use crate::ir::{Format, Size};

pub fn integer(rng: &mut Rng, size: Size) -> u64 {
    let value = match rng.u8(..6) {
        0 => rng.u64(..),
        1 => rng.u64(..70),
        2 => rng.u64(..) >> rng.u8(..64),
        3 => (1_u64 << rng.u8(..size.bits())).wrapping_add_signed(rng.i64(-1..=1)),
        _ => [0, 1 << 7, 1 << 15, 1 << 31, 1 << 32, 1 << 63][rng.usize(..6)],
    };
    size.mask() & [value, value, !value, value.wrapping_neg()][rng.usize(..4)]
}

fn float(rng: &mut Rng, format: Format) -> u64 {
    let (bias, fraction_bits) = (format.bias(), format.fraction_bits());
    let exponent = match rng.u8(..10) {
        0 => rng.i32(0..3),
        1 => 2 * bias + rng.i32(-1..=1),
        2 => rng.i32(0..=2 * bias + 1),
        // Where integers end, and where narrower formats do.
        3 => bias + [15, 31, 63, fraction_bits as i32, 127, -14, -126, -149][rng.usize(..8)] + rng.i32(-1..=1),
        4 => [0, 2 * bias + 1, bias / 2][rng.usize(..3)],
        5 => bias + rng.i32(-1..=0),
        _ => bias + rng.i32(-3..10),
    };
    let all = (1 << fraction_bits) - 1;
    let fraction = [0, all, all - 1, 1, rng.u64(..), rng.u64(..) << (fraction_bits - 3)][rng.usize(..6)] & all;
    rng.u64(..) & format.sign_bit() | (exponent.clamp(0, 2 * bias + 1) as u64) << fraction_bits | fraction
}

/// Often just before the end of a page.
pub fn pointer(rng: &mut Rng) -> u64 {
    let offset = if rng.u8(..3) == 0 { PAGE_SIZE - rng.u64(..80) } else { rng.u64(..PAGE_SIZE) };
    (DATA + rng.u64(..DATA_SIZE / PAGE_SIZE) * PAGE_SIZE + offset) & [!0, !7, !15, !15][rng.usize(..4)]
}

fn vector(rng: &mut Rng, size: Size, format: Option<Format>) -> u128 {
    let mut lane = || u128::from(if let Some(format) = format { float(rng, format) } else { integer(rng, size) });
    (0..16 / size.bytes()).fold(0, |vector, _| vector << size.bits() | lane())
}

/// `pointers` is how many of eight integer registers point to the data.
pub fn registers(rng: &mut Rng, arch: Arch, pointers: u8) -> Registers {
    let mut registers = Registers::new(arch);
    registers.gpr.fill_with(|| if rng.u8(..8) < pointers { pointer(rng) } else { integer(rng, Size::B64) });
    let formats = [None, None, Some(Format::Half), Some(Format::Single), Some(Format::Double)];
    let format = formats[[rng.usize(..5), rng.usize(3..5)][rng.usize(..2)]];
    let size = format.map_or(Size::from_log2(rng.u32(..)), Format::size);
    registers.vector.fill_with(|| vector(rng, size, format));
    let is_unusual = rng.u8(..4) == 0;
    if arch == Arch::Riscv64 {
        registers.gpr[0] = 0;
        let boxed = |value: u128, rng: &mut Rng| value as u64 | if rng.u8(..16) == 0 { 0 } else { !size.mask() };
        registers.vector = registers.vector.map(|value| boxed(value, rng).into());
        registers.fp_control = if is_unusual { rng.u32(..256) } else { 0 };
    } else if arch == Arch::Arm {
        registers.gpr = std::array::from_fn(|number| if number < 15 { registers.gpr[number] & 0xffff_ffff } else { 0 });
        registers.vector[16..].fill(0);
        // NZCV, Q and GE.
        registers.flags |= rng.u64(..) & 0xf80f_0000;
        registers.thread_pointer = [rng.u32(..).into(), rng.u32(..).into()];
        registers.fp_control = rng.u32(..16) << 28 | if is_unusual { rng.u32(..32) << 22 } else { 0 };
    } else {
        registers.flags = rng.u64(..16) << 28;
        registers.thread_pointer[0] = rng.u64(..);
        registers.fp_control = if is_unusual { rng.u32(..32) << 22 } else { 0 };
    }
    if let Some(&address) =
        registers.gpr.get(rng.usize(..40)).filter(|&address| (DATA..DATA + DATA_SIZE).contains(address))
    {
        let size = if arch == Arch::Aarch64 && address.is_multiple_of(16) { 16 } else { 8 };
        registers.reservation = Reservation { address, size, value: [0; 2] };
    }
    registers
}
