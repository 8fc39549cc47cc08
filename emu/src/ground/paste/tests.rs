use super::*;

/// `add a0, a0, a1` and `ret`.
const ADD: [u8; 8] = [0x33, 0x05, 0xb5, 0x00, 0x67, 0x80, 0x00, 0x00];

fn read(text: &str, unit: Unit, arch: Arch) -> Result<Vec<u8>, String> {
    parse(text, Reading { unit, arch, thumb: false }).map(|pasted| pasted.bytes).map_err(|error| error.to_string())
}

#[test]
fn every_spelling_of_bytes_gives_the_same_code() {
    for text in [
        "33 05 b5 00 67 80 00 00",
        "3305B50067800000",
        "3305b500 67800000",
        "33:05:b5:00:67:80:00:00",
        "\u{feff}33,05,b5,00,\r\n67,\u{a0}80,00,00,\r\n",
        "0x33, 0X5, 0xB5, 0, 0x67, 0x80, 0x00, 0x0",
        "0x330x050xb50x000x670x800x000x00",
        "0x33 05 \\xb5 00, 16r67 80 00 00",
        "33h 05h b5h 00h 67h 80h 00h 00h",
        r"\x33\x05\xb5\x00\x67\x80\x00\x00",
        "\"\\x33\\x05\\xb5\\x00\" // add\n\"\\x67\\x80\\0\\0\";",
        r"code = b'3\x05\xb5\x00g\x80\x00\x00'",
        "bytes.fromhex('3305b500 67800000')",
        "code = \"3305b500\" \"67800000\"",
        "#[16r33 16r05 16rB5 16r00 \"add a0, a0, a1\" 16r67 128 0 0].",
        "thunk := #(16r33 16r5 16rb5 0 16R67 16r80 0 0)",
        "static const unsigned char add[8] = {\n  0x33, 0x05, 0xb5, 0x00, /* add, 12 */\n  103, 0x80, 0, 0\n};",
        "unsigned char a_bin[] = {\n  0x33, 0x05, 0xb5, 0x00, 0x67, 0x80, 0x00, 0x00\n};\nunsigned int a_bin_len = 8;\n",
        "const ADD: [u8; 8] = [0x33, 0x05, 0xb5_u8, 0x00, 0x67, 0x80, 0x00, 0x00];",
        "uint32_t code[] = { 0x00b50533u, 0x8067 };",
        "33 05 b5 00 ; add a0 = a0 + a1\n67 80 00 00 # ret",
        "```\n.word 0x00b50533\n.byte 0x67, 128, 0, 0\n```",
        "00000000: 3305 b500 6780 0000                      3...g...",
        "00000000  33 05 b5 00 67 80 00 00                           |3...g...|\n00000008",
        "Contents of section .text:\n 0000 3305b500 67800000                    3...g...",
    ] {
        assert_eq!(read(text, Unit::Bytes, Arch::Riscv64), Ok(ADD.to_vec()), "{text}");
    }
}

#[test]
fn a_listing_means_the_same_as_bytes_and_as_words() {
    for text in [
        "\na.o:     file format elf64-littleriscv\n\n\nDisassembly of section .text:\n\n0000000000000000 <add>:\n   \
         0:\t00b50533          \tadd\ta0,a0,a1\n   4:\t00008067          \tret\n",
        "0: 00b50533 add a0,a0,a1\n4: 00008067 ret",
        "       0: 33 05 b5 00  \tadd\ta0, a0, a1\n       4: 67 80 00 00  \tret",
        "=> 0x0000000000010078 <+0>:\t33 05 b5 00\tadd\ta0,a0,a1\n   0x000000000001007c <+4>:\t67 80 00 00\tret",
        "0x10078 <add>:\t0x00b50533\t0x00008067",
    ] {
        for unit in [Unit::Bytes, Unit::Words] {
            assert_eq!(read(text, unit, Arch::Riscv64), Ok(ADD.to_vec()), "{text}");
        }
    }
}

#[test]
fn a_listing_may_wrap_an_instruction_and_leave_out_zeros() {
    let text =
        "   0:\t48 b8 01 02 03 04 05 \tmovabs $0x807060504030201,%rax\n   7:\t06 07 08 \n\t...\n   c:\tc3   \tret";
    assert_eq!(read(text, Unit::Bytes, Arch::X86_64), Ok(vec![0x48, 0xb8, 1, 2, 3, 4, 5, 6, 7, 8, 0, 0, 0xc3]));
}

#[test]
fn words_take_their_size_from_the_instruction_set() {
    assert_eq!(read("16r00B50533, 0x8067", Unit::Words, Arch::Riscv64), Ok(ADD.to_vec()));
    assert_eq!(read("952e 8082", Unit::Words, Arch::Riscv64), Ok(vec![0x2e, 0x95, 0x82, 0x80]));
    let literal = read("d65f03c0 0000000100000002", Unit::Words, Arch::Aarch64);
    assert_eq!(literal, Ok(vec![0xc0, 0x03, 0x5f, 0xd6, 2, 0, 0, 0, 1, 0, 0, 0]));
    for text in ["f100 0001 4770", "0xf1000001, 0x4770", "0:\tf100 0001 \tadd.w\tr0, r0, #1\n4:\t4770 \tbx\tlr"] {
        let pasted = parse(text, Reading { unit: Unit::Words, arch: Arch::Arm, thumb: true }).unwrap();
        assert_eq!(pasted.bytes, [0x00, 0xf1, 0x01, 0x00, 0x70, 0x47], "{text}");
    }
}

#[test]
fn a_hole_takes_a_word_wherever_it_stands() {
    for text in ["48 b8 {add} c3", "48b8{add}c3", "{0x48, 0xb8, {add}, 0xc3} // {not}", r#""\x48\xb8{add}\xc3""#] {
        let pasted = parse(text, Reading { unit: Unit::Bytes, arch: Arch::X86_64, thumb: false }).unwrap();
        assert_eq!((pasted.bytes.len(), pasted.holes), (11, vec![(2, "add".to_owned())]), "{text}");
    }
}

#[test]
fn what_is_ambiguous_is_refused_with_its_place() {
    for (text, unit, arch, message) in [
        ("33 05\n 0x00b50533", Unit::Bytes, Arch::Riscv64, "line 2, column 2: 0x00b50533 is more than a byte"),
        ("33 5b5", Unit::Bytes, Arch::Riscv64, "line 1, column 4: 5b5 has an odd number"),
        ("0x33, 10", Unit::Bytes, Arch::Riscv64, "line 1, column 7: 10 could be hex or not"),
        ("[72, 49, 192]", Unit::Bytes, Arch::X86_64, "line 1, column 2: 72 could be hex or not"),
        ("char a[] = {010};", Unit::Bytes, Arch::X86_64, "line 1, column 13: 010 could be hex or not"),
        ("char a[] = {256};", Unit::Bytes, Arch::X86_64, "line 1, column 13: 0x100 doesn't fit in 8 bits"),
        ("90;c3", Unit::Bytes, Arch::X86_64, "line 1, column 3: this `;` could"),
        ("c3 ret", Unit::Bytes, Arch::X86_64, "line 1, column 4: \"ret\" is not a hex number"),
        ("90 /* c3", Unit::Bytes, Arch::X86_64, "line 1, column 4: this comment has no end"),
        ("c0 03 5f d6", Unit::Words, Arch::Aarch64, "line 1, column 1: these look like bytes"),
        ("0533 00b5", Unit::Words, Arch::Riscv64, "line 1, column 1: 0533 could be 16 or 32 bits"),
        ("4770", Unit::Words, Arch::Arm, "line 1, column 1: 4770 is short of 8 digits: add --thumb"),
        ("0:\t4770 \tbx\tlr", Unit::Words, Arch::Arm, "line 1, column 1: this is Thumb code"),
        ("0:\t90 \tnop\n5:\tc3 \tret", Unit::Bytes, Arch::X86_64, "line 2, column 1: this line is at 0x5"),
        ("0:\te8 00 00 00 00 \tcall 5\n\t1: R_X86_64_PLT32\tf", Unit::Bytes, Arch::X86_64, "line 2, column 2: R_X86"),
        ("// nothing", Unit::Bytes, Arch::X86_64, "there are no bytes"),
    ] {
        let error = read(text, unit, arch).unwrap_err();
        assert!(error.starts_with(message), "{text}: {error}");
    }
}
