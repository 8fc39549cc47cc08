// Makes syscalls with random numbers and arguments. It is not to be run on a real system.
// Usage: random_syscalls SEED CHILDREN. Each child makes its share until it kills itself, blocks for good or is done.
#define _GNU_SOURCE
#include <fcntl.h>
#include <pthread.h>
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

#define COUNT(array) (sizeof array / sizeof *array)
#define ANY(array) array[below(COUNT(array))]
#ifndef SYS_mmap
#define SYS_mmap SYS_mmap2
#endif

enum { CALLS = 300, SIZE = 1 << 16 };
static uint64_t state;
static long *arena, results[8];
static char *playground;
static int subject;

// Among all syscalls few calls get past the first check, or meet an object that another made. So most children keep
// to one subject. A letter says what an argument usually is: see `argument`.
static const struct { int subject; long number; const char *kinds; } FOCUSED[] = {
  {1, SYS_mmap, "alsmfl"}, {1, SYS_munmap, "al"}, {1, SYS_mprotect, "als"}, {1, SYS_mremap, "allsa"},
  {1, SYS_madvise, "aln"}, {1, SYS_mlock2, "als"}, {1, SYS_munlock, "al"}, {1, SYS_mincore, "ala"},
  {1, SYS_msync, "als"}, {1, SYS_getrandom, "al0"}, {1, SYS_shmget, "0lc"}, {1, SYS_shmat, "raw"},
  {1, SYS_shmdt, "a"}, {1, SYS_shmctl, "rsp"}, {1, SYS_ftruncate, "fl"}, {1, SYS_process_vm_writev, "ipsps0"},
  {2, SYS_rt_sigaction, "np08"}, {2, SYS_rt_sigprocmask, "sp08"}, {2, SYS_tgkill, "iin"}, {2, SYS_sigaltstack, "pp"},
  {2, SYS_rt_sigqueueinfo, "inp"}, {2, SYS_rt_sigtimedwait, "ppp8"}, {2, SYS_timer_create, "s0p"},
  {2, SYS_timer_create, "spp"}, {2, SYS_timer_settime, "sspp"}, {2, SYS_timer_delete, "s"}, {2, SYS_setitimer, "spp"},
  {2, SYS_prlimit64, "inpp"}, {2, SYS_signalfd4, "?p80"}, {2, SYS_clock_nanosleep, "sspp"},
  {3, SYS_futex, "qnspq?"}, {3, SYS_futex, "qss0qs"}, {3, SYS_set_robust_list, "pn"}, {3, SYS_set_tid_address, "q"},
  {3, SYS_semget, "ssc"}, {3, SYS_semop, "rps"}, {3, SYS_semctl, "rsnp"}, {3, SYS_semctl, "rsns"},
  {3, SYS_msgget, "sc"}, {3, SYS_msgsnd, "rpnw"}, {3, SYS_msgrcv, "rpn?w"}, {3, SYS_msgctl, "rsp"},
  {3, SYS_mq_open, "tcc0"}, {3, SYS_mq_unlink, "t"}, {3, SYS_mq_timedsend, "rpns0"}, {3, SYS_mq_notify, "rp"},
  {3, SYS_mq_timedreceive, "ralp0"}, {3, SYS_mq_getsetattr, "rpp"}, {3, SYS_close, "r"},
  {4, SYS_clone, "k0ppp"}, {4, SYS_wait4, "ipsp"}, {4, SYS_waitid, "sipnp"}, {4, SYS_setpgid, "ii"},
  {4, SYS_setsid, ""}, {4, SYS_tkill, "in"}, {4, SYS_prctl, "ns000"}, {4, SYS_execve, "t00"}, {4, SYS_exit, "s"},
  {4, SYS_unshare, "k"}, {4, SYS_pidfd_open, "i0"}, {4, SYS_pidfd_send_signal, "rn00"}, {4, SYS_sched_yield, ""},
};

static uint32_t below(uint32_t bound) {
  state = state * 6364136223846793005u + 1442695040888963407u;
  return (state >> 33) % bound;
}

static const char *const PATHS[] = {
  "/tmp", "/tmp/a", "a", "a/b", "..", "", "/proc/self/maps", "/dev/zero", "/proc/self/fd/4",
};

static long value(void) {
  unsigned long bit = 1ul << below(8 * sizeof(long));
  switch (below(16)) {
  case 0 ... 2: return 0;
  case 3 ... 5: return below(12);
  case 6: return below(70);
  case 7: return -(long)below(3) - 1;
  case 8: return bit - below(2);
  case 9: return below(2) ? -bit : bit | below(4);
  case 10: return (long)ANY(PATHS);
  case 11: return (long)arena + 4096 * below(SIZE / 4096 + 1) - (below(4) ? 0 : 4);
  case 12: return ANY(results);
  default: return (long)(arena + below(64));
  }
}

static long argument(char kind) {
  static const long MAP_FLAGS[] = {0x32, 0x31, 0x11, 0x12, 0x22, 0x132, 0x122, 0x2032, 0x4032, 0x100022};
  static const long CLONE_FLAGS[] = {17, 17, 0, 10, 0x4011, 0x8011, 0x611, 0x1011, 0x1200011, 0x14900};
  switch (below(12) ? kind : '?') {
  case '0' ... '9': return kind - '0';
  case 'a': return (long)playground + 4096 * below(24);
  case 'c': return 01742;
  case 'f': return 3 + below(5);
  case 'i': return getpid() + below(4) * below(2);
  case 'k': return ANY(CLONE_FLAGS);
  case 'l': return 4096 * below(6);
  case 'm': return ANY(MAP_FLAGS);
  case 'n': return below(40);
  case 'p': return (long)(arena + below(64));
  case 'q': return (long)(arena + below(3));
  case 'r': return ANY(results);
  case 's': return below(8) >> below(2);
  case 't': return (long)ANY(PATHS);
  case 'w': return below(32) << 11;
  default: return value();
  }
}

static void call_randomly(void) {
  long number = below(465), arguments[6];
  const char *kinds = "";
  if (subject && below(10)) {
    int row;
    do row = below(COUNT(FOCUSED));
    while (FOCUSED[row].subject != subject);
    number = FOCUSED[row].number, kinds = FOCUSED[row].kinds;
  }
  for (int i = 0; i < 6; i++) arguments[i] = argument(*kinds ? *kinds++ : '?');
  for (int i = 0; i < 8; i++) arena[below(80)] = subject && below(2) ? (long)below(3) << 16 * below(2) : value();
  // The first could reach the parent.
  if (number == SYS_kill || number == SYS_exit_group) return;
  long result = syscall(number, arguments[0], arguments[1], arguments[2], arguments[3], arguments[4], arguments[5]);
  if (result > 0) ANY(results) = result;
}

static void *make_calls(void *unused) {
  for (int i = 0; i < CALLS; i++) call_randomly();
  return 0;
}

// Now and then it returns through a frame that it has damaged.
static void interrupt(int signal, siginfo_t *info, void *context) {
  if (subject == 2 && !below(8)) ((long *)context)[below(120)] = value();
}

static void run_child(void) {
  int pair[2];
  pthread_t thread;
  setsid();
  sigprocmask(SIG_SETMASK, &(sigset_t){0}, 0);
  for (int i = 0; i < 3; i++) dup2(open("/dev/null", O_RDWR), i);
  if (chdir("/tmp") || pipe(pair) || socketpair(AF_UNIX, SOCK_STREAM, 0, pair)) _exit(1);
  open("a", O_RDWR | O_CREAT, 0700);
  struct sigaction action = {.sa_sigaction = interrupt, .sa_flags = SA_SIGINFO};
  for (int signal = 1; signal < 40; signal++) {
    if (signal == SIGALRM || subject && signal > SIGSEGV && below(4)) sigaction(signal, &action, 0);
  }
  setitimer(ITIMER_REAL, &(struct itimerval){{0, 50}, {0, 50}}, 0);
  for (int i = below(3); i > 0; i--) pthread_create(&thread, 0, make_calls, 0);
  make_calls(0);
  _exit(0);
}

int main(int argc, char **argv) {
  struct utsname names;
  if (argc != 3 || uname(&names) || strcmp(names.nodename, "trapbox") || getppid() != 99) return 2;
  arena = mmap(0, SIZE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  playground = mmap((void *)0x30000000, 16 * 4096, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  sigset_t all;
  sigfillset(&all);
  sigprocmask(SIG_SETMASK, &all, 0);
  for (int i = 0; i < atoi(argv[2]); i++) {
    state = atoi(argv[1]) * 1000003ull + i;
    subject = i % 8 < 5 ? i % 8 : 0;
    if (!fork()) run_child();
    usleep(3000);
    kill(-1, SIGKILL);
    while (waitpid(-1, 0, __WALL) > 0) {}
  }
  puts("survived");
}
