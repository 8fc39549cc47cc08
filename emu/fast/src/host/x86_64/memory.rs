//! Guest accesses: the inline look-up in the TLB, and the loads and stores that use its result.

use std::mem::offset_of;

use trapbox_machine::memory::PAGE_SIZE;

use super::{
    Emitter,
    asm::{Alu, Cc, Mem, RAX, RCX, RDX, Rotate},
};
use crate::{
    context::Context,
    decode::Variant,
    host::{Request, SiteKind},
    ir::{Location, Operand, Reg, Sharing, Shift, Size, Size::*, Width},
    tlb,
};

// The index is taken with a 16-bit move.
const _: () = assert!(tlb::ENTRIES == 1 << 16);

impl Emitter {
    /// Of the entry whose index is in `rax`.
    fn tlb_tag(&self, writes: bool) -> Mem {
        let tags = if writes { offset_of!(Context, tlb.write_tags) } else { offset_of!(Context, tlb.read_tags) };
        self.in_context(tags).indexed(RAX, 3)
    }

    fn pointer_slot(&self, group: u8) -> Mem {
        self.in_context(offset_of!(Context, pointers) + usize::from(group) * size_of::<usize>())
    }

    pub(super) fn locate(&mut self, location: Location) {
        let Location { offset, size, usage, sharing, .. } = location;
        self.block.located = size;
        match (sharing, offset) {
            (Sharing::Follows { group, position }, _) => {
                if self.block.group != Some(group) {
                    assert!(self.block.parked_groups >> group & 1 != 0, "an interrupted group has its address stored");
                    self.asm.mov(B64, RDX, self.pointer_slot(group));
                }
                self.block.group = Some(group);
                self.block.position = position.into();
            }
            (Sharing::Leads { group, position, span, writes, interrupted }, Operand::Imm(offset)) => {
                let request = Request { usage, size, group: Some((position, writes)) };
                let start = Location { offset: (offset - i64::from(position)).into(), ..location };
                self.translate(start, span, writes, request);
                if interrupted {
                    self.block.parked_groups |= 1 << group;
                    self.asm.store(B64, self.pointer_slot(group), RDX);
                }
                self.block.group = Some(group);
                self.block.position = position.into();
            }
            _ => {
                let request = Request { usage, size, group: None };
                self.translate(location, size.into(), usage.needs_write_permission(), request);
                self.block.group = None;
                self.block.position = 0;
            }
        }
    }

    /// Leaves the host address of `span` bytes in `rdx`.
    fn translate(&mut self, location: Location, span: u16, writes: bool, request: Request) {
        let last_start = PAGE_SIZE as i32 - i32::from(span);
        self.address_and_index(location);
        self.asm.mov(B64, RCX, RDX);
        self.asm.alu(Alu::Sub, B64, RCX, self.tlb_tag(writes));
        self.asm.alu_immediate(Alu::Cmp, B64, RCX, last_start);
        self.asm.jump(Some(Cc::A), self.next_cold());
        self.asm.alu(Alu::Add, B64, RDX, self.in_context(offset_of!(Context, tlb.distances)).indexed(RAX, 3));
        let (resume, site) = (self.asm.here(), self.site(self.block.at, self.block.charged, SiteKind::Access(request)));
        self.cold(|this| {
            if request.group.is_some() {
                this.asm.alu_immediate(Alu::And, B32, RCX, PAGE_SIZE as i32 - 1);
                this.asm.alu_immediate(Alu::Cmp, B32, RCX, last_start);
                let in_one_page = this.asm.skip_far(Some(Cc::A.inverse()));
                this.restart_as(Variant::Ungrouped);
                this.asm.land(in_one_page);
            }
            this.asm.mov_immediate(RCX, site);
            this.asm.call(this.thunks.locate);
            this.asm.jump(Some(Cc::NE), resume);
            this.return_registers();
            this.asm.jump(None, this.thunks.exit);
        });
    }

    /// Into `rdx` and `rax`.
    fn address_and_index(&mut self, Location { base, offset, displacement, width, .. }: Location) {
        if let (Reg::ZERO, Operand::Imm(address)) = (base, offset) {
            let address = width.fit(address);
            self.asm.mov_immediate(RDX, address);
            return self.asm.mov_immediate(RAX, tlb::index(address as u64) as i64);
        }
        match offset {
            _ if displacement == 0 => self.sum(width.size(), RDX, base, offset),
            Operand::Reg(index) | Operand::Shifted(index, Shift::Left, ..=3) => {
                let shift = if let Operand::Shifted(.., shift) = offset { shift } else { 0 };
                let base = self.in_register(B64, base, RDX);
                let index = self.in_register(B64, index, RCX);
                self.asm.lea(width.size(), RDX, Mem::at(base, displacement).indexed(index, shift));
            }
            _ => {
                self.sum(width.size(), RDX, base, offset);
                self.asm.lea(width.size(), RDX, Mem::at(RDX, displacement));
            }
        }
        let page_bits = PAGE_SIZE.ilog2() as u8;
        if self.features.bmi2 {
            self.rorx(B32, RAX, RDX.into(), page_bits);
        } else {
            self.asm.mov(B32, RAX, RDX);
            self.asm.shift(Rotate::Shr, B32, RAX, page_bits);
        }
        self.asm.extend(B32, RAX, B16, false, RAX);
    }

    pub(super) fn located(&self, offset: u8) -> Mem {
        Mem::at(RDX, self.block.position + i32::from(offset))
    }

    pub(super) fn load(&mut self, dst: Reg, size: Size, signed: bool, width: Width, offset: u8) {
        let target = self.target(dst);
        self.asm.extend(width.size(), target, size, signed, self.located(offset));
        self.finish(width, dst, target);
    }

    pub(super) fn store(&mut self, src: Reg, size: Size, offset: u8) {
        if src == Reg::ZERO {
            return self.asm.store_immediate(size, self.located(offset), 0);
        }
        let value = self.in_register(B64, src, RAX);
        self.asm.store(size, self.located(offset), value);
    }
}
