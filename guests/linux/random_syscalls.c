// Makes syscalls with random numbers and arguments. It is not to be run on a real system.
// Usage: random_syscalls SEED CHILDREN. Each child makes its share until it kills itself, blocks for good or is done.
#define _GNU_SOURCE
#include <fcntl.h>
#include <signal.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/time.h>
#include <sys/utsname.h>
#include <sys/wait.h>
#include <unistd.h>

enum { CALLS = 300, SIZE = 1 << 16 };
static uint64_t state;
static long *arena, results[8];

static uint32_t below(uint32_t bound) {
  state = state * 6364136223846793005u + 1442695040888963407u;
  return (state >> 33) % bound;
}

static long value(void) {
  static const char *paths[] = {"/tmp", "/tmp/a", "a", "a/b", "..", "", "/proc/self/maps", "/dev/zero", "/proc/self/fd/4"};
  unsigned long bit = 1ul << below(8 * sizeof(long));
  switch (below(16)) {
  case 0 ... 2: return 0;
  case 3 ... 5: return below(12);
  case 6: return below(70);
  case 7: return -(long)below(3) - 1;
  case 8: return bit - below(2);
  case 9: return below(2) ? -bit : bit | below(4);
  case 10: return (long)paths[below(sizeof paths / sizeof *paths)];
  case 11: return (long)arena + 4096 * below(SIZE / 4096 + 1) - (below(4) ? 0 : 4);
  case 12: return results[below(8)];
  default: return (long)(arena + below(64));
  }
}

static void ignore(int signal) {}

static void run_child(void) {
  int pair[2];
  setsid();
  for (int i = 0; i < 3; i++) dup2(open("/dev/null", O_RDWR), i);
  if (chdir("/tmp") || pipe(pair) || socketpair(AF_UNIX, SOCK_STREAM, 0, pair)) _exit(1);
  open("a", O_RDWR | O_CREAT, 0700);
  sigaction(SIGALRM, &(struct sigaction){.sa_handler = ignore}, 0);
  setitimer(ITIMER_REAL, &(struct itimerval){{0, 100000}, {0, 100000}}, 0);
  setitimer(ITIMER_PROF, &(struct itimerval){.it_value = {0, 2000}}, 0);
  for (int i = 0; i < CALLS; i++) {
    long number = below(465);
    for (int j = 0; j < 8; j++) arena[below(80)] = value();
    // These could reach the parent.
    if (number == SYS_kill || number == SYS_exit || number == SYS_exit_group) continue;
    long result = syscall(number, value(), value(), value(), value(), value(), value());
    if (result > 0) results[below(8)] = result;
  }
  _exit(0);
}

int main(int argc, char **argv) {
  struct utsname names;
  if (argc != 3 || uname(&names) || strcmp(names.nodename, "trapbox")) return 2;
  arena = mmap(0, SIZE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  for (int i = 0; i < atoi(argv[2]); i++) {
    state = atoi(argv[1]) * 1000003ull + i;
    pid_t child = fork();
    if (!child) run_child();
    sleep(10);
    kill(-child, SIGKILL);
    while (waitpid(-1, 0, WNOHANG | __WALL) > 0) {}
  }
  puts("survived");
}
