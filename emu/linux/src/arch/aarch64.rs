use trapbox_machine::{Access, Arch, Registers, Slot};

use super::Abi;
use crate::{
    Errno,
    abi::Decoder,
    errno::require,
    signal::frame::{Delivery, Frame, SavedContext, generic},
    syscall::Call,
};

pub(super) static ABI: Abi = Abi {
    machine: |_| "aarch64",
    syscall_number: 8,
    syscall_arguments: [0, 1, 2, 3, 4, 5],
    syscall_result: 0,
    syscall_length: 4,
    clone_arguments: (3, 4),
    thread_pointer: Slot::ThreadPointer(0),
    address_sizes: &[(48, 1 << 48), (36, 1 << 36), (39, 1 << 39), (42, 1 << 42), (47, 1 << 47)],
    has_execute_only_pages: false,
    low_addresses: None,
    program_base: |end| end / 3 * 2,
    reads_imply_execution: false,
    // Unwinders know a signal frame by the last two instructions, and look just before a return address.
    vdso: &[
        0xd503_201f, // nop
        0xd280_1168, // mov x8, #139
        0xd400_0001, // svc #0
    ],
    fixed_code: &[],
    min_signal_stack: 5120,
    has_restorer: true,
    float_code: |_| None,
    push_frame,
    pop_frame,
    pads_semaphore_times: false,
    has_short_ids: false,
    has_tagged_addresses: true,
    sync_core_flushes: false,
};

/// Where the tagged records start, after the integer registers.
const RECORDS: usize = generic::MCONTEXT + 288;
const FRAME_SIZE: usize = RECORDS + 4096;
/// The magic number and size of each kind of record.
const FPSIMD: (u32, u32) = (0x4650_8001, 528);
const SYNDROME: (u32, u32) = (0x4553_5201, 16);

const CONDITIONS: u64 = 0xf << 28;
const BTYPE: u64 = 3 << 10;
const BTYPE_CALL: u64 = 2 << 10;
const DIT_AND_SSBS: u64 = 1 << 24 | 1 << 12;

fn push_frame(delivery: &Delivery<'_>, registers: &mut Registers) -> Result<Frame, &'static str> {
    // A frame record above the rest keeps the chain of frame pointers whole.
    let record = delivery.below.wrapping_sub(16) & !15;
    let address = record.wrapping_sub(FRAME_SIZE as u64);
    let fault = delivery.memory_fault();
    let mut fields = generic::encode_head(delivery).word(fault.map_or(0, |(address, _)| address));
    fields = fields.words(registers.gpr).word(registers.pc).word(registers.flags).pad_to(RECORDS);
    fields = fields.u32(FPSIMD.0).u32(FPSIMD.1).u32(registers.fp_status).u32(registers.fp_control);
    fields = fields.vectors(&registers.vector);
    if let Some((_, access)) = fault {
        fields = fields.u32(SYNDROME.0).u32(SYNDROME.1).u64(syndrome(access, delivery.is_page_present));
    }
    let bytes = fields.pad_to(FRAME_SIZE).words([registers.gpr[29], registers.gpr[30]]).finish();

    let trampoline = delivery.restorer().unwrap_or(delivery.vdso + 4);
    registers.pc = delivery.action.handler;
    registers.gpr[0] = delivery.info.signal.number().into();
    if delivery.wants_info() {
        registers.gpr[1..3].copy_from_slice(&[address, address.wrapping_add(generic::UCONTEXT as u64)]);
    }
    registers.gpr[29..].copy_from_slice(&[record, trampoline, address]);
    registers.flags = registers.flags & !BTYPE | if delivery.cpu.has("bti") { BTYPE_CALL } else { 0 };
    Ok(Frame { bytes, trampoline })
}

/// ESR_EL1 for an abort at the last level of translation. Handlers read it to tell a write from a read.
fn syndrome(access: Access, is_page_present: bool) -> u64 {
    let class = if access == Access::Fetch { 0x20 } else { 0x24 };
    let status = if is_page_present { 0xf } else { 0x7 };
    class << 26 | 1 << 25 | u64::from(access == Access::Write) << 6 | status
}

fn pop_frame(call: &mut Call<'_>, registers: &mut Registers) -> Result<SavedContext, Errno> {
    const MODE_AND_INTERRUPT_MASKS: u64 = 0x3df;
    let address = registers.sp(Arch::Aarch64);
    require(address.is_multiple_of(16), Errno::EINVAL)?;
    let mut fields = call.decode(address, FRAME_SIZE)?;
    let context = generic::decode_head(&mut fields);
    fields.seek(generic::MCONTEXT + 8);
    registers.gpr.fill_with(|| fields.word());
    registers.pc = fields.word();
    let flags = fields.word();
    require(flags & MODE_AND_INTERRUPT_MASKS == 0, Errno::EINVAL)?;
    registers.flags = flags & (CONDITIONS | DIT_AND_SSBS | if call.kernel.cpu.has("bti") { BTYPE } else { 0 });

    let record = find_float_record(&mut fields)?;
    fields.seek(record + 8);
    registers.fp_status = fields.u32() & 0xf800_009f;
    registers.fp_control = fields.u32() & 0x07ff_0000;
    registers.vector.fill_with(|| fields.u128());
    Ok(context)
}

/// The records must be well formed up to their end, and exactly one must hold the floating-point registers.
fn find_float_record(fields: &mut Decoder) -> Result<usize, Errno> {
    let (mut offset, mut found) = (RECORDS, None);
    while offset + 8 <= FRAME_SIZE {
        let (magic, size) = (fields.seek(offset).u32(), fields.u32());
        match (magic, size) {
            (0, 0) => return found.ok_or(Errno::EINVAL),
            FPSIMD if found.is_none() => found = Some(offset),
            _ => require(magic == SYNDROME.0 && size != 0 && size.is_multiple_of(16), Errno::EINVAL)?,
        }
        offset += size as usize;
    }
    Err(Errno::EINVAL)
}
