// What Linux refuses, and with which error where two would fit.
#include "check.h"
#include <linux/futex.h>
#include <linux/membarrier.h>
#include <sys/prctl.h>
#include <sys/random.h>
#include <sys/uio.h>

enum { NOBODY = 0x3ffffff0, RW = PROT_READ | PROT_WRITE };

CASE(a_target_is_found_before_the_signal_is_checked) {
  FAILS(kill(NOBODY, 65), ESRCH);
  FAILS(syscall(SYS_tgkill, getpid(), NOBODY, 65), ESRCH);
  FAILS(syscall(SYS_rt_tgsigqueueinfo, 0, NOBODY, 0, &(siginfo_t){0}), EINVAL);
  FAILS(syscall(SYS_rt_sigqueueinfo, NOBODY, 0, &(siginfo_t){0}), EPERM);
  int pidfd = syscall(SYS_pidfd_open, getpid(), 0);
  FAILS(syscall(SYS_pidfd_send_signal, pidfd, SIGURG, &(siginfo_t){.si_signo = SIGWINCH}, 0), EINVAL);
}

CASE(a_folder_of_proc_stands_for_its_process) {
  CHECK(STATUS_OF(syscall(SYS_pidfd_send_signal, open("/proc/self", O_RDONLY), SIGTERM, 0, 0)) == SIGTERM);
  FAILS(syscall(SYS_pidfd_send_signal, open("/proc", O_RDONLY), 0, 0, 0), EBADF);
}

CASE(a_zombie_still_has_its_attributes) {
  siginfo_t info;
  cpu_set_t set;
  pid_t child = fork();
  if (!child) _exit(0);
  CHECK(waitid(P_PID, child, &info, WEXITED | WNOWAIT) == 0);
  CHECK(sched_getscheduler(child) >= 0 && sched_getaffinity(child, sizeof set, &set) == 0);
  CHECK(status_of(child) == 0);
  FAILS(sched_getscheduler(child), ESRCH);
}

CASE(a_failed_wait_clears_its_result) {
  siginfo_t info = {.si_pid = 1};
  FAILS(waitid(P_ALL, 0, &info, WEXITED), ECHILD);
  CHECK(info.si_pid == 0);
}

CASE(scheduling) {
  struct sched_param none = {0};
  drop_privileges();
  CHECK(sched_setscheduler(0, SCHED_BATCH | SCHED_RESET_ON_FORK, &none) == 0);
  CHECK(sched_getscheduler(0) == (SCHED_BATCH | SCHED_RESET_ON_FORK));
  FAILS(sched_setscheduler(0, SCHED_BATCH, &none), EPERM);
  CHECK(STATUS_OF(_exit(sched_getscheduler(0) != SCHED_BATCH)) == 0 && sched_get_priority_max(SCHED_DEADLINE) == 0);
  FAILS(syscall(SYS_sched_setattr, 0, (uint32_t[16]){47}, 0), E2BIG);
  FAILS(syscall(SYS_sched_setattr, 0, (uint32_t[16]){48, 0, 1 << 20}, 0), EINVAL);
}

CASE(a_barrier_needs_registration) {
  FAILS(syscall(SYS_membarrier, MEMBARRIER_CMD_PRIVATE_EXPEDITED, 0, 0), EPERM);
  CHECK(syscall(SYS_membarrier, MEMBARRIER_CMD_REGISTER_PRIVATE_EXPEDITED, 0, 0) == 0);
  CHECK(STATUS_OF(_exit(syscall(SYS_membarrier, MEMBARRIER_CMD_PRIVATE_EXPEDITED, 0, 0))) == 0);
}

CASE(a_shared_futex_needs_a_page_that_can_change) {
  char *none = map_zeros(1, PROT_NONE, 0), *constant = map_zeros(1, PROT_READ, 0);
  FAILS(syscall(SYS_futex, none, FUTEX_WAKE, 1), EFAULT);
  FAILS(syscall(SYS_futex, constant, FUTEX_WAIT, 0, 0), EFAULT);
  FAILS(syscall(SYS_futex, -65536L, FUTEX_WAKE_PRIVATE, 1), EFAULT);
  CHECK(syscall(SYS_futex, none, FUTEX_WAKE_PRIVATE, 1) == 0);
}

CASE(mappings) {
  long size = getpagesize();
  char *start = map_zeros(2, RW, 0);
  FAILS(mmap(0, size, PROT_READ, MAP_PRIVATE | MAP_GROWSDOWN, open(self, O_RDONLY), 0), EINVAL);
  FAILS(mprotect(start, 0, PROT_GROWSDOWN | PROT_GROWSUP), EINVAL);
  FAILS(syscall(SYS_mremap, start, size, size, MREMAP_MAYMOVE | MREMAP_DONTUNMAP, start + size + 1), EINVAL);
  FAILS(mlock(map_zeros(1, PROT_NONE, 0), 1), ENOMEM);
  CHECK(munmap(start + size, size) == 0 && syscall(SYS_getrandom, start + size - 4, 300, 0) == 4);
  CHECK(process_vm_readv(NOBODY, 0, 0, 0, 0, 0) == 0);
  FAILS(process_vm_readv(getpid(), &(struct iovec){start, -1}, 1, &(struct iovec){start, 1}, 1, 0), EINVAL);
}

CASE(locked_memory) {
  long size = getpagesize();
  char *start = map_zeros(3, RW, 0);
  unsigned char resident[2];
  drop_privileges();
  CHECK(setrlimit(RLIMIT_MEMLOCK, &(struct rlimit){2 * size, 2 * size}) == 0);
  CHECK(mlock(start + 1, size) == 0 && mlock(start, 1) == 0);
  CHECK(mincore(start + size, 2 * size, resident) == 0 && resident[0] & 1 && !(resident[1] & 1));
  FAILS(mlock(start + 2 * size, 1), ENOMEM);
  FAILS(mmap(0, size, RW, MAP_PRIVATE | MAP_ANONYMOUS | MAP_LOCKED, -1, 0), EAGAIN);
  FAILS(madvise(start, size, MADV_DONTNEED), EINVAL);
  FAILS(msync(start, size, MS_INVALIDATE), EBUSY);
  CHECK(STATUS_OF(_exit(madvise(start, size, MADV_DONTNEED))) == 0);
  CHECK(munlock(start, 1) == 0 && mlock(start + 2 * size, 1) == 0);
  CHECK(munlockall() == 0 && madvise(start, 3 * size, MADV_DONTNEED) == 0);
}

CASE(attributes) {
  struct { uint32_t version; int pid; } header = {0x20080522, NOBODY};
  FAILS(syscall(SYS_capget, &header, (char[24]){0}), ESRCH);
  FAILS(prctl(PR_SET_NO_NEW_PRIVS, 1, 1, 0, 0), EINVAL);
  CHECK(prctl(PR_CAP_AMBIENT, PR_CAP_AMBIENT_CLEAR_ALL, 0, 0, 0) == 0);
  FAILS(syscall(SYS_prlimit64, NOBODY, RLIMIT_CORE, 8, 0), EFAULT);
  FAILS(clock_settime(CLOCK_MONOTONIC, &MILLISECONDS(1)), EINVAL);
  FAILS(syscall(SYS_clone, CLONE_NEWNS | CLONE_FS, 0, 0, 0, 0), EINVAL);
}
