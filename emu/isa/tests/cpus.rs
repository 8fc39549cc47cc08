//! Profiles, and single instructions whose expected values come from the manuals and Linux's headers.

use trapbox_isa::{Class, Cpu, Route, System, Trap, classify, disassemble_run, misaligned_address, pauth, signal_for};
use trapbox_machine::{Arch, Arch::*, Mode, Registers};

const SYSTEM: System = System { processors: 1, address_bits: 39 };

fn cpu(arch: Arch, text: &str) -> Cpu {
    Cpu::parse(arch, text).unwrap()
}

#[test]
fn changes_follow_dependencies() {
    assert!(cpu(X86_64, "x86-64-v1,+avx2").has("ssse3") && !cpu(X86_64, "x86-64-v4,-avx").has("avx512f"));
    assert_eq!(cpu(Arm, "cortex-a9,neon=off"), cpu(Arm, "Cortex-A9, -neon"));
    assert_eq!(cpu(Aarch64, "cortex-a72+nocrypto"), cpu(Aarch64, "-aes,-sha2"));
    assert_eq!(cpu(Riscv64, "rv64i2p1_m2p0_a2p1_f2p2_d2p2_c2p0_zicsr2p0_zba1p0_sstc"), cpu(Riscv64, "rv64gc,+zba"));
}

#[test]
fn mistakes_get_a_way_out() {
    for (arch, text, expected) in [
        (Aarch64, "a53", "did you mean cortex-a53?"),
        (Aarch64, "max,+dotpord", "did you mean dotprod?"),
        (Aarch64, "max,lse", "write +lse"),
        (Riscv64, "rv32gc", "start with rv64"),
        (Riscv64, "rv64gcé", "unknown riscv64 extension"),
        (Riscv64, "rv64gc_ss\x1b[2J", "unknown riscv64 extension"),
        (Riscv64, "rv64gc_zve32x!", "unknown riscv64 extension"),
        (X86_64, "-sse2", "can't be removed"),
        (Arm, ",", "is empty"),
    ] {
        let message = Cpu::parse(arch, text).unwrap_err().to_string();
        assert!(message.contains(expected), "{message}");
    }
}

#[test]
fn only_what_runs_is_advertised() {
    assert_eq!(cpu(Aarch64, "cortex-a72").hwcap(), [0x8fb, 0]);
    assert_eq!(cpu(Aarch64, "max").hwcap()[0] & 1 << 22, 0, "HWCAP_SVE");
    assert_eq!(cpu(Riscv64, "rva23").hwcap(), [0x112d, 0]);
    assert_eq!(cpu(Riscv64, "rva22").hwprobe(4).unwrap() & 0xff, 0x7b);
    assert!(cpu(Arm, "armv7-a").cpuinfo(SYSTEM).contains("half thumb fastmult vfp edsp vfpv3 vfpv3d16 tls\n"));
    let v3 = cpu(X86_64, "x86-64-v3").cpuinfo(SYSTEM);
    assert!(v3.contains(" bmi2") && !v3.contains("avx"));
}

#[test]
fn x86_64_levels_and_gaps() {
    let cases: [(&[u8], &str, Option<&str>, Route); 8] = [
        (&[0xc5, 0xf1, 0xfe, 0xc2], "x86-64-v2", Some("avx"), Route::Traps),
        (&[0xc5, 0xf1, 0xfe, 0xc2], "x86-64-v3", None, Route::Traps),
        (&[0x62, 0xf1, 0x75, 0x08, 0xfe, 0xc2], "x86-64-v3", Some("avx512f"), Route::Traps),
        (&[0x66, 0x0f, 0x38, 0x00, 0xc1], "x86-64-v1", Some("ssse3"), Route::Traps),
        (&[0x9f], "x86-64-v1", Some("sahf"), Route::Traps),
        // tzcnt and endbr64 are harmless anywhere; lzcnt runs, as something else.
        (&[0xf3, 0x0f, 0xbc, 0xc0], "x86-64-v1", None, Route::Legal),
        (&[0xf3, 0x0f, 0x1e, 0xfa], "x86-64-v1", None, Route::Legal),
        (&[0xf3, 0x0f, 0xbd, 0xc0], "x86-64-v2", Some("lzcnt"), Route::Legal),
    ];
    for (bytes, name, missing, route) in cases {
        let cpu = cpu(X86_64, name);
        let found = (cpu.missing_extension(Mode::Standard, bytes), cpu.shape(Mode::Standard, bytes).unwrap().route);
        assert_eq!(found, (missing, route), "{bytes:02x?}");
    }
}

#[test]
fn traps_give_the_signals_of_linux() {
    let cases: [(Arch, &[u8], Class, Trap, i32); 6] = [
        (X86_64, &[0xf4], Class::Privileged, Trap::Privileged, 11),
        (X86_64, &[0xcc], Class::Deliberate, Trap::Deliberate, 5),
        (Riscv64, &[0x73, 0x25, 0x00, 0xc0], Class::Privileged, Trap::Privileged, 4),
        (Riscv64, &[0x02, 0x90], Class::Deliberate, Trap::Deliberate, 5),
        (Aarch64, &[0; 4], Class::Undefined, Trap::Undefined, 4),
        (Arm, &[0xf0, 0x01, 0xf0, 0xe7], Class::Deliberate, Trap::Deliberate, 5),
    ];
    for (arch, bytes, class, trap, signal) in cases {
        let found = (classify(arch, Mode::Standard, bytes), signal_for(arch, Mode::Standard, &trap, bytes).signal);
        assert_eq!(found, (class, signal), "{bytes:02x?}");
    }
}

#[test]
fn alignment_rules() {
    let registers = Registers { gpr: [0x1002; 32], ..Registers::default() };
    let misaligned = |arch, word: u32| misaligned_address(arch, Mode::Standard, &word.to_le_bytes(), &registers);
    // movaps and movups from [rax + 8]; ldr x0, [sp] and [x1]; ldrd and ldr from [r2, #8]
    assert_eq!([0x0840_280f, 0x0840_100f].map(|word| misaligned(X86_64, word)), [Some(0x100a), None]);
    assert_eq!([0xf940_03e0, 0xf940_0020].map(|word| misaligned(Aarch64, word)), [Some(0x1002), None]);
    assert_eq!([0xe1c2_00d8, 0xe592_0008].map(|word| misaligned(Arm, word)), [Some(0x100a), None]);
    // stxr w0, x0, [x1] and stxrh; strex r0, r1, [r2] and strexh
    assert_eq!([0xc800_7c20, 0x4800_7c20].map(|word| misaligned(Aarch64, word)), [Some(0x1002), None]);
    assert_eq!([0xe182_0f91, 0xe1e2_0f91].map(|word| misaligned(Arm, word)), [Some(0x1002), None]);
    // ldapur x0, [sp, #1]
    let registers = Registers { gpr: [0x1000; 32], ..registers };
    assert_eq!(misaligned_address(Aarch64, Mode::Standard, &0xd940_13e0_u32.to_le_bytes(), &registers), Some(0x1001));
}

#[test]
fn the_arm_kernel_completes_some_misaligned_accesses() {
    const LDRD: u32 = 0xe1c2_00d0;
    const VLDR: u32 = 0xed92_0b00;
    for (arch, name, word, address, expected) in
        [(Arm, "cortex-a15", LDRD, 0x1001, true), (Arm, "cortex-a15", VLDR, 0x1001, false)]
    {
        let registers = Registers { gpr: [address; 32], ..Registers::default() };
        assert_eq!(
            cpu(arch, name).is_fixed_up(&word.to_le_bytes(), &registers),
            expected,
            "{name} {word:x} {address:x}"
        );
    }
}

#[test]
fn what_cannot_run_is_known_by_how_it_was_asked_for() {
    for (arch, text, named, all) in [
        (Aarch64, "neoverse-n1,+sme", "sme", "bf16 sme"),
        (Aarch64, "neoverse-n1,+sve,-sve", "", ""),
        (Aarch64, "max,sve256=on", "sve", "sve"),
        (Aarch64, "max,sve=off,sve256=off,pauth-impdef=on", "", ""),
        (Riscv64, "rv64gcv", "v", "v"),
        (Riscv64, "rv64,v=true,vlen=256", "v", "v"),
        (X86_64, "Haswell-noTSX-IBRS,check", "", "avx f16c fma avx2"),
        (X86_64, "Haswell-v4,avx2=yes", "avx2", "avx f16c fma avx2"),
    ] {
        let cpu = cpu(arch, text);
        assert_eq!(cpu.named_and_not_emulated().collect::<Vec<_>>().join(" "), named, "{text}");
        assert_eq!(cpu.not_emulated().collect::<Vec<_>>().join(" "), all, "{text}");
    }
    for arch in Arch::ALL {
        let (max, everything) = (cpu(arch, "max"), cpu(arch, "max").with_everything());
        assert!(max.extensions().eq(everything.extensions().filter(|name| everything.advertises(name))), "{arch}");
    }
}

#[test]
fn authentication_fails_for_any_slip_of_the_stack() {
    let (pointer, sp, key) = (0x55_0000_1234, 0x7fff_0000, pauth::Key::InstructionA);
    let signed = pauth::sign(pointer, sp, key);
    assert_eq!(pauth::authenticate(signed, sp, key), pointer);
    assert!((1..127).all(|slots| pauth::has_failed(pauth::authenticate(signed, sp + 16 * slots, key))));
    assert!(pauth::has_failed(pauth::authenticate(pointer, sp, key)));
}

#[test]
fn listings_resolve_pairs() {
    let listing = |arch, words: [u32; 2]| {
        disassemble_run(arch, Mode::Standard, words.map(u32::to_le_bytes).as_flattened(), 0x1000)
    };
    let riscv = &listing(Riscv64, [0x0000_0297, 0x0102_b503])[1];
    assert_eq!((riscv.text.as_str(), riscv.literal), ("ld a0, 16(t0)", Some((0x1010, 8))));
    assert_eq!(listing(Aarch64, [0xb000_0000, 0xf940_0401])[1].literal, Some((0x2008, 8)));
    assert_eq!(listing(Riscv64, [0x0c00_72d7, 0])[0].text, "vsetvli t0, zero, e8, m1, ta, ma");
}
