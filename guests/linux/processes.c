#include "check.h"
#include <spawn.h>
#include <sys/auxv.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/utsname.h>

static volatile int value;

static int has_handler(int signal, void (*handler)(int)) {
  struct sigaction action;
  return sigaction(signal, 0, &action) == 0 && action.sa_handler == handler;
}

int executed(int argc, char **argv) {
  if (!strcmp(argv[1], "exit")) return atoi(argv[2]);
  if (!strcmp(argv[1], "from a script")) return argc == 4 && strstr(argv[2], "script") && !strcmp(argv[3], "last") ? 4 : 1;
  sigset_t set;
  CHECK(!strcmp(getenv("KEY"), "value") && !strcmp((char *)getauxval(AT_EXECFN), argv[0]));
  CHECK(has_handler(SIGUSR1, SIG_DFL) && has_handler(SIGUSR2, SIG_IGN));
  CHECK(sigpending(&set) == 0 && sigismember(&set, SIGHUP) && alarm(0) > 0);
  CHECK(fcntl(20, F_GETFD) == 0 && fcntl(21, F_GETFD) == -1 && syscall(SYS_gettid) == getpid());
  return 3;
}

CASE(fork_copies_memory) {
  volatile int *shared = shared_page();
  pid_t parent = getpid();
  CHECK(STATUS_OF(value = *shared = 1; _exit(getppid() == parent ? 0x1ff : 0)) == 0xff00);
  CHECK(value == 0 && *shared == 1);
  FAILS(wait(0), ECHILD);
}

CASE(vfork_shares_memory_and_holds_the_parent) {
  pid_t child = vfork();
  if (!child) usleep(1000), value = 1, _exit(0);
  CHECK(value == 1 && status_of(child) == 0);
}

CASE(spawning) {
  pid_t child;
  CHECK(posix_spawn(&child, self, 0, 0, (char *[]){self, "exit", "9", 0}, environ) == 0 && status_of(child) == 9 << 8);
  CHECK(posix_spawn(&child, "/no/such", 0, 0, (char *[]){self, 0}, environ) == ENOENT);
}

static void *execute(void *unused) {
  mask(SIG_BLOCK, SIGHUP);
  raise(SIGHUP);
  execve(self, (char *[]){self, "inspect", 0}, (char *[]){"KEY=value", 0});
  return 0;
}

CASE(what_outlives_exec) {
  signal(SIGUSR1, _exit);
  signal(SIGUSR2, SIG_IGN);
  CHECK(dup2(1, 20) == 20 && dup3(1, 21, O_CLOEXEC) == 21);
  CHECK(STATUS_OF(alarm(100); execute(0)) == 3 << 8);
  CHECK(STATUS_OF(alarm(100); join(start(execute, 0))) == 3 << 8);
  CHECK(STATUS_OF(fexecve(open(self, O_RDONLY), (char *[]){self, "exit", "5", 0}, environ)) == 5 << 8);
}

static void write_file(const char *path, const char *text, int mode) {
  int file = open(path, O_WRONLY | O_CREAT | O_TRUNC, mode);
  CHECK(dprintf(file, "%s", text) >= 0 && fchmod(file, mode) == 0 && close(file) == 0);
}

CASE(scripts_and_refusals) {
  char line[300], *arguments[] = {"ignored", "last", 0};
  snprintf(line, sizeof line, "#! %s  from a script \nrest", self);
  write_file("script", line, 0755);
  CHECK(STATUS_OF(execv("script", arguments)) == 4 << 8);
  write_file("script", "#!script\n", 0755);
  FAILS(execv("script", arguments), ELOOP);
  write_file("script", "#!/no/such\n", 0755);
  FAILS(execv("script", arguments), ENOENT);
  write_file("script", "plain text", 0755);
  FAILS(execv("script", arguments), ENOEXEC);
  write_file("script", line, 0644);
  FAILS(execv("script", arguments), EACCES);
  FAILS(execv(".", arguments), EACCES);
  FAILS(syscall(SYS_execve, self, 16, 0), EFAULT);
  size_t length = 32 * getpagesize();
  FAILS(execv(self, (char *[]){memset(calloc(length + 1, 1), 'x', length), 0}), E2BIG);
  unlink("script");
}

CASE(waiting) {
  siginfo_t info = {.si_pid = 1};
  pid_t child = fork();
  if (!child) for (;;) pause();
  CHECK(waitpid(-1, 0, WNOHANG) == 0 && waitid(P_ALL, 0, &info, WEXITED | WNOHANG) == 0 && info.si_pid == 0);
  FAILS(waitpid(child + 1, 0, 0), ECHILD);
  FAILS(waitid(P_ALL, 0, &info, WNOHANG), EINVAL);
  CHECK(kill(child, SIGTERM) == 0 && waitid(P_PID, child, &info, WEXITED | WNOWAIT) == 0);
  CHECK(info.si_pid == child && info.si_code == CLD_KILLED && info.si_status == SIGTERM);
  CHECK(kill(child, 0) == 0 && status_of(child) == SIGTERM);
  FAILS(kill(child, 0), ESRCH);
}

CASE(ignored_children_leave_no_zombies) {
  signal(SIGCHLD, SIG_IGN);
  if (!fork()) _exit(usleep(1000));
  FAILS(wait(0), ECHILD);
}

CASE(groups_and_sessions) {
  pid_t children[2];
  for (int i = 0; i < 2; i++) {
    if (!(children[i] = fork())) for (;;) pause();
    CHECK(setpgid(children[i], children[0]) == 0 && getpgid(children[i]) == children[0]);
  }
  FAILS(waitpid(0, 0, WNOHANG), ECHILD);
  CHECK(kill(-children[0], SIGINT) == 0 && waitpid(-children[0], 0, 0) > 0 && waitpid(-children[0], 0, 0) > 0);
  FAILS(setpgid(0, children[0]), EPERM);
  CHECK(setsid() == getpid() && getsid(0) == getpid() && getpgrp() == getpid());
  FAILS(setsid(), EPERM);
  FAILS(setpgid(0, 0), EPERM);
}

CASE(orphans_are_adopted_and_told) {
  int status;
  volatile int *is_ready = shared_page();
  CHECK(prctl(PR_SET_CHILD_SUBREAPER, 1) == 0);
  CHECK(STATUS_OF(if (!fork()) for (prctl(PR_SET_PDEATHSIG, SIGUSR1), *is_ready = 1;;) pause();
                  while (!*is_ready) usleep(100)) == 0);
  CHECK(wait(&status) > 0 && status == SIGUSR1);
}

CASE(process_descriptors) {
  enum { PIDFD_SEND_SIGNAL = 424, PIDFD_OPEN = 434, BY_PIDFD = 3 };
  siginfo_t info;
  pid_t child = fork();
  if (!child) for (;;) pause();
  int descriptor = syscall(PIDFD_OPEN, child, 0);
  CHECK(descriptor >= 0 && syscall(PIDFD_SEND_SIGNAL, descriptor, SIGTERM, 0, 0) == 0);
  CHECK(waitid(BY_PIDFD, descriptor, &info, WEXITED) == 0 && info.si_pid == child);
  FAILS(syscall(PIDFD_SEND_SIGNAL, descriptor, SIGTERM, 0, 0), ESRCH);
}

CASE(limits_are_inherited) {
  struct rlimit limit;
  FAILS(setrlimit(RLIMIT_NOFILE, &(struct rlimit){9, 8}), EINVAL);
  FAILS(getrlimit(99, &limit), EINVAL);
  CHECK(setrlimit(RLIMIT_NOFILE, &(struct rlimit){8, 9}) == 0);
  CHECK(STATUS_OF(CHECK(getrlimit(RLIMIT_NOFILE, &limit) == 0 && limit.rlim_cur == 8 && limit.rlim_max == 9)) == 0);
  CHECK(getrlimit(RLIMIT_FSIZE, &limit) == 0 && limit.rlim_max == RLIM_INFINITY);
  CHECK(setpriority(PRIO_PROCESS, 0, 19) == 0 && STATUS_OF(_exit(getpriority(PRIO_PROCESS, 0))) == 19 << 8);
}

CASE(the_machine) {
  struct utsname names;
  CHECK(uname(&names) == 0 && !strcmp(names.sysname, "Linux") && names.release[0] >= '4' && names.machine[0]);
  CHECK(getauxval(AT_PAGESZ) == getpagesize() && getauxval(AT_RANDOM) && getauxval(AT_UID) == getuid());
  FAILS(syscall(499), ENOSYS);
  FAILS(sched_getaffinity(-1, sizeof(cpu_set_t), &(cpu_set_t){0}), ESRCH);
  FAILS(sched_getscheduler(-1), EINVAL);
}

static void *fork_and_leave(void *is_ready) {
  if (!fork()) prctl(PR_SET_PDEATHSIG, SIGTERM), *(volatile int *)is_ready = 1, _exit(sleep(60));
  while (!*(volatile int *)is_ready) usleep(100);
  return 0;
}

CASE(a_parent_is_a_thread) {
  int status;
  join(start(fork_and_leave, shared_page()));
  CHECK(wait(&status) > 0 && status == SIGTERM);
}
