// Functions that call by setting a return address and jumping: `indirect`, `direct`, `distant` (three times, with one
// return address) and `store`. Their tables are right unless WRONG is defined. NO_TABLES leaves them out.
//
// `unseen` makes such a call where only the tables can tell, and `no_call` a jump that only looks like one.

#ifdef NO_TABLES
#define CFI(...)
#else
#define CFI(...) __VA_ARGS__
#endif
#define FRAME 16

#if defined __aarch64__
#define ENTER stp x29, x30, [sp, #-16]!; CFI(.cfi_def_cfa_offset FRAME; .cfi_offset x29, -16; .cfi_offset x30, -8)
#define LEAVE ldp x29, x30, [sp], #16; CFI(.cfi_def_cfa_offset 0; .cfi_restore x29; .cfi_restore x30); ret
#define INDIRECT adr x9, direct; adr x30, 1f; br x9; 1:
#define DIRECT mov x1, #3; adr x30, 1f; b distant; 1:
#define DISTANT adr x9, distant; subs x1, x1, #1; b.ne 2f; adr x9, store; 2: adr x30, 1f; br x9; nop; 1:
#elif defined __arm__
#define ENTER push {r4, lr}; CFI(.cfi_def_cfa_offset FRAME / 2; .cfi_offset r4, -8; .cfi_offset lr, -4)
#define LEAVE pop {r4, pc}
#define INDIRECT adr r3, direct; mov lr, pc; bx r3
#define DIRECT mov r1, #3; mov lr, pc; b distant
#define DISTANT adr r3, distant; subs r1, r1, #1; adreq r3, store; adr lr, 1f; mov pc, r3; nop; 1:
        .arm
        CFI(.cfi_sections .debug_frame)
#elif defined __riscv
#define ENTER addi sp, sp, -16; CFI(.cfi_def_cfa_offset FRAME); sd ra, 8(sp); CFI(.cfi_offset ra, -8)
#define LEAVE ld ra, 8(sp); CFI(.cfi_restore ra); addi sp, sp, 16; CFI(.cfi_def_cfa_offset 0); ret
#define INDIRECT lla t1, direct; lla ra, 1f; jr t1; 1:
#define DIRECT li a1, 3; lla ra, 1f; j distant; 1:
// A jump through t0 is encoded as a return.
#define DISTANT lla t0, distant; addi a1, a1, -1; bnez a1, 2f; lla t0, store; 2: lla ra, 1f; jr t0; nop; 1:
#else
#define ENTER push %rax; CFI(.cfi_def_cfa_offset FRAME)
#define LEAVE pop %rax; CFI(.cfi_def_cfa_offset 8); ret
#define JUMP(...) lea 1f(%rip), %rcx; push %rcx; CFI(.cfi_adjust_cfa_offset 8); __VA_ARGS__; CFI(.cfi_adjust_cfa_offset -8); 1:
#define INDIRECT lea direct(%rip), %rax; JUMP(jmp *%rax)
#define DIRECT mov $3, %esi; JUMP(jmp distant)
#define DISTANT lea distant(%rip), %rax; dec %esi; jnz 2f; lea store(%rip), %rax; 2: JUMP(jmp *%rax; nop)
#endif

#define BEGIN(name) .type name, %function; name: CFI(.cfi_startproc)
#define END(name) CFI(.cfi_endproc); .size name, . - name

        .globl indirect
BEGIN(indirect)
        ENTER; INDIRECT; LEAVE
END(indirect)

// The mistake is in the functions that a jump has entered.
#ifdef WRONG
#undef FRAME
#define FRAME 48
#endif
BEGIN(direct)
        ENTER; DIRECT; LEAVE
END(direct)

BEGIN(distant)
        ENTER; DISTANT; LEAVE
END(distant)

BEGIN(store)
#if defined __aarch64__
        str wzr, [x0]; ret
#elif defined __arm__
        str r1, [r0]; bx lr
#elif defined __riscv
        sw zero, (a0); ret
#else
        movl $0, (%rdi); ret
#endif
END(store)

#ifdef __aarch64__
#undef FRAME
#define FRAME 16
// Its frame is so large that the jump may as well have gone to another stack.
        .globl unseen
BEGIN(unseen)
        ENTER; sub sp, sp, #8192; CFI(.cfi_adjust_cfa_offset 8192)
        adr x9, store; adr x30, 1f; br x9; nop
1:      add sp, sp, #8192; CFI(.cfi_adjust_cfa_offset -8192); LEAVE
END(unseen)

        .globl no_call
BEGIN(no_call)
        ENTER; adr x30, 1f; b 2f
1:      nop
2:      str wzr, [x0]; LEAVE
END(no_call)
#endif

        .section .note.GNU-stack, "", %progbits
