use trapbox_machine::{Access, Arch, Registers, Slot};

use super::Abi;
use crate::{
    Errno, Signal, SignalInfo,
    abi::Encoder,
    errno::require,
    signal::{
        SIGINFO_SIZE, SignalSet, SignalStack,
        frame::{Delivery, Frame, SavedContext},
    },
    syscall::{Call, Subject, SysResult, Sysno, syscalls},
};

const RETURN: u32 = 0xe12f_ff1e; // bx lr

pub(super) static ABI: Abi = Abi {
    machine: |cpu| if cpu.platform() == Some("v6l") { "armv6l" } else { "armv7l" },
    syscall_number: 7,
    syscall_arguments: [0, 1, 2, 3, 4, 5],
    syscall_result: 0,
    syscall_length: 4,
    clone_arguments: (3, 4),
    thread_pointer: Slot::ThreadPointer(0),
    address_sizes: &[(32, 0xbf00_0000)],
    has_execute_only_pages: false,
    low_addresses: None,
    program_base: |_| 0x40_0000,
    reads_imply_execution: true,
    vdso: &[
        0xe1a0_0000, // nop
        0xe3a0_7077, // mov r7, #119
        0xef00_0000, // svc #0
        0xe3a0_70ad, // mov r7, #173
        0xef00_0000, // svc #0
    ],
    // The "kernel user helpers". One thread runs at a time, so they need no barriers.
    fixed_code: &[
        // cmpxchg64
        (
            0xffff_0f60,
            &[
                0xe92d_00f0, // push {r4-r7}
                0xe890_0030, // ldm r0, {r4, r5}
                0xe891_00c0, // ldm r1, {r6, r7}
                0xe1b2_0f9f, // 1: ldrexd r0, r1, [r2]
                0xe030_3004, // eors r3, r0, r4
                0x0031_3005, // eorseq r3, r1, r5
                0x01a2_3f96, // strexdeq r3, r6, r7, [r2]
                0x0333_0001, // teqeq r3, #1
                0x0aff_fff9, // beq 1b
                0xe273_0000, // rsbs r0, r3, #0
                0xe8bd_00f0, // pop {r4-r7}
                RETURN,
            ],
        ),
        // memory_barrier
        (0xffff_0fa0, &[RETURN]),
        // cmpxchg
        (
            0xffff_0fc0,
            &[
                0xe192_3f9f, // 1: ldrex r3, [r2]
                0xe053_3000, // subs r3, r3, r0
                0x0182_3f91, // strexeq r3, r1, [r2]
                0x0333_0001, // teqeq r3, #1
                0x0aff_fffa, // beq 1b
                0xe273_0000, // rsbs r0, r3, #0
                RETURN,
            ],
        ),
        // get_tls: mrc p15, 0, r0, c13, c0, 3
        (0xffff_0fe0, &[0xee1d_0f70, RETURN]),
        // The version, which is how many slots of 32 bytes the helpers take.
        (0xffff_0ffc, &[5]),
    ],
    min_signal_stack: 2048,
    has_restorer: true,
    float_code: |_| None,
    push_frame,
    pop_frame,
    pads_semaphore_times: false,
    has_short_ids: true,
    has_tagged_addresses: false,
    sync_core_flushes: false,
};

pub(crate) const SYSCALLS: Subject = syscalls! { "arm only";
    breakpoint() => breakpoint;
    cacheflush(Pointer, Pointer, Hex) => cacheflush;
    set_tls(Pointer) => set_tls;
    get_tls() -> Pointer => |call| Ok(call.kernel.threads[call.thread].registers.thread_pointer[0]);
};

/// Offsets in `ucontext_t`.
const REGISTERS: usize = 32;
const MASK: usize = 104;
const COPROCESSORS: usize = 232;
/// With room for the return code that old kernels put after it.
const UCONTEXT_SIZE: usize = COPROCESSORS + 512 + 16;
/// The magic number and size of the record of floating-point registers.
const VFP: (u32, u32) = (0x5646_5001, 288);

const USER_MODE: u64 = 0x10;
const CONDITIONS: u64 = 0xf800_0000;
/// The conditions, the IT state, the GE bits and Thumb.
const USER_FLAGS: u64 = CONDITIONS | 0x0600_fc00 | 0xf_0000 | 0x20;

fn push_frame(delivery: &Delivery<'_>, registers: &mut Registers) -> Result<Frame, &'static str> {
    // Tells gdb a frame without `siginfo_t` from the layout of older kernels.
    const PLAIN_FRAME_MARK: u64 = 0x5ac3_c35a;
    const FPEXC_ENABLED: u64 = 1 << 30;
    const SHORT_VECTORS: u32 = 0x37 << 16;
    let (trap, status, fault_address) = delivery.memory_fault().map_or((0, 0, 0), |(address, access)| {
        let status = if delivery.is_page_present { 0xf } else { 0x7 };
        (14, u64::from(access == Access::Fetch) << 31 | u64::from(access == Access::Write) << 11 | status, address)
    });
    let mut fields = Encoder::new(Arch::Arm).word(if delivery.wants_info() { 0 } else { PLAIN_FRAME_MARK }).word(0);
    fields = delivery.stack.encode(fields).words([trap, status, delivery.mask.0]);
    fields = fields.words(registers.gpr[..15].iter().copied()).words([registers.pc, registers.flags, fault_address]);
    fields = fields.u64(delivery.mask.0).pad_to(COPROCESSORS).u32(VFP.0).u32(VFP.1);
    fields = fields.vectors(&registers.vector[..16]).u32(registers.fp_control).u64(FPEXC_ENABLED);
    let mut bytes = if delivery.wants_info() { delivery.info.encode(Arch::Arm) } else { Vec::new() };
    bytes.extend(fields.pad_to(UCONTEXT_SIZE).finish());

    let address = u64::from(delivery.below.wrapping_sub(bytes.len() as u64) as u32 & !7);
    let trampoline = delivery.restorer().unwrap_or(delivery.vdso + if delivery.wants_info() { 12 } else { 4 });
    registers.gpr[0] = delivery.info.signal.number().into();
    if delivery.wants_info() {
        registers.gpr[1..3].copy_from_slice(&[address, address + SIGINFO_SIZE as u64]);
    }
    registers.gpr[13..15].copy_from_slice(&[address, trampoline]);
    registers.flags &= !CONDITIONS;
    registers.fp_control &= !SHORT_VECTORS;
    registers.jump(Arch::Arm, delivery.action.handler);
    Ok(Frame { bytes, trampoline })
}

fn pop_frame(call: &mut Call<'_>, registers: &mut Registers) -> Result<SavedContext, Errno> {
    const THUMB: u64 = 0x20;
    const MODE_AND_INTERRUPT_MASK: u64 = 0x9f;
    let (sp, has_info) = (registers.sp(Arch::Arm), call.sysno == Sysno::rt_sigreturn);
    require(sp.is_multiple_of(8), Errno::EINVAL)?;
    let mut fields = call.decode(if has_info { sp + SIGINFO_SIZE as u64 } else { sp }, UCONTEXT_SIZE)?;
    let stack = has_info.then(|| SignalStack::decode(fields.seek(8)));
    fields.seek(REGISTERS);
    registers.gpr[..15].fill_with(|| fields.word());
    let (pc, flags) = (fields.word(), fields.word());
    require(flags & MODE_AND_INTERRUPT_MASK == USER_MODE, Errno::EINVAL)?;
    registers.pc = pc & if flags & THUMB != 0 { !1 } else { !3 };
    registers.flags = flags & USER_FLAGS | USER_MODE;
    let mask = SignalSet(fields.seek(MASK).u64());
    require((fields.seek(COPROCESSORS).u32(), fields.u32()) == VFP, Errno::EINVAL)?;
    registers.vector[..16].fill_with(|| fields.u128());
    registers.fp_control = fields.u32() & 0xfff7_009f;
    Ok(SavedContext { mask, stack })
}

fn breakpoint(call: &mut Call<'_>) -> SysResult {
    const TRAP_BRKPT: i32 = 1;
    call.kernel.rewind_syscall(call.thread);
    let pc = call.kernel.threads[call.thread].registers.pc;
    call.kernel.raise(call.thread, SignalInfo::fault(Signal::TRAP, TRAP_BRKPT, pc, None));
    Ok(call.args[0])
}

fn cacheflush(call: &mut Call<'_>) -> SysResult {
    /// The smallest cache line of the CPUs imitated.
    const LINE: u64 = 32;
    let [start, end, flags, ..] = call.args;
    require(start <= end && flags == 0, Errno::EINVAL)?;
    let mapped_end = call.kernel.mapped_end(call.space, start..end);
    let lines = start / LINE * LINE..mapped_end.next_multiple_of(LINE);
    call.kernel.memory.flush_range(call.space, lines);
    require(mapped_end == end, Errno::EFAULT)?;
    Ok(0)
}

fn set_tls(call: &mut Call<'_>) -> SysResult {
    call.kernel.threads[call.thread].registers.thread_pointer[0] = call.args[0];
    Ok(0)
}
