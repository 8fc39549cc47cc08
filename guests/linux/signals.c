#include "check.h"
#include <fenv.h>
#include <setjmp.h>
#include <ucontext.h>

static volatile int count, order[8];
static siginfo_t last;
static sigjmp_buf escape;

static void record(int signal, siginfo_t *info, void *context) {
  last = *info;
  order[count++ % 8] = info->si_code == SI_QUEUE ? info->si_value.sival_int : signal;
}

static void leave(int signal, siginfo_t *info, void *context) {
  last = *info;
  siglongjmp(escape, 1);
}

static int is_blocked(int signal) {
  sigset_t set;
  sigprocmask(SIG_BLOCK, 0, &set);
  return sigismember(&set, signal);
}

static void ring_every(long microseconds) {
  CHECK(setitimer(ITIMER_REAL, &(struct itimerval){{0, microseconds}, {0, microseconds}}, 0) == 0);
}

CASE(sender_is_named) {
  handle(SIGUSR1, record, 0);
  CHECK(kill(getpid(), SIGUSR1) == 0 && count == 1);
  CHECK(last.si_code == SI_USER && last.si_pid == getpid() && last.si_uid == getuid());
  CHECK(raise(SIGUSR1) == 0 && count == 2 && last.si_code == SI_TKILL);
}

CASE(bad_arguments) {
  FAILS(sigaction(SIGKILL, &(struct sigaction){.sa_handler = SIG_IGN}, 0), EINVAL);
  FAILS(kill(getpid(), 65), EINVAL);
  FAILS(kill(0x3ffffff0, 0), ESRCH);
  FAILS(syscall(SYS_rt_sigprocmask, 9, &(uint64_t){0}, 0, 8), EINVAL);
  FAILS(syscall(SYS_rt_sigprocmask, SIG_BLOCK, 0, 0, 4), EINVAL);
  FAILS(syscall(SYS_tgkill, getppid(), getpid(), 0), ESRCH);
  FAILS(sigaltstack(&(stack_t){.ss_sp = &last, .ss_size = 100}, 0), ENOMEM);
  mask(SIG_BLOCK, SIGKILL);
  CHECK(!is_blocked(SIGKILL));
}

CASE(standard_signals_merge_and_real_time_ones_queue) {
  handle(SIGUSR1, record, 0);
  handle(SIGRTMIN, record, 0);
  mask(SIG_BLOCK, SIGUSR1);
  mask(SIG_BLOCK, SIGRTMIN);
  for (int i = 1; i <= 3; i++) CHECK(raise(SIGUSR1) == 0 && sigqueue(getpid(), SIGRTMIN, (union sigval){100 + i}) == 0);
  sigset_t pending;
  CHECK(sigpending(&pending) == 0 && sigismember(&pending, SIGUSR1) && count == 0);
  mask(SIG_UNBLOCK, SIGUSR1);
  mask(SIG_UNBLOCK, SIGRTMIN);
  CHECK(count == 4 && order[0] == SIGUSR1 && order[1] == 101 && order[2] == 102 && order[3] == 103);
}

CASE(ignoring_drops_what_is_pending) {
  mask(SIG_BLOCK, SIGUSR1);
  raise(SIGUSR1);
  signal(SIGUSR1, SIG_IGN);
  signal(SIGUSR1, SIG_DFL);
  mask(SIG_UNBLOCK, SIGUSR1);
}

static void note_masks(int signal) { order[0] = is_blocked(signal), order[1] = is_blocked(SIGUSR2); }

CASE(masks_during_a_handler) {
  struct sigaction action = {.sa_handler = note_masks, .sa_mask = set_of(SIGUSR2)};
  sigaction(SIGUSR1, &action, 0);
  raise(SIGUSR1);
  CHECK(order[0] && order[1] && !is_blocked(SIGUSR1) && !is_blocked(SIGUSR2));
  action.sa_flags = SA_NODEFER | SA_RESETHAND;
  sigaction(SIGUSR1, &action, 0);
  raise(SIGUSR1);
  CHECK(!order[0] && sigaction(SIGUSR1, 0, &action) == 0 && action.sa_handler == SIG_DFL);
}

CASE(faults_carry_their_address) {
  long size = getpagesize();
  volatile char *page = mmap(0, 2 * size, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  munmap((char *)page + size, size);
  handle(SIGSEGV, leave, 0);
  if (!sigsetjmp(escape, 1)) page[5] = 1;
  CHECK(last.si_code == SEGV_ACCERR && last.si_addr == page + 5);
  if (!sigsetjmp(escape, 1)) count = page[size + 7];
  CHECK(last.si_code == SEGV_MAPERR && last.si_addr == page + size + 7);
}

CASE(a_blocked_or_ignored_fault_kills) {
  CHECK(STATUS_OF(handle(SIGSEGV, leave, 0); mask(SIG_BLOCK, SIGSEGV); *(volatile int *)8 = 0) == SIGSEGV);
  CHECK(STATUS_OF(signal(SIGSEGV, SIG_IGN); *(volatile int *)8 = 0) == SIGSEGV);
}

// Skips the illegal instruction, and edits a register and the mask.
static void skip(int signal, siginfo_t *info, void *pointer) {
  ucontext_t *context = pointer;
  sigaddset(&context->uc_sigmask, SIGUSR2);
#if defined __x86_64__
#define ILLEGAL "ud2"
#define RESULT "rax"
  CHECK(info->si_addr == (void *)context->uc_mcontext.gregs[REG_RIP]);
  context->uc_mcontext.gregs[REG_RIP] += 2, context->uc_mcontext.gregs[REG_RAX] += 40;
#elif defined __aarch64__
#define ILLEGAL "udf #0"
#define RESULT "x0"
  CHECK(info->si_addr == (void *)context->uc_mcontext.pc);
  context->uc_mcontext.pc += 4, context->uc_mcontext.regs[0] += 40;
#elif defined __arm__
#define ILLEGAL "udf #7\n nop"
#define RESULT "r0"
  CHECK(info->si_addr == (void *)context->uc_mcontext.arm_pc);
  context->uc_mcontext.arm_pc += 4, context->uc_mcontext.arm_r0 += 40;
#else
#define ILLEGAL ".4byte 0xc0001073"
#define RESULT "a0"
  CHECK(info->si_addr == (void *)context->uc_mcontext.__gregs[REG_PC]);
  context->uc_mcontext.__gregs[REG_PC] += 4, context->uc_mcontext.__gregs[REG_A0] += 40;
#endif
}

CASE(a_handler_edits_its_context) {
  handle(SIGILL, skip, 0);
  register long value __asm__(RESULT) = 2;
  __asm__ volatile(ILLEGAL : "+r"(value));
  long result = value;
  CHECK(result == 42 && is_blocked(SIGUSR2));
}

static double series(int terms) {
  double a = 1, b = 0.5, c = 0;
  long double wide = 0;
  for (int i = 1; i < terms; i++) a = a * 0.999 + b, b = b * 0.5 + 1.0 / i, c += a / 3, wide += i % 64 ? 0 : b;
  return a + b + c + wide;
}

static void disturb(int signal) {
  static volatile double sink;
  fesetround(FE_DOWNWARD);
  sink += series(9 + count++ % 2);
}

CASE(floating_point_survives_handlers) {
  static volatile int terms = 20000;
  fesetround(FE_UPWARD);
  volatile double expected = series(terms);
  signal(SIGALRM, disturb);
  ring_every(100);
  while (count < 10) CHECK(series(terms) == expected && fegetround() == FE_UPWARD);
}

static char spare[1 << 16];

static void on_spare(int signal, siginfo_t *info, void *context) {
  stack_t stack;
  CHECK((char *)&stack > spare && (char *)&stack < spare + sizeof spare);
  CHECK(sigaltstack(0, &stack) == 0 && stack.ss_flags == SS_ONSTACK);
  CHECK(((ucontext_t *)context)->uc_stack.ss_sp == spare);
  FAILS(sigaltstack(&(stack_t){.ss_flags = SS_DISABLE}, 0), EPERM);
  siglongjmp(escape, 1);
}

static int descend(volatile char *above) {
  volatile char frame[4000];
  frame[0] = *above;
  return count ? 0 : descend(frame) + frame[0];
}

CASE(a_stack_overflow_needs_a_signal_stack) {
  CHECK(STATUS_OF(handle(SIGSEGV, leave, 0); descend("")) == SIGSEGV);
  stack_t stack;
  CHECK(sigaltstack(&(stack_t){.ss_sp = spare, .ss_size = sizeof spare}, &stack) == 0 && stack.ss_flags == SS_DISABLE);
  handle(SIGSEGV, on_spare, SA_ONSTACK);
  if (!sigsetjmp(escape, 1)) descend("");
  CHECK(sigaltstack(0, &stack) == 0 && stack.ss_flags == 0);
}

static int channel[2];

static void feed_third_time(int signal, siginfo_t *info, void *context) {
  if (++count == 3) CHECK(write(channel[1], "x", 1) == 1);
}

CASE(syscalls_restart_only_when_asked) {
  char byte;
  CHECK(pipe(channel) == 0);
  handle(SIGALRM, record, 0);
  ring_every(2000);
  FAILS(read(channel[0], &byte, 1), EINTR);
  handle(SIGALRM, feed_third_time, SA_RESTART);
  count = 0;
  CHECK(read(channel[0], &byte, 1) == 1 && count >= 3);
  struct timespec left;
  FAILS(nanosleep(&(struct timespec){100, 0}, &left), EINTR);
  CHECK(left.tv_sec > 90 && left.tv_sec <= 100);
  FAILS(pause(), EINTR);
}

CASE(suspending_restores_the_mask) {
  sigset_t other = set_of(SIGUSR2);
  signal(SIGUSR1, note_masks);
  mask(SIG_BLOCK, SIGUSR1);
  raise(SIGUSR1);
  FAILS(sigsuspend(&other), EINTR);
  CHECK(order[1] && is_blocked(SIGUSR1) && !is_blocked(SIGUSR2));
}

CASE(waiting_for_a_signal) {
  sigset_t set = set_of(SIGCHLD);
  mask(SIG_BLOCK, SIGCHLD);
  FAILS(sigtimedwait(&set, &last, &MILLISECONDS(1)), EAGAIN);
  pid_t child = fork();
  if (!child) usleep(1000), _exit(7);
  CHECK(sigwaitinfo(&set, &last) == SIGCHLD);
  CHECK(last.si_code == CLD_EXITED && last.si_pid == child && last.si_status == 7);
}

static void note_thread(int signal) { count = syscall(SYS_gettid); }

static void *spin_until_signalled(void *id) {
  *(volatile int *)id = syscall(SYS_gettid);
  while (!count) {}
  return 0;
}

CASE(the_main_thread_has_the_first_claim) {
  volatile int id = 0;
  signal(SIGALRM, note_thread);
  for (int is_masked = 0; is_masked < 2; is_masked++) {
    count = id = 0;
    pthread_t thread = start(spin_until_signalled, (void *)&id);
    // A thread that starts unblocks its signals, and takes any that it finds.
    while (!id) sched_yield();
    if (is_masked) mask(SIG_BLOCK, SIGALRM);
    ualarm(2000, 0);
    join(thread);
    CHECK(count == (is_masked ? id : getpid()));
  }
}

CASE(stopping_and_continuing) {
  int status;
  pid_t child = fork();
  if (!child) _exit(sleep(1000));
  CHECK(kill(child, SIGSTOP) == 0 && waitpid(child, &status, WUNTRACED) == child);
  CHECK(WIFSTOPPED(status) && WSTOPSIG(status) == SIGSTOP && waitpid(child, &status, WUNTRACED | WNOHANG) == 0);
  CHECK(kill(child, SIGCONT) == 0 && waitpid(child, &status, WCONTINUED) == child && WIFCONTINUED(status));
  CHECK(kill(child, SIGSTOP) == 0 && waitpid(child, &status, WUNTRACED) == child);
  CHECK(kill(child, SIGKILL) == 0 && status_of(child) == SIGKILL);
}

CASE(an_orphaned_group_ignores_terminal_stops) {
  CHECK(STATUS_OF(setsid(); raise(SIGTSTP)) == 0);
}

static int main_thread_sleeps(void) {
  char status[200] = "";
  int file = open("/proc/self/stat", O_RDONLY);
  CHECK(read(file, status, sizeof status - 1) > 0 && close(file) == 0);
  return strstr(status, ") S ") != 0;
}

static void *signal_the_process(void *unused) {
  while (!count || !main_thread_sleeps()) usleep(100);
  mask(SIG_UNBLOCK, SIGTERM);
  return (void *)(long)kill(getpid(), SIGTERM);
}

CASE(waiting_for_a_signal_is_a_claim_to_it) {
  sigset_t set = set_of(SIGTERM);
  mask(SIG_BLOCK, SIGTERM);
  pthread_t thread = start(signal_the_process, 0);
  count = 1;
  CHECK(sigwaitinfo(&set, 0) == SIGTERM && join(thread) == 0);
}

CASE(all_processes_share_the_limit_on_queued_signals) {
  CHECK(setrlimit(RLIMIT_SIGPENDING, &(struct rlimit){200, 200}) == 0);
  mask(SIG_BLOCK, SIGRTMIN);
  while (sigqueue(getpid(), SIGRTMIN, (union sigval){0}) == 0) CHECK(++count <= 200);
  CHECK(errno == EAGAIN && STATUS_OF(while (sigqueue(getpid(), SIGRTMIN, (union sigval){0}) == 0) CHECK(--count > 20)) == 0);
}
