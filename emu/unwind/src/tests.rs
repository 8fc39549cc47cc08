//! Walks over hand-made tables, code and stacks. The integration tests cover what compilers emit.

use trapbox_machine::Arch;

use crate::{CodeAddress, End, Method, Module, Process, Registers, Unwinder, exidx};

const CODE: u64 = 0x1000;
const STACK: u64 = 0x10_0000;

#[derive(Default)]
struct Fake {
    code: Vec<u8>,
    stack: Vec<u8>,
    module: Option<Module>,
}

impl Process for Fake {
    fn read(&self, address: u64, buffer: &mut [u8]) -> bool {
        let (start, bytes) = if address >= STACK { (STACK, &self.stack) } else { (CODE, &self.code) };
        let found = bytes.get(address.wrapping_sub(start) as usize..).and_then(|rest| rest.get(..buffer.len()));
        found.map(|bytes| buffer.copy_from_slice(bytes)).is_some()
    }

    fn module(&self, address: u64) -> Option<Module> {
        self.module.clone().filter(|module| module.contains(address))
    }

    fn is_code(&self, address: u64) -> bool {
        (CODE..2 * CODE).contains(&address)
    }
}

impl Fake {
    fn new(module: Option<Module>, stack: &[u64]) -> Self {
        Self { module, stack: stack.iter().flat_map(|word| word.to_le_bytes()).collect(), code: Vec::new() }
    }

    fn walk(&self, arch: Arch, pc: u64, registers: &[(&str, u64)]) -> (Vec<(CodeAddress, Method)>, End) {
        let mut start = Registers::unknown(arch, pc);
        registers.iter().for_each(|(name, value)| start.set(name, *value).unwrap());
        let unwinder = Unwinder::new(self).max_frames(200_000);
        let mut walk = unwinder.walk(start);
        (walk.by_ref().map(|frame| (frame.address, frame.method)).collect(), walk.end().unwrap().clone())
    }
}

/// A CIE, and an FDE with these instructions for each 0x100 bytes of code.
fn table_bytes(arch: Arch, letters: &str, functions: &[&[u8]]) -> Vec<u8> {
    let (column, initial): (u8, &[u8]) =
        if arch == Arch::X86_64 { (16, &[0x0c, 7, 8, 0x90, 1]) } else { (30, &[0x0c, 31, 0]) };
    let mut bytes = Vec::new();
    let append =
        |bytes: &mut Vec<u8>, entry: Vec<u8>| bytes.extend((entry.len() as u32).to_le_bytes().into_iter().chain(entry));
    append(&mut bytes, [&[0, 0, 0, 0, 1, b'z'], letters.as_bytes(), &[0, 1, 0x78, column, 0], initial].concat());
    for (start, instructions) in (CODE..).step_by(0x100).zip(functions) {
        let to_cie = bytes.len() as u32 + 4;
        append(
            &mut bytes,
            [&to_cie.to_le_bytes()[..], &start.to_le_bytes(), &0x100u64.to_le_bytes(), &[0], instructions].concat(),
        );
    }
    bytes
}

fn table(arch: Arch, letters: &str, functions: &[&[u8]]) -> Option<Module> {
    Some(Module::from_table(arch, &table_bytes(arch, letters, functions), 0x8000))
}

const UNDEFINED_RIP: &[u8] = &[0x07, 16];

#[test]
fn a_return_address_is_looked_up_inside_its_call() {
    let process = Fake::new(table(Arch::X86_64, "", &[&[], UNDEFINED_RIP, &[]]), &[0x1200, 0x1010]);
    let (frames, end) = process.walk(Arch::X86_64, 0x1000, &[("sp", STACK)]);
    let caller = (CodeAddress::Return(0x1200), Method::EhFrame);
    assert_eq!(frames, [(CodeAddress::Instruction(0x1000), Method::Registers), caller]);
    assert_eq!(end, End::Outermost);
}

#[test]
fn an_interrupted_pc_is_looked_up_as_it_is() {
    let process = Fake::new(table(Arch::X86_64, "S", &[&[], UNDEFINED_RIP]), &[0x1100, 0x1010]);
    let (frames, end) = process.walk(Arch::X86_64, 0x1000, &[("sp", STACK)]);
    assert_eq!((&frames[1..], end), (&[(CodeAddress::Instruction(0x1100), Method::EhFrame)][..], End::Outermost));
}

#[test]
fn an_expression_may_load_the_cfa() {
    // DW_CFA_def_cfa_expression: DW_OP_breg7 8, DW_OP_deref
    let process =
        Fake::new(table(Arch::X86_64, "", &[&[0x0f, 3, 0x77, 8, 0x06], UNDEFINED_RIP]), &[0, STACK + 32, 0, 0x1180]);
    assert_eq!(process.walk(Arch::X86_64, 0x1000, &[("sp", STACK)]).0[1].0, CodeAddress::Return(0x1180));
}

#[test]
fn an_endless_expression_is_a_damaged_table() {
    // DW_OP_skip -3
    let process = Fake::new(table(Arch::X86_64, "", &[&[0x0f, 3, 0x2f, 0xfd, 0xff]]), &[]);
    assert!(matches!(process.walk(Arch::X86_64, 0x1000, &[("sp", STACK)]).1, End::BadTable(_)));
}

#[test]
fn remembered_states_nest_deeply() {
    let instructions = [&[0x0e, 16][..], &[0x0a; 10], &[0x0e, 64], &[0x0b; 10]].concat();
    let process = Fake::new(table(Arch::X86_64, "", &[&instructions, UNDEFINED_RIP]), &[0, 0x1180]);
    assert_eq!(process.walk(Arch::X86_64, 0x1000, &[("sp", STACK)]).0[1].0, CodeAddress::Return(0x1180));
}

#[test]
fn signed_return_addresses_are_stripped_with_either_key() {
    for letters in ["", "B", "BG"] {
        let process = Fake::new(table(Arch::Aarch64, letters, &[&[0x2d], &[0x07, 30]]), &[]);
        let (frames, end) = process.walk(Arch::Aarch64, 0x1000, &[("sp", STACK), ("lr", 0x002a_0000_0000_1180)]);
        assert_eq!((frames[1], end), ((CodeAddress::Return(0x1180), Method::EhFrame), End::Outermost), "{letters}");
    }
}

#[test]
fn a_walk_says_why_it_ends() {
    let end = |stack: &[u64], registers| {
        Fake::new(table(Arch::X86_64, "", &[&[]]), stack).walk(Arch::X86_64, CODE, registers).1
    };
    assert_eq!(end(&[0x4141], &[("sp", STACK)]), End::BadReturnAddress(0x4141));
    assert_eq!(end(&[0x1800], &[("sp", STACK)]), End::NoUnwindInfo(0x1800));
    assert_eq!(end(&[], &[("sp", STACK)]), End::UnreadableMemory(STACK));
    assert_eq!(end(&[], &[]), End::UnknownRegister("rsp"));
    assert_eq!(end(&[0x1010; 300_000], &[("sp", STACK)]), End::TooDeep);
}

#[test]
fn records_in_a_circle_are_a_cycle() {
    // CFA = rbp + 16, and rbp is saved below the return address.
    let stack = [STACK + 16, 0x1010, STACK + 32, 0x1020, STACK + 48, 0x1030, STACK + 16, 0x1040];
    let process = Fake::new(table(Arch::X86_64, "", &[&[0x0c, 6, 16, 0x86, 2]]), &stack);
    let (frames, end) = process.walk(Arch::X86_64, CODE, &[("sp", STACK), ("rbp", STACK)]);
    assert!(end == End::Cycle && frames.len() < 10, "{end} after {}", frames.len());
}

#[test]
fn an_aarch64_function_has_the_same_caller_at_every_instruction() {
    // The caller: bl; udf. The function: stp x29, x30, [sp, #-16]!; mov x29, sp; bl; ldp x29, x30, [sp], #16; ret
    let code = [0x9400_0002u32, 0, 0xa9bf_7bfd, 0x9100_03fd, 0x9400_0100, 0xa8c1_7bfd, 0xd65f_03c0];
    let mut process = Fake::new(None, &[0, 0x1004]);
    process.code = code.iter().flat_map(|word| word.to_le_bytes()).collect();
    let (outside, stale) = (STACK + 16, 0x1014);
    let states =
        [(outside, 0, 0x1004), (STACK, 0, 0x1004), (STACK, STACK, 0x1004), (STACK, STACK, stale), (outside, 0, 0x1004)];
    for (pc, (sp, fp, lr)) in (0x1008..).step_by(4).zip(states) {
        let (frames, _) = process.walk(Arch::Aarch64, pc, &[("sp", sp), ("fp", fp), ("lr", lr)]);
        assert_eq!(frames.iter().map(|frame| frame.0.value()).collect::<Vec<_>>(), [pc, 0x1004]);
    }
}

fn run_exidx(program: &[u8]) -> Result<Registers, End> {
    let process = Fake { stack: (0..400u32).flat_map(|n| (0x100 * n).to_le_bytes()).collect(), ..Fake::default() };
    let mut registers = Registers::unknown(Arch::Arm, CODE);
    [("sp", STACK), ("lr", 0x1235), ("r7", STACK + 40)]
        .iter()
        .for_each(|(name, value)| registers.set(name, *value).unwrap());
    exidx::run(program, &process, &registers)
}

#[test]
fn exidx_instructions_move_the_stack_as_the_abi_says() {
    let cases: &[(&[u8], u64, u64)] = &[
        (&[0xb0, 0x3f], 0, 0x1234),
        (&[0x02, 0x40], 8, 0x1234),
        (&[0x84, 0x01], 8, 0x100),
        (&[0x8c, 0x01], 12, 0x200),
        (&[0x97, 0xa9], 52, 0xc00),
        (&[0xb1, 0x0c, 0xa0], 12, 0x1234),
        (&[0xb2, 0x81, 0x01], 0x204 + 4 * 129, 0x1234),
        (&[0xb3, 0x81], 20, 0x1234),
        (&[0xb9], 20, 0x1234),
        (&[0xc8, 0x02, 0xc9, 0x80, 0xd1], 48, 0x1234),
        (&[0xc1, 0xc6, 0x02, 0xc7, 0x05], 48, 0x1234),
    ];
    for (program, moved, pc) in cases {
        let caller = run_exidx(program).unwrap();
        assert_eq!((caller.sp(), caller.pc), (Some(STACK + moved), *pc), "{program:02x?}");
    }
    assert_eq!(run_exidx(&[0x00, 0xd0]).unwrap().get("d8"), Some(0x200_0000_0100));
    assert_eq!(run_exidx(&[0x80, 0x00]), Err(End::NoUnwindInfo(CODE)));
    for reserved in [&[0x9d][..], &[0xb1, 0x10], &[0xb4], &[0xff], &[0x84], &[0xc8, 0xff]] {
        assert!(matches!(run_exidx(reserved), Err(End::BadTable(_))), "{reserved:02x?}");
    }
}

#[test]
fn functions_that_share_an_endless_cie_end_the_walk() {
    let mut bytes = table_bytes(Arch::X86_64, "", &[]);
    bytes.resize(1 << 16, 0);
    bytes[..4].copy_from_slice(&((1_u32 << 16) - 4).to_le_bytes());
    for start in CODE..2 * CODE {
        let to_cie = bytes.len() as u32 + 4;
        bytes.extend([21, to_cie].map(u32::to_le_bytes).concat());
        bytes.extend([start, 1].map(u64::to_le_bytes).concat().into_iter().chain([0]));
    }
    let process =
        Fake::new(Some(Module::from_table(Arch::X86_64, &bytes, 0x8000)), &Vec::from_iter(CODE + 2..2 * CODE));
    let (frames, end) = process.walk(Arch::X86_64, CODE, &[("sp", STACK)]);
    assert!(matches!(end, End::BadTable(_)) && frames.len() > 100, "{end} after {}", frames.len());
}
