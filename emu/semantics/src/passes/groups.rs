//! Finds accesses at known distances from each other, such as a function's saved registers, and lets them share
//! one address translation.

use crate::ir::{BinaryOp, Location, Op, Operand, Reg, Sharing, Usage, Width};

/// In one block.
pub const MOST_GROUPS: usize = 64;

/// A wider group lies in two pages more often, which costs a mispredicted branch. An access may widen its group
/// by this much.
const GROWTH: i64 = 96;
const WIDEST: i64 = 384;

#[derive(Clone, Copy, Default)]
struct Group {
    /// The bytes that it covers, relative to its base register at the first member.
    start: i64,
    end: i64,
    members: u8,
    writes: bool,
    interrupted: bool,
    /// A branch has come since the first member, so a later store may never happen.
    past_branch: bool,
}

/// What is known of a register: it is this far from a group's base.
type Anchor = (usize, i64);

struct Grouping {
    address_width: Width,
    groups: Vec<Group>,
    anchors: [Option<Anchor>; 32],
    /// Each access, with its group and offset.
    members: Vec<(usize, Anchor)>,
    latest: Option<usize>,
}

pub fn share_translations(ops: &mut [Op], address_width: Width) {
    let is_access = |op: &Op| matches!(op, Op::Locate(_));
    let Some(last) = ops.iter().rposition(is_access).filter(|&last| ops[..last].iter().any(is_access)) else { return };
    let mut grouping =
        Grouping { address_width, groups: Vec::new(), anchors: [None; 32], members: Vec::new(), latest: None };
    let mut conditional = false;
    for (index, op) in ops[..=last].iter().enumerate() {
        match op {
            Op::Instruction { .. } => {}
            Op::SkipIf(_) => conditional = true,
            Op::Join => (conditional, grouping.latest) = (false, None),
            Op::Locate(location) if !conditional => grouping.access(index, location),
            Op::JumpIf(..) => grouping.groups.iter_mut().for_each(|group| group.past_branch = true),
            _ if grouping.groups.is_empty() => {}
            _ => grouping.follow(op, conditional),
        }
    }
    let mut led = 0;
    for (index, (number, offset)) in grouping.members {
        let Group { start, end, members, writes, interrupted, .. } = grouping.groups[number];
        let (group, position, span) = (number as u8, (offset - start) as u16, (end - start) as u16);
        let leads = number == led;
        led += usize::from(leads);
        if let (Op::Locate(location), 2..) = (&mut ops[index], members) {
            location.sharing = if leads {
                Sharing::Leads { group, position, span, writes, interrupted }
            } else {
                Sharing::Follows { group, position }
            };
        }
    }
}

impl Grouping {
    fn anchor(&self, reg: Reg) -> Option<Anchor> {
        *self.anchors.get(usize::from(reg.0))?
    }

    fn follow(&mut self, op: &Op, conditional: bool) {
        let keeps_addresses = |width| width == Width::Full || width == self.address_width;
        let anchor = match *op {
            _ if conditional => None,
            Op::Move { width, src: Operand::Reg(src), .. } if keeps_addresses(width) => self.anchor(src),
            Op::Binary { op: BinaryOp::Add, width, left, right: Operand::Imm(step), .. } if keeps_addresses(width) => {
                let step = i32::try_from(step).ok();
                self.anchor(left).zip(step).map(|((group, distance), step)| (group, distance + i64::from(step)))
            }
            _ => None,
        };
        if let Some(slot) = op.destination().and_then(|dst| self.anchors.get_mut(usize::from(dst.0))) {
            *slot = anchor;
        }
    }

    fn access(&mut self, index: usize, location: &Location) {
        let previous = self.latest.take();
        let (Operand::Imm(offset), 0..32) = (location.offset, location.base.0) else { return };
        let only_asks = matches!(location.usage, Usage::MayRead | Usage::MayWrite);
        if location.width != self.address_width || only_asks || i32::try_from(offset).is_err() {
            return;
        }
        let size = i64::from(location.size);
        let writes = location.usage.needs_write_permission();
        if let Some((number, distance)) = self.anchor(location.base) {
            let (group, offset) = (&mut self.groups[number], distance + offset);
            let (start, end) = (group.start.min(offset), group.end.max(offset + size));
            let fits = end - start <= WIDEST.min(group.end - group.start + GROWTH);
            if fits && (group.writes || !writes || !group.past_branch) {
                (group.start, group.end) = (start, end);
                group.members += 1;
                group.writes |= writes;
                group.interrupted |= previous != Some(number);
                return self.admit(index, (number, offset));
            }
        }
        let number = self.groups.len();
        if number < MOST_GROUPS {
            self.groups.push(Group { start: offset, end: offset + size, members: 1, writes, ..Group::default() });
            self.anchors[usize::from(location.base.0)] = Some((number, 0));
            self.admit(index, (number, offset));
        }
    }

    fn admit(&mut self, index: usize, anchor: Anchor) {
        self.members.push((index, anchor));
        self.latest = Some(anchor.0);
    }
}
