// Signal frames, read through the C library's and the kernel's own headers.
#include "check.h"
#include <fenv.h>
#include <setjmp.h>
#include <stddef.h>
#include <sys/signalfd.h>
#include <ucontext.h>

#define AUTODISARM (1u << 31)

static siginfo_t last;
static ucontext_t saved;
static sigjmp_buf escape;
static char spare[1 << 16] __attribute__((aligned(64)));
static volatile int count;

// For each architecture: a floating-point register's place in the frame, whether the access was a write, and a way
// to spoil the frame.
#if defined __x86_64__
#define FLOAT_REGISTER "xmm9"
#define FLOAT "x"
#define STACK_POINTER(context) ((context)->uc_mcontext.gregs[REG_RSP])
static double *saved_float(ucontext_t *context) { return (double *)&context->uc_mcontext.fpregs->_xmm[9]; }
static void check_fault(ucontext_t *context, void *address, int is_write) {
  greg_t *registers = context->uc_mcontext.gregs;
  CHECK(registers[REG_TRAPNO] == 14 && registers[REG_CR2] == (greg_t)address);
  CHECK(registers[REG_ERR] == (is_write ? 7 : 4) && registers[REG_EFL] & 1 << 16);
}
static void check_layout(siginfo_t *info, ucontext_t *context) {
  CHECK((long)context % 16 == 0 && (char *)info == (char *)context + 304);
  CHECK((long)context->uc_mcontext.fpregs % 64 == 0 && context->uc_mcontext.fpregs->mxcsr == 0x1f80);
  CHECK((uint16_t)context->uc_mcontext.gregs[REG_CSGSFS] == 0x33);
  CHECK((char *)(context->uc_mcontext.fpregs + 1) <= (char *)STACK_POINTER(context) - 128);
}
static void spoil(ucontext_t *context) { context->uc_mcontext.fpregs->mxcsr = -1; }
#elif defined __aarch64__
#define FLOAT_REGISTER "d9"
#define FLOAT "w"
#define STACK_POINTER(context) ((context)->uc_mcontext.sp)
static void *record(ucontext_t *context, unsigned magic) {
  struct _aarch64_ctx *head = (void *)context->uc_mcontext.__reserved;
  for (; head->magic != magic; head = (void *)head + head->size) CHECK(head->magic != 0);
  return head;
}
static double *saved_float(ucontext_t *context) {
  return (double *)&((struct fpsimd_context *)record(context, FPSIMD_MAGIC))->vregs[9];
}
static void check_fault(ucontext_t *context, void *address, int is_write) {
  uint64_t syndrome = ((struct esr_context *)record(context, ESR_MAGIC))->esr;
  CHECK(context->uc_mcontext.fault_address == (long)address);
  CHECK(syndrome >> 26 == 0x24 && (syndrome >> 6 & 1) == is_write);
}
static void check_layout(siginfo_t *info, ucontext_t *context) {
  CHECK((long)info % 16 == 0 && (void *)(info + 1) == context);
  CHECK(((struct _aarch64_ctx *)record(context, FPSIMD_MAGIC))->size == sizeof(struct fpsimd_context));
  uint64_t *frame_record = (uint64_t *)(context + 1);
  CHECK(frame_record[0] == context->uc_mcontext.regs[29] && frame_record[1] == context->uc_mcontext.regs[30]);
}
static void spoil(ucontext_t *context) { *(struct _aarch64_ctx *)record(context, 0) = (struct _aarch64_ctx){1, 16}; }
#elif defined __arm__
#define FLOAT_REGISTER "d9"
#define FLOAT "w"
#define STACK_POINTER(context) ((context)->uc_mcontext.arm_sp)
static double *saved_float(ucontext_t *context) { return (double *)&context->uc_regspace[2] + 9; }
static void check_fault(ucontext_t *context, void *address, int is_write) {
  CHECK(context->uc_mcontext.trap_no == 14 && context->uc_mcontext.fault_address == (long)address);
  CHECK((context->uc_mcontext.error_code >> 11 & 1) == is_write);
}
static void check_layout(siginfo_t *info, ucontext_t *context) {
  CHECK((long)info % 8 == 0 && (void *)(info + 1) == context && (context->uc_mcontext.arm_cpsr & 0x1f) == 0x10);
  CHECK(context->uc_regspace[0] == 0x56465001 && context->uc_regspace[1] == 288 && context->uc_regspace[72] == 0);
}
static void spoil(ucontext_t *context) { context->uc_regspace[1] = 280; }
#else
#define FLOAT_REGISTER "f9"
#define FLOAT "f"
#define STACK_POINTER(context) ((context)->uc_mcontext.__gregs[REG_SP])
static double *saved_float(ucontext_t *context) { return (double *)&context->uc_mcontext.__fpregs.__d.__f[9]; }
static void check_fault(ucontext_t *context, void *address, int is_write) {}
static void check_layout(siginfo_t *info, ucontext_t *context) {
  CHECK((long)info % 16 == 0 && (void *)(info + 1) == context && (long)(context + 1) == STACK_POINTER(context));
}
static void spoil(ucontext_t *context) { context->uc_mcontext.__fpregs.__q.__glibc_reserved[0] = 1; }
#endif

static char *page;

static void edit_float(int signal, siginfo_t *info, void *context) {
  check_layout(info, context);
  CHECK(sigismember(&((ucontext_t *)context)->uc_sigmask, SIGRTMIN + 3) && *saved_float(context) == 1.5);
  *saved_float(context) = 2.5;
  CHECK(mprotect(page, 1, PROT_READ | PROT_WRITE) == 0);
}

CASE(a_frame_has_the_layout_of_the_headers) {
  page = map_zeros(1, PROT_NONE, 0);
  handle(SIGSEGV, edit_float, 0);
  mask(SIG_BLOCK, SIGRTMIN + 3);
  register double value __asm__(FLOAT_REGISTER) = 1.5;
  __asm__ volatile("" : "+" FLOAT(value));
  *(volatile char *)page = 1;
  __asm__ volatile("" : "+" FLOAT(value));
  CHECK(value == 2.5);
}

static void inspect_fault(int signal, siginfo_t *info, void *context) {
  check_fault(context, page + 3, count);
  siglongjmp(escape, 1);
}

CASE(a_frame_tells_a_write_from_a_read) {
  page = map_zeros(1, PROT_READ | PROT_WRITE, 0);
  page[0] = 1;
  handle(SIGSEGV, inspect_fault, 0);
  count = 1, mprotect(page, 1, PROT_READ);
  if (!sigsetjmp(escape, 1)) CHECK((((volatile char *)page)[3] = 0));
  count = 0, mprotect(page, 1, PROT_NONE);
  if (!sigsetjmp(escape, 1)) CHECK(((volatile char *)page)[3] == 9);
}

static void spoil_frame(int signal, siginfo_t *info, void *context) { spoil(context); }

CASE(a_damaged_frame_is_refused) { CHECK(STATUS_OF(handle(SIGUSR1, spoil_frame, 0); raise(SIGUSR1)) == SIGSEGV); }

static void keep(int signal, siginfo_t *info, void *context) {
  last = *info;
  memcpy(&saved, context, offsetof(ucontext_t, uc_stack) + sizeof(stack_t));
  stack_t stack;
  CHECK(sigaltstack(0, &stack) == 0);
  count = stack.ss_flags;
}

CASE(a_signal_stack_disarms_itself) {
  stack_t stack = {.ss_sp = spare, .ss_size = sizeof spare, .ss_flags = AUTODISARM};
  CHECK(sigaltstack(&stack, 0) == 0);
  handle(SIGUSR1, keep, SA_ONSTACK);
  raise(SIGUSR1);
  CHECK(count == SS_DISABLE && saved.uc_stack.ss_flags == AUTODISARM && saved.uc_stack.ss_size == sizeof spare);
  CHECK(sigaltstack(0, &stack) == 0 && stack.ss_flags == AUTODISARM && stack.ss_sp == spare);
}

#if defined __x86_64__ || defined __riscv
static void nest(int signal, siginfo_t *info, void *context) {
  CHECK((char *)info > spare + sizeof spare / 2);
  // The handler's own stack is kept clear of the edge, so that it is a frame that crosses it.
  if ((char *)&info < spare + sizeof spare / 2 + 512) raise(SIGSEGV);
  kill(getpid(), SIGUSR1);
}

CASE(a_frame_never_overflows_the_signal_stack) {
  CHECK(sigaltstack(&(stack_t){.ss_sp = spare + sizeof spare / 2, .ss_size = sizeof spare / 2}, 0) == 0);
  CHECK(STATUS_OF(handle(SIGUSR1, nest, SA_ONSTACK | SA_NODEFER); raise(SIGUSR1)) == SIGSEGV);
}
#endif

CASE(a_queued_siginfo_arrives_whole) {
  siginfo_t info = {.si_signo = SIGCHLD, .si_errno = 77, .si_code = CLD_EXITED};
  info.si_pid = 5, info.si_status = 6, info.si_utime = 7, info.si_stime = 8;
  handle(SIGCHLD, keep, 0);
  CHECK(syscall(SYS_rt_sigqueueinfo, getpid(), SIGCHLD, &info) == 0 && memcmp(&info, &last, sizeof info) == 0);

  struct signalfd_siginfo found;
  sigset_t set = set_of(SIGCHLD);
  mask(SIG_BLOCK, SIGCHLD);
  CHECK(syscall(SYS_rt_sigqueueinfo, getpid(), SIGCHLD, &info) == 0);
  CHECK(read(signalfd(-1, &set, 0), &found, sizeof found) == sizeof found);
  CHECK(found.ssi_errno == 77 && found.ssi_pid == 5 && found.ssi_status == 6 && found.ssi_stime == 8);
}

#ifdef __x86_64__
static void keep_registers(int signal, siginfo_t *info, void *context) {
  last = *info, saved.uc_mcontext = ((ucontext_t *)context)->uc_mcontext;
  siglongjmp(escape, 1);
}

#define TRAPS(code, signal, vector) \
  handle(signal, keep_registers, 0); \
  last.si_signo = 0; \
  if (!sigsetjmp(escape, 1)) __asm__ volatile(code ::: "rax", "rcx", "rdx"); \
  CHECK(last.si_signo == signal && saved.uc_mcontext.gregs[REG_TRAPNO] == vector)

CASE(exceptions_have_their_vectors) {
  TRAPS("xor %%ecx, %%ecx; div %%ecx", SIGFPE, 0);
  TRAPS("int3", SIGTRAP, 3);
  TRAPS("ud2", SIGILL, 6);
  TRAPS("movabs $1 << 62, %%rax; mov (%%rsp, %%rax), %%eax", SIGBUS, 12);
  TRAPS("movabs $1 << 62, %%rax; mov (%%rax), %%eax", SIGSEGV, 13);
  TRAPS("hlt", SIGSEGV, 13);
}

CASE(floating_point_traps_have_their_codes) {
  feenableexcept(FE_INVALID);
  TRAPS("xorps %%xmm15, %%xmm15; divsd %%xmm15, %%xmm15", SIGFPE, 19);
  CHECK(last.si_code == FPE_FLTINV);
  feenableexcept(FE_DIVBYZERO);
  TRAPS("fldz; fld1; fdiv %%st(1); fwait", SIGFPE, 16);
  CHECK(last.si_code == FPE_FLTDIV);
}
#endif
