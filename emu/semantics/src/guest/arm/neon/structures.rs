//! `vld1` to `vld4` and `vst1` to `vst4` (A7.7).
//!
//! Fields: `l` makes it a load, `z` is the size of the elements, `a` has the alignment, `n` is the base, and `m` is
//! what is added to that afterwards. Field `s` doubles the distance between the registers of a structure.

use super::super::{
    PC, SP, Translator,
    lanes::{Lane, T, VD},
    memory::usage,
};
use crate::{
    guest::require,
    ir::{BinaryOp, Op, Operand, Size, Source},
};

impl Translator<'_> {
    /// Has `transfer` move so many bytes between memory and `span` registers.
    fn structures(&mut self, span: u32, bytes: u8, transfer: impl FnOnce(&mut Self, Lane) -> Option<()>) -> Option<()> {
        let first = VD.double(self.word);
        require(self.field('n') != PC && first.number + span <= 32)?;
        self.require_alignment_if_strict();
        let base = self.source('n');
        self.b.locate(usage(self.is_load()), base, 0, bytes);
        transfer(self, first)?;
        match self.field('m') {
            PC => {}
            SP => self.binary(BinaryOp::Add, base, base, Operand::Imm(bytes.into())),
            step => self.binary(BinaryOp::Add, base, base, self.operand(step)),
        }
        Some(())
    }

    fn is_load(&self) -> bool {
        self.field_or('l', 1) == 1
    }

    fn spacing(&self) -> u32 {
        1 + self.field('s')
    }

    /// No alignment may be larger than the transfer, nor fail to divide it.
    fn require_fitting_alignment(&self, bytes: u8) -> Option<()> {
        require(bytes.is_multiple_of(4 << self.field('a')))
    }

    /// `vld1` and `vst1` of whole registers.
    pub(super) fn whole_registers(&mut self, count: u8) -> Option<()> {
        self.require_fitting_alignment(8 * count)?;
        self.structures(count.into(), 8 * count, |this, first| {
            let is_load = this.is_load();
            first.transfer_run(this.b, is_load, count.into());
            Some(())
        })
    }

    /// Structures of `members` elements, each of which goes to `rounds` registers of its own.
    pub(super) fn interleaved(&mut self, members: u8, rounds: u8) -> Option<()> {
        let (size, bytes) = (Size::from_log2(self.field('z')), 8 * members * rounds);
        let spacing = self.spacing() * u32::from(rounds);
        require(size != Size::B64)?;
        self.require_fitting_alignment(bytes)?;
        self.structures(u32::from(members - 1) * spacing + u32::from(rounds), bytes, |this, first| {
            (0..rounds).try_for_each(|round| {
                let register = |member: u8| first.plus(u32::from(member) * spacing + u32::from(round));
                let registers = &[0, 1, 2, 3].map(register)[..members.into()];
                match this.is_load() {
                    true => this.load_interleaved(size, registers, 8 * members * round),
                    false => this.store_interleaved(size, registers, 8 * members * round),
                }
            })
        })
    }

    fn load_interleaved(&mut self, size: Size, registers: &[Lane], start: u8) -> Option<()> {
        let (members, lanes) = (registers.len() as u8, 8 / size.bytes());
        let mut parts = [Source::from(T[0]); 2];
        for (index, pair) in registers.chunks(2).enumerate() {
            self.b.push(Op::LoadVector {
                dst: T[index],
                bytes: 8 * pair.len() as u8,
                offset: start + 16 * index as u8,
            });
            parts[index] = T[index].into();
        }
        for (member, register) in (0..).zip(registers) {
            self.b.shuffle(size, T[2], parts, |lane| Some(lane % lanes * members + member));
            register.write(self.b, T[2]);
        }
        Some(())
    }

    fn store_interleaved(&mut self, size: Size, registers: &[Lane], start: u8) -> Option<()> {
        let (members, lanes) = (registers.len() as u8, 8 / size.bytes());
        let mut neon = self.result(size, false)?;
        let low = neon.join(T[0], registers[0], Some(registers[1]));
        let high = registers.get(2).map_or(low, |&third| neon.join(T[1], third, registers.get(3).copied()));
        for (part, pair) in (0..).zip(registers.chunks(2)) {
            let source_of = |place: u8| place % members * lanes + place / members;
            self.b.shuffle(size, T[2], [low, high], |lane| Some(source_of(2 * lanes * part + lane)));
            self.b.push(Op::StoreVector { src: T[2].into(), bytes: 8 * pair.len() as u8, offset: start + 16 * part });
        }
        Some(())
    }

    /// One structure, in lane `x` of each register.
    pub(super) fn one_lane(&mut self, members: u8, size: Size) -> Option<()> {
        let spacing = self.spacing();
        self.structures(u32::from(members - 1) * spacing + 1, members * size.bytes(), |this, first| {
            let is_load = this.is_load();
            for member in 0..members {
                let lane = first.plus(u32::from(member) * spacing).element(size, this.field('x'));
                lane.transfer(this.b, is_load, member * size.bytes());
            }
            Some(())
        })
    }

    /// Loads one structure into all lanes. For `vld1` field `s` asks for a second register instead.
    pub(super) fn all_lanes(&mut self, members: u8) -> Option<()> {
        let size = match (self.field('z'), members, self.flag('a')) {
            // Words with the largest alignment.
            (3, 4, true) => Size::B32,
            (3, ..) | (0, 1, true) => return None,
            (size, ..) => Size::from_log2(size),
        };
        let (count, spacing) = if members == 1 { (self.spacing(), 1) } else { (members.into(), self.spacing()) };
        self.structures((count - 1) * spacing + 1, members * size.bytes(), |this, first| {
            for index in 0..count {
                let offset = index as u8 % members * size.bytes();
                this.b.push(Op::LoadVector { dst: T[0], bytes: size.bytes(), offset });
                this.b.shuffle(size, T[0], [T[0].into(); 2], |_| Some(0));
                first.plus(index * spacing).write(this.b, T[0]);
            }
            Some(())
        })
    }
}
