// arm's kernel user helpers, and its private syscalls.
#include "check.h"

CASE(helpers) {
  int word = 5;
  int64_t wide = 1LL << 40, old = wide, new = -2;
  int (*exchange)(int, int, int *) = (void *)0xffff0fc0;
  int (*exchange_wide)(const int64_t *, const int64_t *, int64_t *) = (void *)0xffff0f60;
  CHECK(*(volatile int *)0xffff0ffc >= 5);
  CHECK(exchange(4, 9, &word) != 0 && word == 5 && exchange(5, 9, &word) == 0 && word == 9);
  CHECK(exchange_wide(&old, &new, &wide) == 0 && wide == -2 && exchange_wide(&old, &old, &wide) != 0 && wide == -2);
  ((void (*)(void))0xffff0fa0)();
  CHECK(((void *(*)(void))0xffff0fe0)() == __builtin_thread_pointer());
}

static volatile int count;

static void tick(int signal) { count++; }

CASE(a_handler_returns_without_a_restorer) {
  for (long flags = 0; flags <= SA_SIGINFO; flags += SA_SIGINFO) {
    CHECK(syscall(SYS_rt_sigaction, SIGUSR1, (long[]){(long)tick, flags, 0, 0, 0}, 0, 8) == 0 && raise(SIGUSR1) == 0);
  }
  CHECK(count == 2);
}
