/* With second.c: a use of every kind of reference that C has, each printed. */
#include <errno.h>
#include <math.h>
#include <pthread.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

extern char **environ;
extern int table[4], *const into_table, (*const comparers[2])(const char *, const char *);
extern __thread int shared_tls;
extern const int __start_registry[], __stop_registry[];
int absent(void) __attribute__((weak));
int tail_call(int), chosen(void), sum_of_commons(void);

int common[2] __attribute__((common));
__attribute__((weak)) int overridden(void) { return 1; }
__attribute__((used, section("registry"))) static const int registered = 3;
__attribute__((aligned(256))) static char aligned_data[3];
__attribute__((aligned(64), noinline)) static int aligned_code(int n) { return n + 1; }
int twice(int n) { return 2 * n; }

static __thread int local_tls = 5, zero_tls;
__thread long general __attribute__((tls_model("global-dynamic"), aligned(64))) = 7;
__thread short initial __attribute__((tls_model("initial-exec"))) = 8;
__thread char exec __attribute__((tls_model("local-exec"))) = 9;

__attribute__((constructor)) static void plain_constructor(void) { puts("constructor"); }
__attribute__((constructor(300))) static void late_constructor(void) { puts("constructor 300"); }
__attribute__((destructor)) static void plain_destructor(void) { puts("destructor"); }
__attribute__((destructor(300))) static void late_destructor(void) { puts("destructor 300"); }
static void on_exit_handler(void) { puts("atexit"); }

__attribute__((noinline)) static int by_table(int n, int m) {
  switch (n) {
    case 0: return m + 1;
    case 1: return m * 7;
    case 2: return twice(m);
    case 3: return m ^ 5;
    case 4: return m - 9;
    case 5: return tail_call(m);
    default: return 0;
  }
}

__attribute__((noinline)) static int by_label(int n) {
  static void *const labels[] = {&&even, &&odd};
  goto *labels[n & 1];
even:
  return 10;
odd:
  return 11;
}

static void *in_thread(void *result) {
  *(long *)result = ++local_tls + ++zero_tls + general++ + initial++ + exec++ + shared_tls++;
  return 0;
}

int exercise(void) {
  volatile int five = 5;
  volatile int64_t big = 1234567890123;
  volatile long double wide = 1.5L;
  volatile uintptr_t data = (uintptr_t)aligned_data, code = (uintptr_t)aligned_code;
  static int counter;
  int sum = 0;
  long here, there;
  pthread_t thread;

  atexit(on_exit_handler);
  common[1] = 4;
  printf("data %d %d %d\n", table[3], *into_table, sum_of_commons());
  printf("weak %d %d\n", overridden(), absent ? absent() : -1);
  for (int n = 0; n <= five; n++) sum += by_table(n, five);
  printf("jumps %d %d %d\n", sum, by_label(five), chosen());
  printf("aligned %d %d\n", (int)(data % 256), (int)(code % 64 / 2));
  printf("pointers %d %d\n", comparers[1] == strcmp, comparers[1]("a", "b") < 0);
  sum = 0;
  for (const int *entry = __start_registry; entry < __stop_registry; entry++) sum += *entry;
  printf("registry %d\n", sum);
  in_thread(&here);
  pthread_create(&thread, 0, in_thread, &there);
  pthread_join(thread, 0);
  in_thread(&here);
  printf("tls %ld %ld %d\n", here, there, (int)((uintptr_t)&general % 64));
  __atomic_fetch_add(&counter, five, __ATOMIC_SEQ_CST);
  printf("helpers %d %d %d %.2f\n", 100 / five, (int)(big / five % 1000), counter, (double)(wide * wide));
  setenv("ADDED", "yes", 1);
  for (char **variable = environ; *variable; variable++)
    if (!strncmp(*variable, "ADDED", 5)) fputs(*variable, stdout);
  strtol("99999999999999999999", 0, 10);
  printf(" %d %.3f\n", errno == ERANGE, cbrt(five));
  return 0;
}
