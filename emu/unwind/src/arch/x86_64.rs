use iced_x86::{Decoder, DecoderOptions, FlowControl, Mnemonic, OpKind, Register};
use trapbox_machine::Mode;

use super::{Abi, span};
use crate::{
    code::{Effect, Flow, Instruction},
    frame_pointer::Record,
    registers::Index,
    signal::{Saved, Trampoline},
};

const RBP: Index = 6;
const RSP: Index = 7;
const RIP: Index = 16;

/// Past a ucontext's flags, link and stack.
const CONTEXT: u64 = 40;

pub(super) static ABI: Abi = Abi {
    integers: 17,
    float: |_| None,
    pc: Some(16),
    sp: RSP,
    frame_pointer: RBP,
    link: None,
    preserved: 1 << 3 | 1 << RBP | span(12, 15),
    frame_registers: 1 << RSP | 1 << RBP,
    records: &[Record { frame_pointer: 0, return_address: 8, sp: Some(16) }],
    // mov rax, 15 or mov eax, 15; syscall
    trampolines: &[
        Trampoline {
            mode: Mode::Standard,
            code: &[0x48, 0xc7, 0xc0, 15, 0, 0, 0, 0x0f, 0x05],
            second: 7,
            context: CONTEXT,
        },
        Trampoline { mode: Mode::Standard, code: &[0xb8, 15, 0, 0, 0, 0x0f, 0x05], second: 5, context: CONTEXT },
    ],
    // r8 to r15, rdi, rsi, rbp, rbx, rdx, rax, rcx, rsp, rip
    signal_context: &[
        Saved::Registers(8, 15),
        one(5),
        one(4),
        one(RBP),
        one(3),
        one(1),
        one(0),
        one(2),
        one(RSP),
        Saved::Pc,
    ],
    signal_signature: None,
    call_lengths: &[5, 2, 3, 6, 4, 7, 8],
    plt_header: None,
    prologue_start: None,
    decode,
};

const fn one(index: Index) -> Saved {
    Saved::Registers(index, index)
}

/// For an integer register of any width.
fn index(register: Register) -> Option<Index> {
    const FIRST_EIGHT: [Index; 8] = [0, 2, 1, 3, RSP, RBP, 4, 5];
    let number = register.is_gpr().then(|| register.full_register().number())?;
    Some(FIRST_EIGHT.get(number).copied().unwrap_or(number as Index))
}

fn decode(bytes: &[u8], address: u64, _: Mode) -> Option<Instruction> {
    let decoded = Decoder::with_ip(64, bytes, address, DecoderOptions::NONE).decode();
    let target = decoded.near_branch_target();
    let flow = match decoded.flow_control() {
        _ if decoded.is_invalid() => return None,
        _ if decoded.mnemonic() == Mnemonic::Syscall => Flow::Next,
        _ if decoded.mnemonic() == Mnemonic::Hlt => Flow::Stop,
        FlowControl::UnconditionalBranch => Flow::Jump(target),
        FlowControl::ConditionalBranch => Flow::Branch(target),
        FlowControl::IndirectBranch => Flow::Indirect,
        FlowControl::Call => Flow::Call(Some(target)),
        FlowControl::IndirectCall => Flow::Call(None),
        FlowControl::Return => Flow::Return(RIP),
        FlowControl::Interrupt | FlowControl::Exception => Flow::Stop,
        _ => Flow::Next,
    };
    Some(Instruction { length: decoded.len() as u8, effects: effects(&decoded), flow })
}

fn effects(decoded: &iced_x86::Instruction) -> Vec<Effect> {
    let whole = |register: Register| index(register).filter(|_| register.is_gpr64());
    let (first, second) = (whole(decoded.op0_register()), whole(decoded.op1_register()));
    let base = whole(decoded.memory_base()).filter(|_| decoded.memory_index() == Register::None);
    let offset = decoded.memory_displacement64() as i64;
    let immediate = decoded.try_immediate(1).ok().map(|value| value as i64);
    let pushed = Effect::adjust(RSP, decoded.stack_pointer_increment().into());
    match (decoded.mnemonic(), first, second, base, immediate) {
        (Mnemonic::Call, ..) => Vec::new(),
        (Mnemonic::Ret, ..) => vec![Effect::Load { register: RIP, base: RSP, offset: 0 }, pushed],
        (Mnemonic::Push, Some(register), ..) => vec![Effect::Store { register, base: RSP, offset: -8 }, pushed],
        (Mnemonic::Pop, Some(register), ..) => vec![pushed, Effect::Load { register, base: RSP, offset: 0 }],
        (Mnemonic::Leave, ..) => {
            vec![Effect::Load { register: RBP, base: RBP, offset: 0 }, Effect::Add { to: RSP, from: RBP, amount: 8 }]
        }
        (Mnemonic::Enter, ..) => vec![Effect::Lose(RSP), Effect::Lose(RBP)],
        _ if decoded.is_stack_instruction() => vec![pushed],
        (Mnemonic::Add, Some(register), _, _, Some(amount)) => vec![Effect::adjust(register, amount)],
        (Mnemonic::Sub, Some(register), _, _, Some(amount)) => vec![Effect::adjust(register, amount.wrapping_neg())],
        (Mnemonic::Lea, Some(to), _, Some(from), _) => vec![Effect::Add { to, from, amount: offset }],
        (Mnemonic::Mov, Some(to), Some(from), ..) => vec![Effect::Add { to, from, amount: 0 }],
        (Mnemonic::Mov, Some(register), _, Some(base), _) => vec![Effect::Load { register, base, offset }],
        (Mnemonic::Mov, _, Some(register), Some(base), _) => vec![Effect::Store { register, base, offset }],
        (Mnemonic::Cmp | Mnemonic::Test | Mnemonic::Bt | Mnemonic::Jmp | Mnemonic::Nop, ..) => Vec::new(),
        _ if decoded.op_count() > 1 && decoded.op0_kind() == OpKind::Register => {
            index(decoded.op0_register()).map(Effect::Lose).into_iter().collect()
        }
        _ => Vec::new(),
    }
}
