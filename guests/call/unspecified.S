// Functions that rely on what the calling convention leaves unspecified. Each adds its argument to the result of `cb`,
// or would if `cb` were as gentle as a stub. `correct` is the one that keeps the convention.

.macro function name
        .globl \name
        .type \name, %function
\name:
.endm

#if defined __aarch64__
#define ENTER stp x19, x30, [sp, #-16]!
#define LEAVE ldp x19, x30, [sp], #16; ret
function correct;    ENTER; mov x19, x0; bl cb; add x0, x0, x19; LEAVE
function integer;    ENTER; mov x9, x0; bl cb; add x0, x0, x9; LEAVE
function float;      ENTER; fmov d16, x0; bl cb; fmov x1, d16; add x0, x0, x1; LEAVE
function upper_half; ENTER; mov v8.d[1], x0; bl cb; mov x1, v8.d[1]; add x0, x0, x1; LEAVE
function flags;      ENTER; cmp x0, #40; bl cb; b.ne 1f; add x0, x0, #40; 1: LEAVE
function nonzero;    ENTER; mov x9, x0; bl cb; cbz x9, 1f; add x0, x0, #40; 1: LEAVE
function below_sp;   ENTER; str x0, [sp, #-16]; bl cb; ldr x1, [sp, #-16]; add x0, x0, x1; LEAVE
function saved;      str x30, [sp, #-16]!; mov x9, x19; mov x19, x0; bl cb; add x0, x0, x19; mov x19, x9
                     ldr x30, [sp], #16; ret
function link;       mov x9, x30; bl cb; add x0, x0, #40; ret x9
#elif defined __arm__
#define ENTER push {r4, lr}
#define LEAVE pop {r4, pc}
        .arm
function correct;    ENTER; mov r4, r0; bl cb; add r0, r0, r4; LEAVE
function integer;    ENTER; mov r2, r0; bl cb; add r0, r0, r2; LEAVE
function float;      ENTER; vmov s14, r0; bl cb; vmov r1, s14; add r0, r0, r1; LEAVE
function flags;      ENTER; cmp r0, #40; bl cb; addeq r0, r0, #40; LEAVE
function nonzero;    ENTER; mov r2, r0; bl cb; cmp r2, #0; addne r0, r0, #40; LEAVE
function below_sp;   ENTER; str r0, [sp, #-16]; bl cb; ldr r1, [sp, #-16]; add r0, r0, r1; LEAVE
function saved;      push {r5, lr}; mov r2, r4; mov r4, r0; bl cb; add r0, r0, r4; mov r4, r2; pop {r5, pc}
function link;       mov r2, lr; bl cb; add r0, r0, #40; bx r2
#elif defined __riscv
#define ENTER addi sp, sp, -16; sd ra, 8(sp); sd s1, 0(sp)
#define LEAVE ld ra, 8(sp); ld s1, 0(sp); addi sp, sp, 16; ret
function correct;    ENTER; mv s1, a0; call cb; add a0, a0, s1; LEAVE
function integer;    ENTER; mv t3, a0; call cb; add a0, a0, t3; LEAVE
function float;      ENTER; fmv.d.x ft3, a0; call cb; fmv.x.d a1, ft3; add a0, a0, a1; LEAVE
function nonzero;    ENTER; mv t3, a0; call cb; beqz t3, 1f; addi a0, a0, 40; 1: LEAVE
function below_sp;   ENTER; sd a0, -16(sp); call cb; ld a1, -16(sp); add a0, a0, a1; LEAVE
function saved;      ENTER; mv t3, s2; mv s2, a0; call cb; add a0, a0, s2; mv s2, t3; LEAVE
function link;       mv t3, ra; call cb; addi a0, a0, 40; jr t3
#else
#define ENTER push %rbx
#define LEAVE pop %rbx; ret
function correct;    ENTER; mov %rdi, %rbx; call cb; add %rbx, %rax; LEAVE
function integer;    ENTER; mov %rdi, %r10; call cb; add %r10, %rax; LEAVE
function float;      ENTER; movq %rdi, %xmm9; call cb; movq %xmm9, %rcx; add %rcx, %rax; LEAVE
function flags;      ENTER; cmp $40, %rdi; call cb; jne 1f; add $40, %rax; 1: LEAVE
function nonzero;    ENTER; mov %rdi, %r10; call cb; test %r10, %r10; jz 1f; add $40, %rax; 1: LEAVE
function below_sp;   ENTER; mov %rdi, -16(%rsp); call cb; add -16(%rsp), %rax; LEAVE
function saved;      ENTER; mov %rbp, %r10; mov %rdi, %rbp; call cb; add %rbp, %rax; mov %r10, %rbp; LEAVE
function link;       pop %r10; call cb; add $40, %rax; jmp *%r10
#endif

        .section .note.GNU-stack, "", %progbits
