/* `subject` saves its return address and one more register, changes both, and calls a function.
   Each of NO_CFA, NO_RETURN, NO_SAVE and NO_EPILOGUE leaves one thing out of its unwind table. */
#ifdef NO_CFA
#define CFA(...)
#else
#define CFA(...) __VA_ARGS__
#endif
#ifdef NO_RETURN
#define RETURN(...)
#else
#define RETURN(...) __VA_ARGS__
#endif
#ifdef NO_SAVE
#define SAVE(...)
#else
#define SAVE(...) __VA_ARGS__
#endif
#ifdef NO_EPILOGUE
#define EPILOGUE(...)
#else
#define EPILOGUE(...) __VA_ARGS__
#endif

  .text
  .globl subject
  .type subject, %function
subject:
#if defined __riscv
  .cfi_startproc
  addi sp, sp, -32
  CFA(.cfi_def_cfa_offset 32)
  sd ra, 24(sp)
  RETURN(.cfi_offset ra, -8)
  sd s1, 8(sp)
  SAVE(.cfi_offset s1, -24)
  li s1, 77
  jal callee
  ld s1, 8(sp)
  ld ra, 24(sp)
  addi sp, sp, 32
  EPILOGUE(.cfi_def_cfa_offset 0)
  ret
  .cfi_endproc
#elif defined __aarch64__
  .cfi_startproc
  sub sp, sp, #32
  CFA(.cfi_def_cfa_offset 32)
  str x30, [sp, #24]
  RETURN(.cfi_offset x30, -8)
  str x19, [sp, #8]
  SAVE(.cfi_offset x19, -24)
  mov x19, #77
  bl callee
  ldr x19, [sp, #8]
  ldr x30, [sp, #24]
  add sp, sp, #32
  EPILOGUE(.cfi_def_cfa_offset 0)
  ret
  .cfi_endproc
#elif defined __arm__
  .arm
  .fnstart
  push {r4, lr}
#if defined NO_SAVE
  .save {lr}
  .pad #4
#elif defined NO_RETURN
  .pad #4
  .save {r4}
#else
  .save {r4, lr}
#endif
  sub sp, sp, #24
  CFA(.pad #24)
  mov r4, #77
  bl callee
  bl callee
  add sp, sp, #24
  pop {r4, pc}
  .fnend
#else
  .cfi_startproc
  sub $24, %rsp
  CFA(.cfi_def_cfa_offset 32)
#ifdef NO_RETURN
  .cfi_offset rip, -16
#endif
  mov %rbx, 8(%rsp)
  SAVE(.cfi_offset rbx, -24)
  mov $77, %ebx
  call callee
  mov 8(%rsp), %rbx
  add $24, %rsp
  EPILOGUE(.cfi_def_cfa_offset 8)
  ret
  .cfi_endproc
#endif
  .size subject, . - subject

  .type callee, %function
callee:
#ifdef __arm__
  .fnstart
  bx lr
  .fnend
#else
  ret
#endif
  .size callee, . - callee
  .section .note.GNU-stack, "", %progbits
