/* Stacks of many shapes, each ending in a store through a null pointer. The argument picks one. */
#define _GNU_SOURCE
#include <alloca.h>
#include <pthread.h>
#include <setjmp.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <ucontext.h>
#include <unistd.h>

#ifdef __clang__
#define KEEP __attribute__((noinline))
#else
#define KEEP __attribute__((noipa))
#endif

int *volatile nowhere;
volatile int one = 1;

static inline __attribute__((always_inline)) void poke(int n) { *nowhere = n; }
KEEP int leaf(int n) { poke(n); return n + one; }
KEEP int padded(int n) { volatile char pad[200]; pad[0] = n; return leaf(n) + pad[0]; }
KEEP int sized(int n) { volatile char *pad = alloca(n * 64); pad[0] = 1; return padded(n) + pad[0]; }
KEEP int chain(void) { return sized(one) + one; }

KEEP int harmless(int n) { return n + one; }
KEEP int after_call(int n) { n = harmless(n); poke(n); return n; }
KEEP int stale_link(void) { return after_call(one) + one; }

KEEP __attribute__((noreturn)) void die(void) { for (;;) *nowhere = 1; }
KEEP int no_return(void) { volatile char pad[40]; pad[0] = 1; die(); }

KEEP void wipe(volatile char *from, int then_fault) {
  for (int i = 0; i < 96; i++) from[i] = 0x40;
  if (then_fault) *nowhere = 1;
}
KEEP int victim(int then_fault) { char small[8]; wipe(small, then_fault); return small[0]; }
KEEP int smashed(void) { return victim(1) + one; }
KEEP int smashed_return(void) { return victim(0) + one; }

/* Runs for longer than replay records. */
KEEP int late(void) {
  for (int i = 0; i < 1000000; i++) asm volatile(".rept 420\n nop\n .endr");
  return victim(1) + one;
}

KEEP int passes_on(int n) { return leaf(n + 1); }
KEEP int tail(void) { return passes_on(one) + one; }

KEEP int recurse(int n) { volatile int mine = n; return (n ? recurse(n - 1) : leaf(n)) + mine; }
KEEP int deep(void) { return recurse(100000) + one; }

static sigjmp_buf landing;
KEEP void jumps(int depth) { volatile int mine = depth; if (depth) jumps(depth - 1); else if (one) siglongjmp(landing, 1); one = mine; }
KEEP int long_jump(void) {
  for (volatile int i = 0; i < 3; i++)
    if (!sigsetjmp(landing, 0)) jumps(5);
  return leaf(1) + one;
}

static void handle(int signal, void (*handler)(int), int flags) {
  static char stack[65536];
  sigaltstack(&(stack_t){.ss_sp = stack, .ss_size = sizeof stack}, 0);
  sigaction(signal, &(struct sigaction){.sa_handler = handler, .sa_flags = flags | SA_ONSTACK}, 0);
}
KEEP void faulty_handler(int signal) { *nowhere = signal; }
KEEP void quiet_handler(int signal) { harmless(signal); }
KEEP void jumping_handler(int signal) { jumps(2); }
KEEP int in_handler(void) { handle(SIGSEGV, faulty_handler, 0); return leaf(1) + one; }
KEEP int in_info_handler(void) { handle(SIGSEGV, faulty_handler, SA_SIGINFO); return leaf(1) + one; }
KEEP int after_handler(void) { handle(SIGUSR1, quiet_handler, 0); raise(SIGUSR1); return leaf(1) + one; }
KEEP int out_of_handler(void) {
  handle(SIGUSR1, jumping_handler, 0);
  if (!sigsetjmp(landing, 1)) raise(SIGUSR1);
  return leaf(1) + one;
}

/* Two coroutines on neighbouring stacks pass control round; the one that `last` names then faults. */
static ucontext_t contexts[3];
static int last;
KEEP int yield(int from) { return swapcontext(&contexts[from], &contexts[(from + 1) % 3]) + one; }
KEEP int take_turns(int me, int turns) {
  for (int turn = 0; turn < turns; turn++) yield(me);
  return me == last ? leaf(1) + one : yield(me) + one;
}
KEEP void coroutine(int me, int turns) { one = take_turns(me, turns); }
KEEP int coroutines(int who, int turns) {
  char stacks[2][32768];
  for (int i = 1; i < 3; i++) {
    getcontext(&contexts[i]);
    contexts[i].uc_stack = (stack_t){.ss_sp = stacks[2 - i], .ss_size = sizeof stacks[0]};
    makecontext(&contexts[i], (void (*)(void))coroutine, 2, i, turns);
  }
  last = who;
  return take_turns(0, turns) + one;
}

KEEP void *worker(void *argument) { return (void *)(long)(leaf(1) + one); }
KEEP int in_thread(void) { pthread_t thread; pthread_create(&thread, 0, worker, 0); return pthread_join(thread, 0) + one; }
KEEP int in_child(void) { return fork() ? wait(0) < 0 : leaf(1) + one; }

KEEP int compare(const void *a, const void *b) { return leaf(1) + one; }
KEEP int in_libc(void) { int numbers[] = {2, 1}; qsort(numbers, 2, sizeof *numbers, compare); return numbers[0]; }

KEEP int large_switch(void) {
  volatile char pad[20000];
  pad[0] = 0;
  switch (one) {
    case 0: return harmless(3) + pad[1];
    case 1: return leaf(1) + pad[2];
    case 2: return harmless(5) * pad[3];
    case 3: return harmless(7) - pad[4];
    case 4: return harmless(9) ^ pad[5];
    case 5: return harmless(11) | pad[6];
  }
  return 0;
}

KEEP int null_call(void) { return ((int (*)(void))nowhere)() + one; }
KEEP int aborts(void) { if (one) abort(); return one; }

int main(int argc, char **argv) {
#define SHAPE(name) if (!strcmp(argv[1], #name)) return name() + one - 1;
  SHAPE(chain) SHAPE(stale_link) SHAPE(no_return) SHAPE(smashed) SHAPE(smashed_return) SHAPE(tail) SHAPE(deep)
  SHAPE(long_jump) SHAPE(in_handler) SHAPE(in_info_handler) SHAPE(after_handler) SHAPE(out_of_handler)
  SHAPE(in_thread) SHAPE(in_child) SHAPE(in_libc) SHAPE(large_switch) SHAPE(null_call) SHAPE(aborts) SHAPE(late)
  return coroutines(atoi(argv[1]), atoi(argv[2])) + one;
}
