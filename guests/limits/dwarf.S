/* An x86_64 program whose DWARF stands for far more than it holds. */
#ifndef DEPTH
#define DEPTH 0 /* of inlined calls */
#endif
#ifndef SHARED_RANGES
#define SHARED_RANGES 0 /* functions, which all have one list of as many ranges */
#endif
#ifndef FLAGS
#define FLAGS 0 /* attributes that take no bytes, and entries that have them all */
#endif

  .globl _start
  .type _start, @function
_start:
#ifdef RECURSES
  .cfi_startproc
  call _start
  .cfi_endproc
#endif
  ud2
  .size _start, . - _start

  .section .debug_abbrev
  .byte 1, 0x11, 1, 0x11, 0x01, 0x12, 0x0b, 0, 0             /* a unit: low_pc, high_pc */
  .byte 2, 0x2e, 1, 0x11, 0x01, 0x12, 0x0b, 0, 0             /* a function: the same */
  .byte 3, 0x1d, 1, 0x11, 0x01, 0x12, 0x0b, 0x03, 0x0e, 0, 0 /* an inlined call: also a name */
  .byte 4, 0x2e, 0, 0x55, 0x17, 0, 0                         /* a function: ranges */
  .byte 5, 0x2e, 0
  .fill FLAGS, 2, 0x193f /* external, as flag_present */
  .byte 0, 0, 0

  .macro covering_entry abbreviation
  .byte \abbreviation
  .quad _start
  .byte 16
  .endm

  .section .debug_info
  .long 2f - 1f
1:.short 4
  .long 0
  .byte 8
  covering_entry 1
  .rept SHARED_RANGES
  .byte 4, 0, 0, 0, 0
  .endr
  .fill FLAGS, 1, 5
  covering_entry 2
  .rept DEPTH
  covering_entry 3
  .long 0
  .endr
  .fill DEPTH + 2, 1, 0
2:

  .section .debug_ranges
  .rept SHARED_RANGES
  .quad 100, 101
  .endr
  .quad 0, 0

  .section .debug_str
  .fill 4000, 1, 'x'
  .byte 0
