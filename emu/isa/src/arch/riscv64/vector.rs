//! RVV 1.0 and the vector cryptography extensions: names and operands, by the tables of the specification.

use super::{
    extensions::*,
    text::{float_register, integer_register},
};
use crate::{Extent, MemoryOperand, bits::Bits, extension::Set};

pub struct Vector {
    pub text: String,
    pub needs: Set,
}

/// `funct6`, the name up to the last letter of its suffix, the letters that it takes there, and the extension.
///
/// Among the letters, `v`, `x`, `f` and `i` name the second source, and `u` is an `i` without a sign. `!` puts
/// that source first, `m` requires `v0` as an operand, `?` allows it, and `-` forbids any mask.
type Arithmetic = (u32, &'static str, &'static str, Set);

#[rustfmt::skip]
const INTEGER: &[Arithmetic] = &[
    (0x00, "vadd.v", "vxi", V), (0x01, "vandn.v", "vx", ZVKB), (0x02, "vsub.v", "vx", V), (0x03, "vrsub.v", "xi", V),
    (0x04, "vminu.v", "vx", V), (0x05, "vmin.v", "vx", V), (0x06, "vmaxu.v", "vx", V), (0x07, "vmax.v", "vx", V),
    (0x09, "vand.v", "vxi", V), (0x0a, "vor.v", "vxi", V), (0x0b, "vxor.v", "vxi", V), (0x0c, "vrgather.v", "vxu", V),
    (0x0e, "vrgatherei16.v", "v", V), (0x0e, "vslideup.v", "xu", V), (0x0f, "vslidedown.v", "xu", V),
    (0x10, "vadc.v", "vxim", V), (0x11, "vmadc.v", "vxi?", V), (0x12, "vsbc.v", "vxm", V), (0x13, "vmsbc.v", "vx?", V),
    (0x14, "vror.v", "vxu", ZVKB), (0x15, "vrol.v", "vx", ZVKB), (0x15, "vror.v", "u", ZVKB),
    (0x17, "vmerge.v", "vxim", V), (0x18, "vmseq.v", "vxi", V), (0x19, "vmsne.v", "vxi", V), (0x1a, "vmsltu.v", "vx", V),
    (0x1b, "vmslt.v", "vx", V), (0x1c, "vmsleu.v", "vxi", V), (0x1d, "vmsle.v", "vxi", V), (0x1e, "vmsgtu.v", "xi", V),
    (0x1f, "vmsgt.v", "xi", V), (0x20, "vsaddu.v", "vxi", V), (0x21, "vsadd.v", "vxi", V), (0x22, "vssubu.v", "vx", V),
    (0x23, "vssub.v", "vx", V), (0x25, "vsll.v", "vxu", V), (0x27, "vsmul.v", "vx", V), (0x28, "vsrl.v", "vxu", V),
    (0x29, "vsra.v", "vxu", V), (0x2a, "vssrl.v", "vxu", V), (0x2b, "vssra.v", "vxu", V), (0x2c, "vnsrl.w", "vxu", V),
    (0x2d, "vnsra.w", "vxu", V), (0x2e, "vnclipu.w", "vxu", V), (0x2f, "vnclip.w", "vxu", V),
    (0x30, "vwredsumu.vs", "v", V), (0x31, "vwredsum.vs", "v", V), (0x35, "vwsll.v", "vxu", ZVBB),
];

#[rustfmt::skip]
const MULTIPLY: &[Arithmetic] = &[
    (0x00, "vredsum.vs", "v", V), (0x01, "vredand.vs", "v", V), (0x02, "vredor.vs", "v", V), (0x03, "vredxor.vs", "v", V),
    (0x04, "vredminu.vs", "v", V), (0x05, "vredmin.vs", "v", V), (0x06, "vredmaxu.vs", "v", V), (0x07, "vredmax.vs", "v", V),
    (0x08, "vaaddu.v", "vx", V), (0x09, "vaadd.v", "vx", V), (0x0a, "vasubu.v", "vx", V), (0x0b, "vasub.v", "vx", V),
    (0x0c, "vclmul.v", "vx", ZVBC), (0x0d, "vclmulh.v", "vx", ZVBC), (0x0e, "vslide1up.v", "x", V),
    (0x0f, "vslide1down.v", "x", V), (0x17, "vcompress.vm", "v-", V), (0x18, "vmandn.mm", "v-", V),
    (0x19, "vmand.mm", "v-", V), (0x1a, "vmor.mm", "v-", V), (0x1b, "vmxor.mm", "v-", V), (0x1c, "vmorn.mm", "v-", V),
    (0x1d, "vmnand.mm", "v-", V), (0x1e, "vmnor.mm", "v-", V), (0x1f, "vmxnor.mm", "v-", V), (0x20, "vdivu.v", "vx", V),
    (0x21, "vdiv.v", "vx", V), (0x22, "vremu.v", "vx", V), (0x23, "vrem.v", "vx", V), (0x24, "vmulhu.v", "vx", V),
    (0x25, "vmul.v", "vx", V), (0x26, "vmulhsu.v", "vx", V), (0x27, "vmulh.v", "vx", V), (0x29, "vmadd.v", "vx!", V),
    (0x2b, "vnmsub.v", "vx!", V), (0x2d, "vmacc.v", "vx!", V), (0x2f, "vnmsac.v", "vx!", V), (0x30, "vwaddu.v", "vx", V),
    (0x31, "vwadd.v", "vx", V), (0x32, "vwsubu.v", "vx", V), (0x33, "vwsub.v", "vx", V), (0x34, "vwaddu.w", "vx", V),
    (0x35, "vwadd.w", "vx", V), (0x36, "vwsubu.w", "vx", V), (0x37, "vwsub.w", "vx", V), (0x38, "vwmulu.v", "vx", V),
    (0x3a, "vwmulsu.v", "vx", V), (0x3b, "vwmul.v", "vx", V), (0x3c, "vwmaccu.v", "vx!", V), (0x3d, "vwmacc.v", "vx!", V),
    (0x3e, "vwmaccus.v", "x!", V), (0x3f, "vwmaccsu.v", "vx!", V),
];

#[rustfmt::skip]
const FLOAT: &[Arithmetic] = &[
    (0x00, "vfadd.v", "vf", V), (0x01, "vfredusum.vs", "v", V), (0x02, "vfsub.v", "vf", V), (0x03, "vfredosum.vs", "v", V),
    (0x04, "vfmin.v", "vf", V), (0x05, "vfredmin.vs", "v", V), (0x06, "vfmax.v", "vf", V), (0x07, "vfredmax.vs", "v", V),
    (0x08, "vfsgnj.v", "vf", V), (0x09, "vfsgnjn.v", "vf", V), (0x0a, "vfsgnjx.v", "vf", V), (0x0e, "vfslide1up.v", "f", V),
    (0x0f, "vfslide1down.v", "f", V), (0x17, "vfmerge.v", "fm", V), (0x18, "vmfeq.v", "vf", V), (0x19, "vmfle.v", "vf", V),
    (0x1b, "vmflt.v", "vf", V), (0x1c, "vmfne.v", "vf", V), (0x1d, "vmfgt.v", "f", V), (0x1f, "vmfge.v", "f", V),
    (0x20, "vfdiv.v", "vf", V), (0x21, "vfrdiv.v", "f", V), (0x24, "vfmul.v", "vf", V), (0x27, "vfrsub.v", "f", V),
    (0x28, "vfmadd.v", "vf!", V), (0x29, "vfnmadd.v", "vf!", V), (0x2a, "vfmsub.v", "vf!", V), (0x2b, "vfnmsub.v", "vf!", V),
    (0x2c, "vfmacc.v", "vf!", V), (0x2d, "vfnmacc.v", "vf!", V), (0x2e, "vfmsac.v", "vf!", V), (0x2f, "vfnmsac.v", "vf!", V),
    (0x30, "vfwadd.v", "vf", V), (0x31, "vfwredusum.vs", "v", V), (0x32, "vfwsub.v", "vf", V),
    (0x33, "vfwredosum.vs", "v", V), (0x34, "vfwadd.w", "vf", V), (0x36, "vfwsub.w", "vf", V), (0x38, "vfwmul.v", "vf", V),
    (0x3b, "vfwmaccbf16.v", "vf!", ZVFBFWMA), (0x3c, "vfwmacc.v", "vf!", V), (0x3d, "vfwnmacc.v", "vf!", V),
    (0x3e, "vfwmsac.v", "vf!", V), (0x3f, "vfwnmsac.v", "vf!", V),
];

/// `funct3`, `funct6`, the first value of `vs1`, the names from there on, and the extension.
#[rustfmt::skip]
const UNARY: &[(u32, u32, usize, &str, Set)] = &[
    (2, 0x12, 2, "vzext.vf8 vsext.vf8 vzext.vf4 vsext.vf4 vzext.vf2 vsext.vf2", V),
    (2, 0x12, 8, "vbrev8.v vrev8.v", ZVKB),
    (2, 0x12, 10, "vbrev.v", ZVBB),
    (2, 0x12, 12, "vclz.v vctz.v vcpop.v", ZVBB),
    (2, 0x14, 1, "vmsbf.m vmsof.m vmsif.m", V),
    (2, 0x14, 16, "viota.m", V),
    (1, 0x12, 0, "vfcvt.xu.f.v vfcvt.x.f.v vfcvt.f.xu.v vfcvt.f.x.v", V),
    (1, 0x12, 6, "vfcvt.rtz.xu.f.v vfcvt.rtz.x.f.v vfwcvt.xu.f.v vfwcvt.x.f.v vfwcvt.f.xu.v vfwcvt.f.x.v vfwcvt.f.f.v", V),
    (1, 0x12, 13, "vfwcvtbf16.f.f.v", ZVFBFMIN),
    (1, 0x12, 14, "vfwcvt.rtz.xu.f.v vfwcvt.rtz.x.f.v vfncvt.xu.f.w vfncvt.x.f.w vfncvt.f.xu.w vfncvt.f.x.w", V),
    (1, 0x12, 20, "vfncvt.f.f.w vfncvt.rod.f.f.w vfncvt.rtz.xu.f.w vfncvt.rtz.x.f.w", V),
    (1, 0x12, 29, "vfncvtbf16.f.f.w", ZVFBFMIN),
    (1, 0x13, 0, "vfsqrt.v", V),
    (1, 0x13, 4, "vfrsqrt7.v vfrec7.v", V),
    (1, 0x13, 16, "vfclass.v", V),
];

pub fn decode(word: u32) -> Option<Vector> {
    let plain = |text| Vector { text, needs: V };
    match word.bits(6, 0) {
        0x07 | 0x27 => memory(word).map(plain),
        0x57 if word.bits(14, 12) == 7 => configuration(word).map(plain),
        0x57 => movement(word).map(plain).or_else(|| unary(word)).or_else(|| arithmetic(word)),
        0x77 if word.bits(14, 12) == 2 && word.bit(25) => cryptography(word),
        _ => None,
    }
}

/// That of `vset*`, `vmv.x.s`, `vcpop.m` or `vfirst.m`.
pub fn integer_destination(word: u32) -> Option<u8> {
    let is_scalar_result = word.bits(14, 12) == 7 || (word.bits(31, 26), word.bits(14, 12)) == (0x10, 2);
    (word.bits(6, 0) == 0x57 && is_scalar_result).then(|| word.number(7))
}

/// That of a load or store of consecutive elements, whose field `mop` is zero.
pub fn unit_stride_operand(word: u32) -> Option<MemoryOperand> {
    let is_unit_stride = matches!(word.bits(6, 0), 0x07 | 0x27) && word.bits(27, 26) == 0;
    is_unit_stride.then(|| MemoryOperand::new(word.bit(5), word.number(15), 0, Extent::Scalable { vectors: 0 }))
}

fn mask(word: u32) -> &'static str {
    if word.bit(25) { "" } else { ", v0.t" }
}

/// The letter and the text of the operand in the place of `vs1`.
fn source(word: u32) -> (char, String) {
    match word.bits(14, 12) {
        0..=2 => ('v', format!("v{}", word.register(15))),
        3 => ('i', word.signed_bits(19, 15).to_string()),
        5 => ('f', float_register(word.number(15)).to_owned()),
        _ => ('x', integer_register(word.number(15)).to_owned()),
    }
}

fn arithmetic(word: u32) -> Option<Vector> {
    let table = [INTEGER, FLOAT, MULTIPLY, INTEGER, INTEGER, FLOAT, MULTIPLY].get(word.bits(14, 12) as usize)?;
    let ((letter, mut source), funct6) = (source(word), word.bits(31, 26));
    let takes = |forms: &str| forms.contains(letter) || letter == 'i' && forms.contains('u');
    let &(_, stem, forms, needs) = table.iter().find(|row| row.0 == funct6 && takes(row.2))?;
    let masked = !word.bit(25);
    if forms.contains(if masked { '-' } else { 'm' }) {
        return None;
    }
    if letter == 'i' && forms.contains('u') {
        source = (word.bits(19, 15) + if stem == "vror.v" { 32 * (funct6 & 1) } else { 0 }).to_string();
    }
    let name = if stem.ends_with(['s', 'm']) { stem.to_owned() } else { format!("{stem}{letter}") };
    let (suffix, last) = if masked && forms.contains(['m', '?']) { ("m", ", v0") } else { ("", mask(word)) };
    let (vd, vs2) = (word.register(7), word.register(20));
    let sources = if forms.contains('!') { format!("{source}, v{vs2}") } else { format!("v{vs2}, {source}") };
    Some(Vector { text: format!("{name}{suffix} v{vd}, {sources}{last}"), needs })
}

fn unary(word: u32) -> Option<Vector> {
    let mut rows = UNARY.iter().filter(|row| (row.0, row.1) == (word.bits(14, 12), word.bits(31, 26)));
    rows.find_map(|&(_, _, first, names, needs)| {
        let name = names.split(' ').nth(word.register(15).checked_sub(first)?)?;
        Some(Vector { text: format!("{name} v{}, v{}{}", word.register(7), word.register(20), mask(word)), needs })
    })
}

/// Moves, and the other instructions with operands of their own kind.
fn movement(word: u32) -> Option<String> {
    let (vd, vs1, vs2, mask) = (word.register(7), word.register(15), word.register(20), mask(word));
    let ((letter, source), rd) = (source(word), integer_register(word.number(7)));
    Some(match (word.bits(31, 26), word.bits(14, 12), word.bit(25), vs1, vs2) {
        (0x17, 0 | 3 | 4, true, _, 0) => format!("vmv.v.{letter} v{vd}, {source}"),
        (0x17, 5, true, _, 0) => format!("vfmv.v.f v{vd}, {source}"),
        (0x10, 6, true, _, 0) => format!("vmv.s.x v{vd}, {source}"),
        (0x10, 5, true, _, 0) => format!("vfmv.s.f v{vd}, {source}"),
        (0x10, 2, true, 0, _) => format!("vmv.x.s {rd}, v{vs2}"),
        (0x10, 1, true, 0, _) => format!("vfmv.f.s {}, v{vs2}", float_register(word.number(7))),
        (0x10, 2, _, 16, _) => format!("vcpop.m {rd}, v{vs2}{mask}"),
        (0x10, 2, _, 17, _) => format!("vfirst.m {rd}, v{vs2}{mask}"),
        (0x14, 2, _, 17, 0) => format!("vid.v v{vd}{mask}"),
        (0x27, 3, true, 0 | 1 | 3 | 7, _) if (vd | vs2) & vs1 == 0 => format!("vmv{}r.v v{vd}, v{vs2}", vs1 + 1),
        _ => return None,
    })
}

fn configuration(word: u32) -> Option<String> {
    let (rd, rs1) = (integer_register(word.number(7)), integer_register(word.number(15)));
    Some(match word.bits(31, 25) {
        0x00..=0x3f => format!("vsetvli {rd}, {rs1}, {}", vector_type(word.bits(30, 20))),
        0x40 => format!("vsetvl {rd}, {rs1}, {}", integer_register(word.number(20))),
        0x60.. => format!("vsetivli {rd}, {}, {}", word.register(15), vector_type(word.bits(29, 20))),
        _ => return None,
    })
}

fn vector_type(value: u32) -> String {
    let group = ["m1", "m2", "m4", "m8", "", "mf8", "mf4", "mf2"][value.bits(2, 0) as usize];
    if value >> 8 != 0 || value.bit(5) || group.is_empty() {
        return value.to_string();
    }
    let policy = |bit| if value.bit(bit) { 'a' } else { 'u' };
    format!("e{}, {group}, t{}, m{}", 8 << value.bits(4, 3), policy(6), policy(7))
}

fn memory(word: u32) -> Option<String> {
    let width = [8, 0, 0, 0, 0, 16, 32, 64][word.bits(14, 12) as usize];
    let (stores, fields, unmasked, data) =
        (word.bit(5), word.bits(31, 29) as usize + 1, word.bit(25), word.register(7));
    let segment = if fields > 1 { format!("seg{fields}") } else { String::new() };
    let is_whole_group = unmasked && fields.is_power_of_two() && data % fields == 0;
    let (name, offset) = match (word.bits(28, 26), word.register(20)) {
        _ if width == 0 => return None,
        (0, 0) => (format!("{segment}e{width}"), String::new()),
        (0, 8) if is_whole_group && !stores => (format!("{fields}re{width}"), String::new()),
        (0, 8) if is_whole_group && width == 8 => (format!("{fields}r"), String::new()),
        (0, 11) if unmasked && fields == 1 && width == 8 => ("m".to_owned(), String::new()),
        (0, 16) if !stores => (format!("{segment}e{width}ff"), String::new()),
        (1, index) => (format!("ux{segment}ei{width}"), format!(", v{index}")),
        (2, _) => (format!("s{segment}e{width}"), format!(", {}", integer_register(word.number(20)))),
        (3, index) => (format!("ox{segment}ei{width}"), format!(", v{index}")),
        _ => return None,
    };
    let direction = if stores { 's' } else { 'l' };
    Some(format!("v{direction}{name}.v v{data}, ({}){offset}{}", integer_register(word.number(15)), mask(word)))
}

fn cryptography(word: u32) -> Option<Vector> {
    let (vs1, form) = (word.register(15), if word.bit(26) { "vs" } else { "vv" });
    let binary = |name: &str| (format!("{name}.vv"), format!(", v{vs1}"));
    let with_round = |name: &str| (format!("{name}.vi"), format!(", {vs1}"));
    let unary = |name: &str| (format!("{name}.{form}"), String::new());
    let ((name, last), needs) = match (word.bits(31, 26), vs1) {
        (0x20, _) => (binary("vsm3me"), ZVKSH),
        (0x21, _) => (with_round("vsm4k"), ZVKSED),
        (0x22, _) => (with_round("vaeskf1"), ZVKNED),
        (0x28 | 0x29, 0..4) => (unary(["vaesdm", "vaesdf", "vaesem", "vaesef"][vs1]), ZVKNED),
        (0x29, 7) => (unary("vaesz"), ZVKNED),
        (0x28 | 0x29, 16) => (unary("vsm4r"), ZVKSED),
        (0x28, 17) => (unary("vgmul"), ZVKG),
        (0x2a, _) => (with_round("vaeskf2"), ZVKNED),
        (0x2b, _) => (with_round("vsm3c"), ZVKSH),
        (0x2c, _) => (binary("vghsh"), ZVKG),
        (0x2d, _) => (binary("vsha2ms"), ZVKNHA),
        (0x2e, _) => (binary("vsha2ch"), ZVKNHA),
        (0x2f, _) => (binary("vsha2cl"), ZVKNHA),
        _ => return None,
    };
    Some(Vector { text: format!("{name} v{}, v{}{last}", word.register(7), word.register(20)), needs })
}
