#include "check.h"
#include <limits.h>
#include <semaphore.h>

// From <linux/futex.h>, which musl's compiler doesn't see.
enum { WAIT, WAKE, REQUEUE = 3, CMP_REQUEUE, WAKE_OP, LOCK_PI, WAIT_BITSET = 9, WAKE_BITSET };
enum { PRIVATE = 128, REALTIME = 256, OWNER_DIED = 1 << 30 };
#define WAITERS (1u << 31)

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t condition = PTHREAD_COND_INITIALIZER;
static volatile int counter;
static int word, other;

static long futex(int *address, int operation, int value, const void *timeout, int *second, int third) {
  return syscall(SYS_futex, address, operation, value, timeout, second, third);
}

static void init_mutex(pthread_mutex_t *target, int protocol, int robustness) {
  pthread_mutexattr_t attributes;
  pthread_mutexattr_init(&attributes);
  pthread_mutexattr_setpshared(&attributes, PTHREAD_PROCESS_SHARED);
  CHECK(!pthread_mutexattr_setprotocol(&attributes, protocol) && !pthread_mutexattr_setrobust(&attributes, robustness));
  CHECK(pthread_mutex_init(target, &attributes) == 0);
}

static void *add(void *unused) {
  for (int i = 0; i < 300; i++) {
    CHECK(pthread_mutex_lock(&mutex) == 0);
    int seen = counter;
    if (i % 8 == 0) sched_yield();
    counter = seen + 1;
    CHECK(pthread_mutex_unlock(&mutex) == 0);
  }
  return 0;
}

CASE(mutexes_exclude) {
  for (int round = 1; round <= 2; round++) {
    pthread_t threads[4];
    for (int i = 0; i < 4; i++) threads[i] = start(add, 0);
    for (int i = 0; i < 4; i++) join(threads[i]);
    CHECK(counter == 1200 * round);
    init_mutex(&mutex, PTHREAD_PRIO_INHERIT, PTHREAD_MUTEX_STALLED);
  }
}

static void *answer(void *unused) {
  while (counter != 1) {}
  counter = 2;
  return 0;
}

CASE(spinning_threads_are_preempted) {
  start(answer, 0);
  counter = 1;
  while (counter != 2) {}
}

CASE(futex_errors_and_timeouts) {
  FAILS(futex(&word, WAIT, 1, 0, 0, 0), EAGAIN);
  FAILS(futex((int *)((char *)&word + 1), WAKE, 1, 0, 0, 0), EINVAL);
  FAILS(futex((int *)16, WAIT, 0, 0, 0, 0), EFAULT);
  FAILS(futex(&word, WAIT_BITSET, 0, 0, 0, 0), EINVAL);
  FAILS(futex(&word, WAIT, 0, &(struct timespec){0, -1}, 0, 0), EINVAL);
  FAILS(futex(&word, WAKE | REALTIME, 1, 0, 0, 0), ENOSYS);
  FAILS(futex(&word, WAIT_BITSET | REALTIME, 0, &(struct timespec){5, 0}, 0, -1), ETIMEDOUT);
  int64_t before = now(CLOCK_MONOTONIC);
  FAILS(futex(&word, WAIT, 0, &MILLISECONDS(3), 0, 0), ETIMEDOUT);
  CHECK(now(CLOCK_MONOTONIC) - before >= 3000000);
}

static void *wait_for_bits(void *bits) { return (void *)futex(&word, WAIT_BITSET, 0, 0, 0, (long)bits); }

// Requeueing to the same word counts its waiters.
static void await_waiters(int count) {
  while (futex(&word, CMP_REQUEUE, 0, (void *)INT_MAX, &word, 0) < count) usleep(100);
}

CASE(bitsets_requeueing_and_operations) {
  pthread_t threads[4];
  for (long i = 0; i < 4; i++) threads[i] = start(wait_for_bits, (void *)(1L << i)), await_waiters(i + 1);
  CHECK(futex(&word, WAKE_BITSET, 9, 0, 0, 0x14) == 1 && join(threads[2]) == 0);
  FAILS(futex(&word, CMP_REQUEUE, 1, (void *)1, &other, 5), EAGAIN);
  CHECK(futex(&word, CMP_REQUEUE, 1, (void *)1, &other, 0) == 2 && join(threads[0]) == 0);
  // Adds 3 to the other word, and wakes its waiters if it was 0.
  CHECK(futex(&word, WAKE_OP, 1, (void *)1, &other, 1 << 28 | 3 << 12) == 2 && other == 3);
  CHECK(join(threads[1]) == 0 && join(threads[3]) == 0);
}

CASE(timed_waits_end) {
  int64_t deadline = now(CLOCK_REALTIME) + 2000000;
  pthread_mutex_lock(&mutex);
  CHECK(pthread_cond_timedwait(&condition, &mutex, &(struct timespec){deadline / 1000000000, deadline % 1000000000}) == ETIMEDOUT);
  CHECK(now(CLOCK_REALTIME) >= deadline);
}

static void *die_holding(void *target) {
  pthread_mutex_lock(target);
  counter = 1;
  usleep(2000);
  return 0;
}

CASE(robust_mutexes_outlive_their_owners) {
  for (int inherits = 0; inherits < 2; inherits++) {
    pthread_mutex_t *shared = shared_page();
    init_mutex(shared, inherits ? PTHREAD_PRIO_INHERIT : PTHREAD_PRIO_NONE, PTHREAD_MUTEX_ROBUST);
    counter = 0;
    start(die_holding, shared);
    while (!counter) sched_yield();
    CHECK(pthread_mutex_lock(shared) == EOWNERDEAD);
    CHECK(pthread_mutex_consistent(shared) == 0 && pthread_mutex_unlock(shared) == 0);
    CHECK(STATUS_OF(pthread_mutex_lock(shared); raise(SIGKILL)) == SIGKILL);
    CHECK(pthread_mutex_lock(shared) == EOWNERDEAD);
  }
}

CASE(processes_share_a_semaphore) {
  sem_t *semaphore = shared_page();
  sem_init(semaphore, 1, 0);
  if (!fork()) usleep(1000), _exit(sem_post(semaphore));
  CHECK(sem_wait(semaphore) == 0);
}

static void clean_up(void *unused) { counter++; }

static void *block(void *how) {
  pthread_cleanup_push(clean_up, 0);
  if (how == (void *)0) sleep(1000);
  if (how == (void *)1) for (pthread_mutex_lock(&mutex);;) pthread_cond_wait(&condition, &mutex);
  for (pthread_setcanceltype(PTHREAD_CANCEL_ASYNCHRONOUS, 0);;) {}
  pthread_cleanup_pop(0);
  return 0;
}

CASE(cancellation) {
  for (long how = 0; how < 3; how++) {
    pthread_t thread = start(block, (void *)how);
    usleep(500);
    CHECK(pthread_cancel(thread) == 0 && join(thread) == PTHREAD_CANCELED && counter == how + 1);
  }
}

static __thread int own = 5;

static void *use_own(void *unused) {
  char name[16];
  CHECK(own++ == 5 && syscall(SYS_gettid) != getpid());
  CHECK(!pthread_setname_np(pthread_self(), "worker") && !pthread_getname_np(pthread_self(), name, 16));
  CHECK(!strcmp(name, "worker"));
  return &own;
}

CASE(threads_have_their_own_state) {
  own = 9;
  CHECK(join(start(use_own, 0)) != &own && own == 9);
}

static void *exit_later(void *first) {
  if (first) join(*(pthread_t *)first);
  exit(6);
}

CASE(any_thread_ends_the_process) {
  CHECK(STATUS_OF(start(exit_later, 0); for (;;) pause()) == 6 << 8);
#ifdef __GLIBC__ // In older musl, the first thread of a forked child can't be joined.
  static pthread_t first;
  CHECK(STATUS_OF(first = pthread_self(); start(exit_later, &first); pthread_exit(0)) == 6 << 8);
#endif
}

static void *terminate(void *unused) {
  kill(getpid(), SIGTERM);
  _exit(1);
}

CASE(a_fatal_signal_ends_every_thread_at_once) {
  CHECK(STATUS_OF(join(start(terminate, 0))) == SIGTERM);
}

CASE(affinity) {
  cpu_set_t set;
  CHECK(sched_getaffinity(0, sizeof set, &set) == 0 && CPU_COUNT(&set) > 0);
  int processor = sched_getcpu();
  CPU_ZERO(&set);
  FAILS(sched_setaffinity(0, sizeof set, &set), EINVAL);
  CPU_SET(processor, &set);
  CHECK(sched_setaffinity(0, sizeof set, &set) == 0 && sched_getaffinity(0, sizeof set, &set) == 0);
  CHECK(CPU_COUNT(&set) == 1 && sched_getcpu() == processor);
}

static void *wait_privately(void *word) { return (void *)syscall(SYS_futex, word, WAIT | PRIVATE, 0, 0); }

CASE(a_private_futex_is_not_the_shared_one) {
  static int word, other;
  pthread_t thread = start(wait_privately, &word);
  while (syscall(SYS_futex, &word, REQUEUE | PRIVATE, 0, 1, &other) != 1) usleep(100);
  CHECK(syscall(SYS_futex, &other, WAKE, 1) == 0 && syscall(SYS_futex, &other, WAKE | PRIVATE, 1) == 1);
  CHECK(join(thread) == 0);
}

static void *exit_with_lock(void *word) {
  CHECK(syscall(SYS_futex, word, LOCK_PI | PRIVATE, 0, 0) == 0);
  while (!(*(volatile unsigned *)word & WAITERS)) usleep(100);
  return 0;
}

CASE(a_priority_inheriting_lock_passes_on_when_its_owner_exits) {
  static volatile unsigned word;
  start(exit_with_lock, (void *)&word);
  while (!word) usleep(100);
  CHECK(syscall(SYS_futex, &word, LOCK_PI | PRIVATE, 0, 0) == 0);
  CHECK(word == (getpid() | OWNER_DIED | WAITERS));
}
