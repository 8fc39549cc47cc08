use trapbox_machine::{Arch, Registers, Slot};

use super::Abi;
use crate::{
    Errno, PROCESSORS,
    errno::require,
    signal::frame::{Delivery, Frame, OVERFLOWS_SIGNAL_STACK, SavedContext, generic},
    syscall::{Call, Subject, SysResult, syscalls},
};

pub(super) static ABI: Abi = Abi {
    machine: |_| "riscv64",
    syscall_number: 17,
    syscall_arguments: [10, 11, 12, 13, 14, 15],
    syscall_result: 10,
    syscall_length: 4,
    clone_arguments: (3, 4),
    thread_pointer: Slot::Gpr(4),
    // The kernel has half of the addresses. Sv57 gives out more than Sv48 only on request.
    address_sizes: &[(39, 1 << 38), (48, 1 << 47)],
    has_execute_only_pages: true,
    low_addresses: None,
    program_base: |end| end / 3 * 2,
    reads_imply_execution: false,
    // Unwinders know a signal frame by the last two instructions, and look just before a return address.
    vdso: &[
        0x0000_0013, // nop
        0x08b0_0893, // li a7, 139
        0x0000_0073, // ecall
    ],
    fixed_code: &[],
    min_signal_stack: 2048,
    has_restorer: false,
    float_code: |_| None,
    push_frame,
    pop_frame,
    pads_semaphore_times: false,
    has_short_ids: false,
    has_tagged_addresses: false,
    sync_core_flushes: true,
};

pub(crate) const SYSCALLS: Subject = syscalls! { "riscv64 only";
    riscv_flush_icache(Pointer, Pointer, Hex) => flush_icache;
    riscv_hwprobe(Pointer, Size, Size, Pointer, Hex) => hwprobe;
};

const FRAME_SIZE: usize = generic::MCONTEXT + 32 * 8 + 528;

fn push_frame(delivery: &Delivery<'_>, registers: &mut Registers) -> Result<Frame, &'static str> {
    if delivery.is_nested && !delivery.stack.contains(delivery.below.wrapping_sub(FRAME_SIZE as u64)) {
        return Err(OVERFLOWS_SIGNAL_STACK);
    }
    let address = delivery.below.wrapping_sub(FRAME_SIZE as u64) & !15;
    let fields = generic::encode_head(delivery).word(registers.pc).words(registers.gpr[1..].iter().copied());
    let fields = fields.words(registers.vector.map(|float| float as u64)).u32(registers.fp_control);
    let trampoline = delivery.vdso + 4;
    registers.pc = delivery.action.handler & !1;
    registers.gpr[1] = trampoline;
    registers.gpr[2] = address;
    let arguments = [delivery.info.signal.number().into(), address, address.wrapping_add(generic::UCONTEXT as u64)];
    registers.gpr[10..13].copy_from_slice(&arguments);
    Ok(Frame { bytes: fields.pad_to(FRAME_SIZE).finish(), trampoline })
}

fn pop_frame(call: &mut Call<'_>, registers: &mut Registers) -> Result<SavedContext, Errno> {
    let mut fields = call.decode(registers.sp(Arch::Riscv64), FRAME_SIZE)?;
    let context = generic::decode_head(&mut fields);
    registers.pc = fields.word() & !1;
    registers.gpr[1..].fill_with(|| fields.word());
    registers.vector.fill_with(|| fields.u64().into());
    registers.fp_control = fields.u32() & 0xff;
    // A reserved word, and the header that ends the list of extensions.
    fields.seek(FRAME_SIZE - 12);
    require([(); 3].map(|()| fields.u32()) == [0; 3], Errno::EINVAL)?;
    Ok(context)
}

/// Linux ignores the range.
fn flush_icache(call: &mut Call<'_>) -> SysResult {
    const THIS_THREAD_ONLY: u64 = 1;
    require(call.args[2] & !THIS_THREAD_ONLY == 0, Errno::EINVAL)?;
    if call.args[2] == THIS_THREAD_ONLY {
        call.kernel.flush_thread(call.thread);
    } else {
        call.kernel.flush_process(call.thread);
    }
    Ok(0)
}

fn hwprobe(call: &mut Call<'_>) -> SysResult {
    /// Far more than there are keys.
    const MAX_PAIRS: u64 = 4096;
    let [pairs, count, set_size, set, ..] = call.args;
    require(call.uint(4) == 0 && count <= MAX_PAIRS, Errno::EINVAL)?;
    if set != 0 || set_size != 0 {
        let processors = call.read_number(set, set_size.min(8) as usize)?;
        require(processors & ((1 << PROCESSORS) - 1) != 0, Errno::EINVAL)?;
    }
    for pair in (0..count).map(|index| pairs.wrapping_add(16 * index)) {
        let key = call.read_word(pair)?;
        let answer = call.kernel.cpu.hwprobe(key as i64).map_or([u64::MAX, 0], |value| [key, value]);
        call.encode(pair, |fields| fields.words(answer))?;
    }
    Ok(0)
}
