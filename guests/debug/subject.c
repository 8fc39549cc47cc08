/* Something to debug and to trace. The first argument picks what it does. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <fcntl.h>
#include <pthread.h>
#include <setjmp.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#define KEEP __attribute__((noipa))

volatile int counter, seen;
volatile unsigned order;
int *volatile target;
int input, spare;
__thread long own = 5;

KEEP int twice(int value) { return 2 * value; }
KEEP double scale(double value) { return 1.5 * value; }
KEEP void bump(int step) { counter += step; }
KEEP void look(void) { seen = counter; }
KEEP void done(void) { fflush(stdout); }
KEEP void crash(void) { *target = 1; }

KEEP void count(void) {
  for (int step = 1; step <= 3; step++) {
    bump(step);
    dprintf(1, "step %d\n", step);
  }
  look();
  printf("%d %g\n", seen, scale(2.5));
}

/* The final value of `order` depends on every switch of thread. */
KEEP void mix(long id) { order = order * 31 + id; }

KEEP void *worker(void *id) {
  own = (long)id + 10;
  for (int round = 0; round < 20; round++) {
    bump(1);
    for (int turn = 0; turn < 2000; turn++) mix((long)id);
  }
  return 0;
}

KEEP void race(void) {
  pthread_t threads[3];
  for (long id = 0; id < 3; id++) pthread_create(&threads[id], 0, worker, (void *)id);
  for (int id = 0; id < 3; id++) pthread_join(threads[id], 0);
  printf("%u\n", order);
}

KEEP void *sleeper(void *unused) {
  for (;;) pause();
}

KEEP void crash_with(double value) { *(volatile double *)target = value; }

/* 64 GiB, or on arm 1 GiB, of which two pages are written. */
char *vast;
const size_t vast_size = (size_t)1 << (sizeof(size_t) == 8 ? 36 : 30);

KEEP void crash_among_threads(void) {
  pthread_t thread;
  vast = mmap(0, vast_size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  vast[5000] = 11, vast[vast_size - 1] = 22;
  pthread_create(&thread, 0, sleeper, 0);
  usleep(1000);
  target = (int *)16;
  crash_with(2.25);
}

KEEP void handler(int number) { dprintf(1, "caught %d\n", number); }

jmp_buf escape;
KEEP void inner(void) { longjmp(escape, 1); }
KEEP int outer(void) { return inner(), counter; }
KEEP int forward(int value) { return twice(value + 1); }

KEEP int tree(void) {
  if (!setjmp(escape)) outer();
  return forward(20) + 1;
}

/* Writes `pages` pages over and over, so that no two checkpoints have much in common. */
KEEP void spin(long rounds, long pages) {
  volatile char *memory = calloc(pages, 4096);
  for (long round = 0; round < rounds; round++) {
    for (long page = 0; page < pages; page++) memory[page * 4096] = round;
    counter++;
  }
}

KEEP void use_library(void) {
  void *library = dlopen("libm.so.6", RTLD_NOW);
  printf("%g\n", ((double (*)(double))dlsym(library, "cbrt"))(8));
  dlclose(library);
}

/* Syscalls that overwrite their own arguments, or whose arguments depend on each other. */
KEEP void overwriting(void) {
  sigset_t set;
  sigemptyset(&set), sigaddset(&set, SIGINT), sigprocmask(SIG_BLOCK, &set, &set);
  int ends[2];
  seen = pipe(ends), fcntl(ends[0], F_SETFD, FD_CLOEXEC), fcntl(ends[0], F_GETFD), isatty(ends[0]);
  fd_set readable;
  FD_ZERO(&readable);
  FD_SET(ends[0], &readable);
  select(ends[0] + 1, &readable, 0, 0, &(struct timeval){0, 10});
  int epoll = epoll_create1(0);
  struct epoll_event event = {EPOLLOUT, {.u64 = 7}};
  epoll_ctl(epoll, EPOLL_CTL_ADD, ends[1], &event), epoll_wait(epoll, &event, 1, 0);
  open("/none", O_RDONLY);
}

int main(int argc, char **argv) {
#define WHEN(name) if (!strcmp(argv[1], name))
  WHEN("count") count();
  WHEN("race") race();
  WHEN("crash") count(), done(), crash();
  WHEN("core") crash_among_threads();
  WHEN("child") fork() ? wait(0) : (crash(), 0);
  WHEN("signal") signal(SIGUSR1, handler), signal(SIGUSR2, handler), raise(SIGUSR1), raise(SIGUSR1);
  WHEN("tree") tree();
  WHEN("read") seen = write(1, "ready\n", 6), seen = read(0, &input, sizeof input);
  WHEN("spin") seen = write(1, "ready\n", 6), spin(atol(argv[2]), atol(argv[3]));
  WHEN("exec") execl(argv[0], argv[0], "count", (char *)0);
  WHEN("open") seen = access(argv[2], F_OK);
  WHEN("library") use_library(), use_library();
  WHEN("overwriting") overwriting();
  WHEN("deadlock") pause();
  done();
  return 7;
}
