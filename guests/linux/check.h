// Self-checking cases that hold on real Linux too. Each runs in a process of its own; `prog NAME` runs one in place.
#define _GNU_SOURCE
#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

// On arm, a C library may have 64-bit time.
#if defined SYS_futex_time64 && __TIMESIZE == 32 && _TIME_BITS == 64
#undef SYS_futex
#define SYS_futex SYS_futex_time64
#endif

#define CHECK(condition) \
  ((condition) ? (void)0 : (dprintf(1, "line %d: %s (errno %d)\n", __LINE__, #condition, errno), _exit(1)))
#define FAILS(call, error) CHECK((errno = 0, (long)(call) == -1 && errno == (error)))
#define MILLISECONDS(n) ((struct timespec){0, (n) * 1000000L})

static struct { const char *name; void (*run)(void); } cases[64];
static int case_count;
static char *self;

#define CASE(function) \
  static void function(void); \
  __attribute__((constructor)) static void add_##function(void) { \
    cases[case_count].name = #function; \
    cases[case_count++].run = function; \
  } \
  static void function(void)

static inline int status_of(pid_t child) {
  int status;
  CHECK(waitpid(child, &status, 0) == child);
  return status;
}

// The wait status of a process that runs these statements. That of an exit is its code times 256.
#define STATUS_OF(...) ({ pid_t child_ = fork(); if (!child_) { __VA_ARGS__; _exit(0); } status_of(child_) & ~0x80; })

static inline int64_t now(clockid_t clock) {
  struct timespec time;
  CHECK(clock_gettime(clock, &time) == 0);
  return time.tv_sec * 1000000000LL + time.tv_nsec;
}

static inline void handle(int signal, void (*handler)(int, siginfo_t *, void *), int flags) {
  struct sigaction action = {.sa_sigaction = handler, .sa_flags = SA_SIGINFO | flags};
  CHECK(sigaction(signal, &action, 0) == 0);
}

static inline sigset_t set_of(int signal) {
  sigset_t set;
  sigemptyset(&set);
  sigaddset(&set, signal);
  return set;
}

static inline void mask(int how, int signal) {
  sigset_t set = set_of(signal);
  CHECK(pthread_sigmask(how, &set, 0) == 0);
}

static inline pthread_t start(void *(*function)(void *), void *argument) {
  pthread_t thread;
  CHECK(pthread_create(&thread, 0, function, argument) == 0);
  return thread;
}

static inline void *join(pthread_t thread) {
  void *result;
  CHECK(pthread_join(thread, &result) == 0);
  return result;
}

static inline void *shared_page(void) {
  void *page = mmap(0, 4096, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
  CHECK(page != MAP_FAILED);
  return page;
}

static inline char *map_zeros(long pages, int prot, int flags) {
  char *start = mmap(0, pages * getpagesize(), prot, MAP_PRIVATE | MAP_ANONYMOUS | flags, -1, 0);
  CHECK(start != MAP_FAILED);
  return start;
}

// Root passes every check of permissions and limits.
static inline void drop_privileges(void) { CHECK(getuid() != 0 || setuid(65534) == 0); }

// What a case may define, to be run when it executes this program again with arguments that name no case.
int executed(int argc, char **argv) __attribute__((weak));

int main(int argc, char **argv) {
  int failures = 0;
  self = argv[0];
  setrlimit(RLIMIT_CORE, &(struct rlimit){0, 0});
  // Whoever started the suite may have ignored or blocked signals, as `nohup` does.
  for (int number = 1; argc == 1 && number < 32; number++) signal(number, SIG_DFL), mask(SIG_UNBLOCK, number);
  for (int i = 0; i < case_count; i++) {
    if (argc > 1 && !strcmp(argv[1], cases[i].name)) return cases[i].run(), 0;
    int status = argc > 1 ? 0 : STATUS_OF(cases[i].run());
    if (status) dprintf(1, "%s failed with status %#x\n", cases[i].name, status), failures++;
  }
  if (argc > 1) return executed ? executed(argc, argv) : 2;
  if (!failures) dprintf(1, "ok\n");
  return failures != 0;
}
