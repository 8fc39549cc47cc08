/* Relocations that only hand-written assembly has. `exercise` returns how many of them gave a wrong value. */
#if defined __aarch64__
#define SAME(a, b) cmp a, b; cinc x0, x0, ne
    .globl exercise
    .type exercise, %function
exercise:
    mov x0, #0
    ldr x1, =datum
    movz x2, #:abs_g2_s:datum
    movk x2, #:abs_g1_nc:datum
    movk x2, #:abs_g0_nc:datum
    SAME(x1, x2)
    movz x2, #:abs_g0_s:negative
    mov x3, #-0x1234
    SAME(x2, x3)
1:  movz x2, #:prel_g1:earlier
    movk x2, #:prel_g0_nc:earlier + 4
    adr x3, 1b
    add x2, x2, x3
    adr x3, earlier
    SAME(x2, x3)
    adrp x3, _GLOBAL_OFFSET_TABLE_
    add x3, x3, :lo12:_GLOBAL_OFFSET_TABLE_
    movz x2, #:gotoff_g1:datum
    movk x2, #:gotoff_g0_nc:datum
    ldr x2, [x3, x2]
    SAME(x1, x2)
    ldr x2, datum
    adrp x3, datum
    ldr q0, [x3, :lo12:datum]
    fmov x3, d0
    SAME(x2, x3)
    tbnz x0, #63, earlier
    ret

    .section .text.unlikely, "ax"
    .globl earlier
earlier:
    ret
    .globl negative
    .set negative, -0x1234

#elif defined __arm__
#define SAME(a, b) cmp a, b; it ne; addne r0, #1
    .syntax unified
    .thumb
    .globl exercise
    .type exercise, %function
exercise:
    push {r4, lr}
    movs r0, #0
    ldr r1, =literal
    .reloc ., R_ARM_THM_ALU_PREL_11_0, literal
    .inst.w 0xf2af0204 /* adr.w r2, literal */
    SAME(r1, r2)
    ldr r1, [r1]
    .reloc ., R_ARM_THM_PC8, literal
    .inst.n 0x4aff /* ldr r2, literal */
    SAME(r1, r2)
    .reloc ., R_ARM_THM_PC12, literal
    .inst.w 0xf85f2004 /* ldr.w r2, literal */
    SAME(r1, r2)
    ldr r1, =earlier
    .reloc ., R_ARM_THM_ALU_PREL_11_0, earlier
    .inst.w 0xf2af0204
    SAME(r1, r2)
    ldr r1, =datum - 8
    movw r2, #:lower16:datum - 8
    movt r2, #:upper16:datum - 8
    SAME(r1, r2)
    bl in_arm
    pop {r4, pc}
    .balign 4
    .globl literal
literal:
    .word 0x12345678
    .ltorg

    .section .text.unlikely, "ax"
    .arm
    .globl earlier
earlier:
    .word 0
    .type in_arm, %function
in_arm:
    cmp r0, r0
    beq in_thumb
    add r0, #1
    bx lr

    .section .text.last, "ax"
    .thumb
    nop
    .type in_thumb, %function
in_thumb:
    bx lr
#endif

    .data
    .balign 16
    .globl datum
datum:
    .quad 0x0123456789abcdef, 0
    .section .note.GNU-stack, ""
