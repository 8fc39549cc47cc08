use trapbox_machine::{
    Access, Arch, Registers, Slot,
    fxsave::{LEGACY_SIZE, LegacyArea},
};

use super::Abi;
use crate::{
    Errno, Signal,
    abi::{Decoder, Encoder},
    signal::{
        SIGINFO_SIZE, SignalSet, SignalStack,
        frame::{Delivery, Frame, OVERFLOWS_SIGNAL_STACK, SavedContext},
    },
    syscall::{Call, Subject, SysResult, named_bits, syscalls},
};

const USER_END: u64 = (1 << 47) - 4096;

pub(super) static ABI: Abi = Abi {
    machine: |_| "x86_64",
    syscall_number: 0,
    syscall_arguments: [7, 6, 2, 10, 8, 9],
    syscall_result: 0,
    syscall_length: 2,
    clone_arguments: (4, 3),
    thread_pointer: Slot::ThreadPointer(0),
    // The hardware has 48 bits, of which a process gets 47. People say both.
    address_sizes: &[(48, USER_END), (47, USER_END)],
    has_execute_only_pages: false,
    low_addresses: Some(1 << 30..1 << 31),
    program_base: |end| end / 3 * 2,
    reads_imply_execution: false,
    vdso: &[],
    fixed_code: &[],
    min_signal_stack: 2048,
    has_restorer: true,
    float_code,
    push_frame,
    pop_frame,
    pads_semaphore_times: true,
    has_short_ids: false,
    has_tagged_addresses: false,
    sync_core_flushes: false,
};

named_bits! { REQUESTS: i32; ARCH_SET_GS = 0x1001, ARCH_SET_FS = 0x1002, ARCH_GET_FS = 0x1003, ARCH_GET_GS = 0x1004, }

pub(crate) const SYSCALLS: Subject = syscalls! { "x86_64 only";
    arch_prctl(Enum(REQUESTS), Pointer) => arch_prctl, "`fs` and `gs` only";
};

/// r8 to r15, rdi, rsi, rbp, rbx, rdx, rax, rcx and rsp.
const SAVED_ORDER: [usize; 16] = [8, 9, 10, 11, 12, 13, 14, 15, 7, 6, 5, 3, 2, 0, 1, 4];
const UCONTEXT_SIZE: usize = 304;
const CODE_SEGMENT: u64 = 0x33;
const RESUME: u64 = 1 << 16;
const X87_ERROR: u16 = 0x80;
const DIRECTION: u64 = 1 << 10;
const SINGLE_STEP: u64 = 1 << 8;
/// The arithmetic flags and the direction.
const USER_FLAGS: u64 = 0x8d5 | DIRECTION;

fn push_frame(delivery: &Delivery<'_>, registers: &mut Registers) -> Result<Frame, &'static str> {
    const SAVES_SS: u64 = 6;
    const SEGMENTS: u64 = 0x2b << 48 | CODE_SEGMENT;
    let trampoline = delivery.restorer().ok_or("it was installed without SA_RESTORER")?;
    let float_state = delivery.below.wrapping_sub(LEGACY_SIZE as u64) & !63;
    // The handler starts as if called: its stack is aligned but for the return address.
    let ucontext = float_state.wrapping_sub((8 + UCONTEXT_SIZE + SIGINFO_SIZE) as u64) & !15;
    let address = ucontext.wrapping_sub(8);
    if (delivery.is_nested || delivery.switches_stack) && !delivery.stack.contains(address) {
        return Err(OVERFLOWS_SIGNAL_STACK);
    }
    let exception = exception(delivery, registers);
    let (trap, error) = exception.unwrap_or_default();
    // The processor marks an instruction that it will try again.
    let is_fault = exception.is_some() && delivery.info.signal != Signal::TRAP;
    let flags = registers.flags | if is_fault { RESUME } else { 0 };
    let fault_address = delivery.memory_fault().filter(|_| trap == 14).map_or(0, |(address, _)| address);

    let mut fields = delivery.stack.encode(Encoder::new(Arch::X86_64).words([trampoline, SAVES_SS, 0]));
    fields = fields.words(SAVED_ORDER.map(|number| registers.gpr[number])).words([registers.pc, flags]);
    fields = fields.words([SEGMENTS, error, trap, delivery.mask.0, fault_address, float_state]).words([0; 8]);
    fields = fields.u64(delivery.mask.0).bytes(&delivery.info.encode(Arch::X86_64));
    let bytes =
        fields.pad_to(float_state.wrapping_sub(address) as usize).bytes(&LegacyArea::from(&*registers).0).finish();

    reset_float_state(registers);
    registers.pc = delivery.action.handler;
    registers.flags &= !(DIRECTION | SINGLE_STEP);
    registers.gpr[0] = 0;
    registers.gpr[4] = address;
    registers.gpr[7] = delivery.info.signal.number().into();
    registers.gpr[6] = ucontext.wrapping_add(UCONTEXT_SIZE as u64);
    registers.gpr[2] = ucontext;
    Ok(Frame { bytes, trampoline })
}

/// The exception's vector and error code.
fn exception(delivery: &Delivery<'_>, registers: &Registers) -> Option<(u64, u64)> {
    const FROM_USER_MODE: u64 = 4;
    let info = delivery.info;
    info.address()?;
    Some(match (info.signal, info.code_name(), delivery.memory_fault()) {
        (Signal::SEGV, Some("SI_KERNEL"), _) => (13, 0),
        (Signal::BUS, Some("SI_KERNEL"), _) => (12, 0),
        (.., Some((address, access))) => {
            let kind = u64::from(access == Access::Write) << 1 | u64::from(access == Access::Fetch) << 4;
            // Linux doesn't let on which of its own pages are there.
            (14, FROM_USER_MODE | kind | u64::from(delivery.is_page_present || address >= USER_END))
        }
        (Signal::ILL, ..) => (6, 0),
        (Signal::TRAP, Some("SI_KERNEL"), _) => (3, 0),
        (Signal::TRAP, ..) => (1, 0),
        (Signal::FPE, Some("FPE_INTDIV"), _) => (0, 0),
        (Signal::FPE, ..) if registers.x87.status & X87_ERROR != 0 => (16, 0),
        (Signal::FPE, ..) => (19, 0),
        _ => (13, 0),
    })
}

fn float_code(registers: &Registers) -> Option<i32> {
    /// The exceptions' bits with their codes, in Linux's order: invalid, division by zero, overflow, underflow or
    /// denormal, and inexact.
    const CODES: [(u32, i32); 5] = [(1, 7), (4, 3), (8, 4), (0x12, 5), (0x20, 6)];
    let (x87, mxcsr) = (&registers.x87, registers.fp_control);
    let unmasked = if x87.status & X87_ERROR != 0 { (x87.status & !x87.control).into() } else { mxcsr & !(mxcsr >> 7) };
    CODES.iter().find(|(bits, _)| unmasked & bits != 0).map(|&(_, code)| code)
}

fn pop_frame(call: &mut Call<'_>, registers: &mut Registers) -> Result<SavedContext, Errno> {
    let mut fields = call.decode(registers.sp(Arch::X86_64), UCONTEXT_SIZE)?;
    let stack = Some(SignalStack::decode(fields.seek(16)));
    for number in SAVED_ORDER {
        registers.gpr[number] = fields.word();
    }
    registers.pc = fields.word();
    let (flags, code_segment) = (fields.word(), u64::from(fields.u16() | 3));
    registers.flags = registers.flags & !USER_FLAGS | flags & USER_FLAGS;
    if flags & SINGLE_STEP != 0 {
        call.kernel.note("a signal handler set the trap flag, but single-stepping is not emulated".to_owned());
    }
    if code_segment != CODE_SEGMENT {
        call.kernel.note("a signal handler changed cs, but only the 64-bit code segment is emulated".to_owned());
        return Err(Errno::EINVAL);
    }
    match fields.seek(224).word() {
        0 => reset_float_state(registers),
        float_state if !float_state.is_multiple_of(16) => return Err(Errno::EINVAL),
        float_state => fxrstor(&mut call.decode(float_state, LEGACY_SIZE)?, registers)?,
    }
    Ok(SavedContext { mask: SignalSet(fields.seek(UCONTEXT_SIZE - 8).u64()), stack })
}

fn reset_float_state(registers: &mut Registers) {
    let Registers { fp_control, vector, x87, .. } = Registers::new(Arch::X86_64);
    (registers.fp_control, registers.vector, registers.x87) = (fp_control, vector, x87);
}

fn fxrstor(fields: &mut Decoder, registers: &mut Registers) -> Result<(), Errno> {
    let mut area = LegacyArea::default();
    fields.fill(&mut area.0);
    registers.fp_control = area.mxcsr().ok_or(Errno::EINVAL)?;
    registers.x87 = area.x87();
    registers.vector[..16].copy_from_slice(&area.xmm());
    Ok(())
}

fn arch_prctl(call: &mut Call<'_>) -> SysResult {
    let (request, address) = (call.int(0), call.args[1]);
    let [fs, gs] = &mut call.kernel.threads[call.thread].registers.thread_pointer;
    match request {
        ARCH_SET_GS | ARCH_SET_FS if address >= USER_END => return Err(Errno::EPERM.into()),
        ARCH_SET_GS => *gs = address,
        ARCH_SET_FS => *fs = address,
        ARCH_GET_FS | ARCH_GET_GS => {
            let base = if request == ARCH_GET_FS { *fs } else { *gs };
            call.write_word(address, base)?;
        }
        _ => return Err(Errno::EINVAL.into()),
    }
    Ok(0)
}
