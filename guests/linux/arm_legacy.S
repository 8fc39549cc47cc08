@ A program without PT_GNU_STACK, as assembly alone gives. On arm it may execute whatever it may read.
.globl _start
_start:
  ldr r0, =in_data
  bx r0

.data
in_data:
  mov r0, #42
  mov r7, #1
  svc #0
