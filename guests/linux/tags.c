// aarch64's tagged pointers in syscalls, as Linux's Documentation/arch/arm64/tagged-address-abi.rst has them.
#include "check.h"
#include <linux/futex.h>
#include <sys/prctl.h>
#include <sys/uio.h>

#define TAGGED(pointer) ((void *)((uintptr_t)(pointer) | 0x2aUL << 56))

static char text[] = "text";

static int ask(long on) { return prctl(PR_SET_TAGGED_ADDR_CTRL, on, 0, 0, 0); }

static int is_on(void) { return prctl(PR_GET_TAGGED_ADDR_CTRL, 0, 0, 0, 0); }

static void *passes_tags(void *unused) { return (void *)(long)(access(TAGGED("/"), F_OK) == 0); }

static void *turn_on(void *unused) { return (void *)(long)ask(1); }

CASE(tags_are_refused_at_first) {
  int null = open("/dev/null", O_RDWR), word = 0;
  CHECK(is_on() == 0);
  FAILS(access(TAGGED("/"), F_OK), EFAULT);
  FAILS(write(null, TAGGED(text), 4), EFAULT);
  FAILS(read(null, TAGGED(text), 4), EFAULT);
  FAILS(writev(null, &(struct iovec){TAGGED(text), 4}, 1), EFAULT);
  FAILS(syscall(SYS_getrandom, TAGGED(text), 4, 0), EFAULT);
  FAILS(syscall(SYS_futex, TAGGED(&word), FUTEX_WAKE_PRIVATE, 1), EFAULT);
}

CASE(a_thread_may_ask_for_them) {
  int ends[2], word = 0;
  char copy[5] = "";
  CHECK(ask(1) == 0 && is_on() == 1 && pipe(TAGGED(ends)) == 0);
  CHECK(write(ends[1], TAGGED(text), 4) == 4 && read(ends[0], TAGGED(copy), 4) == 4 && !strcmp(copy, text));
  CHECK(syscall(SYS_futex, TAGGED(&word), FUTEX_WAKE_PRIVATE, 1) == 0);
  CHECK(ask(0) == 0 && !passes_tags(0));
}

CASE(other_arguments_are_refused) {
  FAILS(ask(2), EINVAL);
  FAILS(prctl(PR_SET_TAGGED_ADDR_CTRL, 1, 1, 0, 0), EINVAL);
  FAILS(prctl(PR_GET_TAGGED_ADDR_CTRL, 1, 0, 0, 0), EINVAL);
}

CASE(the_setting_belongs_to_a_thread_and_ends_at_exec) {
  CHECK(join(start(turn_on, 0)) == 0 && !passes_tags(0));
  CHECK(ask(1) == 0 && join(start(passes_tags, 0)));
  CHECK(STATUS_OF(CHECK(passes_tags(0))) == 0);
  CHECK(STATUS_OF(execl(self, self, "tags_are_refused_at_first", (char *)0); _exit(1)) == 0);
}

CASE(addresses_that_name_mappings_may_always_be_tagged) {
  long size = getpagesize();
  char *pages = map_zeros(2, PROT_READ, 0), copy[4];
  unsigned char is_resident;
  CHECK(mprotect(TAGGED(pages), size, PROT_READ | PROT_WRITE) == 0 && madvise(TAGGED(pages), size, MADV_DONTNEED) == 0);
  CHECK(msync(TAGGED(pages), size, MS_SYNC) == 0 && mincore(TAGGED(pages), size, &is_resident) == 0);
  CHECK(mlock(TAGGED(pages), size) == 0 && munlock(TAGGED(pages), size) == 0);
  CHECK(mremap(TAGGED(pages), 2 * size, size, 0) == pages && munmap(TAGGED(pages), size) == 0);
  CHECK(process_vm_readv(getpid(), &(struct iovec){copy, 4}, 1, &(struct iovec){TAGGED(text), 4}, 1, 0) == 4);
  FAILS(process_vm_readv(getpid(), &(struct iovec){TAGGED(copy), 4}, 1, &(struct iovec){text, 4}, 1, 0), EFAULT);
}

CASE(addresses_of_new_mappings_never_are) {
  char *hint = (char *)0x70000000;
  CHECK(ask(1) == 0);
  FAILS(mmap(TAGGED(hint), 1, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0), ENOMEM);
  CHECK(mmap(TAGGED(hint), 1, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0) != hint);
  CHECK(mmap(hint, 1, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0) == hint);
}
