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

static void *pause_for_ever(void *unused) { return (void *)(long)pause(); }

CASE(timer_of_no_effect) {
  timer_t timer;
  start(pause_for_ever, 0);
  mask(SIG_BLOCK, SIGURG);
  CHECK(setsid() != -1);
  for (int *signal = (int[]){SIGURG, SIGTSTP, 0}; *signal; signal++) {
    CHECK(timer_create(CLOCK_MONOTONIC, &(struct sigevent){.sigev_signo = *signal}, &timer) == 0);
    CHECK(timer_settime(timer, 0, &(struct itimerspec){MILLISECONDS(1), MILLISECONDS(1)}, 0) == 0);
  }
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

// Each of these multiplies one kind of the kernel's objects until it is refused, and prints how far it got.
#define UNTIL_REFUSED(name, step, error) \
  CASE(name) { \
    mask(SIG_BLOCK, SIGRTMIN); \
    for (errno = 0; step;) counter++; \
    CHECK(errno == error); \
    printf("%ld\n", counter); \
  }

// A timer's signal stays queued after the timer is gone.
static int leave_timer_signal(void) {
  timer_t timer;
  return timer_create(CLOCK_MONOTONIC, &(struct sigevent){.sigev_signo = SIGRTMIN}, &timer) == 0 &&
         timer_settime(timer, 0, &(struct itimerspec){.it_value = {0, 1}}, 0) == 0 && timer_delete(timer) == 0;
}

// Neighbours with different protections are never joined.
static int add_heap_mapping(void) {
  char *page = sbrk(4096);
  return page != (void *)-1 && mprotect((void *)((long)page & -4096), 4096, counter % 2 ? PROT_READ : PROT_NONE) == 0;
}

static int cut_hole(void) {
  static char *start;
  start = start ? start : map_zeros(200000, PROT_NONE, 0);
  return mremap(start + 2 * 4096 * counter, 2 * 4096, 4096, 0) != MAP_FAILED;
}

UNTIL_REFUSED(timer_signals, leave_timer_signal(), EAGAIN)
UNTIL_REFUSED(holes, cut_hole(), ENOMEM)
UNTIL_REFUSED(semaphores, syscall(SYS_semget, 0, 32000, 0600) >= 0, ENOSPC)

CASE(heap_mappings) {
  CHECK(sbrk(4096 + (-(long)sbrk(0) & 4095)) != (void *)-1);
  while (add_heap_mapping()) CHECK(++counter < 70000);
  dprintf(1, "%ld\n", counter);
}

CASE(forked_page_tables) {
  char *start = map_zeros(2000 * 256, PROT_READ | PROT_WRITE, MAP_NORESERVE);
  for (long i = 0; i < 2000; i++) start[i << 20] = 1;
  while (fork() > 0) {}
  pause();
}
