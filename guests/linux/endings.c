// Runs that only trapbox can bring to an end, or that only it makes repeatable.
#include "check.h"

static pthread_mutex_t locks[2] = {PTHREAD_MUTEX_INITIALIZER, PTHREAD_MUTEX_INITIALIZER};
static pthread_barrier_t barrier;
static volatile long counter;

static void *lock_both(void *first) {
  pthread_mutex_lock(&locks[(long)first]);
  pthread_barrier_wait(&barrier);
  pthread_mutex_lock(&locks[!first]);
  return 0;
}

CASE(deadlock) {
  pthread_barrier_init(&barrier, 0, 2);
  start(lock_both, 0);
  join(start(lock_both, (void *)1));
}

CASE(unheard_timer) {
  mask(SIG_BLOCK, SIGALRM);
  ualarm(1000, 1000);
  pause();
}

CASE(fork_bomb) {
  for (;;) fork();
}

CASE(daemon_left_behind) {
  if (fork()) return;
  usleep(1000);
  dprintf(1, "last words\n");
  for (;;) sleep(1);
}

CASE(long_sleep) {
  time_t before = time(0);
  sleep(365 * 86400);
  printf("%ld %ld\n", (long)before, (long)(time(0) - before));
}

CASE(cpu_limit) {
  setrlimit(RLIMIT_CPU, &(struct rlimit){1, 2});
  for (;;) getppid();
}

static void *add(void *unused) {
  for (int i = 0; i < 100000; i++) counter++;
  return 0;
}

CASE(race) {
  pthread_t first = start(add, 0), second = start(add, 0);
  join(first);
  join(second);
  printf("%ld %lld\n", counter, (long long)now(CLOCK_MONOTONIC));
}

static void *take_turns(void *parity) {
  for (long turn = (long)parity; turn < 2000; turn += 2) {
    while (counter != turn) {}
    counter = turn + 1;
  }
  return 0;
}

CASE(ping_pong) {
  pthread_t other = start(take_turns, (void *)1);
  take_turns(0);
  join(other);
}

CASE(spin) {
  dprintf(1, "spinning\n");
  for (;;) counter++;
}

CASE(layout) {
  int stack_bits = 64 - __builtin_clzll((uintptr_t)__builtin_frame_address(0));
  char *first = shared_page(), *second = shared_page();
  printf("%d %d %d\n", getpagesize(), (int)(first - second), stack_bits);
}

CASE(unknown_syscalls) {
  FAILS(syscall(499), ENOSYS);
  FAILS(syscall(SYS_perf_event_open, 0, 0, 0, 0, 0), ENOSYS);
}
