#include "check.h"
#include <sys/personality.h>
#include <sys/uio.h>

#define RW (PROT_READ | PROT_WRITE)
#define PRIVATE (MAP_PRIVATE | MAP_ANONYMOUS)
#define P ((size_t)getpagesize())

static char *pages(size_t count) {
  char *memory = mmap(0, count * P, RW, PRIVATE, -1, 0);
  CHECK(memory != MAP_FAILED);
  return memory;
}

static int is_mapped(char *page) { return msync(page, P, MS_ASYNC) == 0; }

CASE(mmap_errors) {
  char *page = pages(1);
  FAILS(mmap(0, 0, RW, PRIVATE, -1, 0), EINVAL);
  FAILS(mmap(0, P, RW, MAP_ANONYMOUS, -1, 0), EINVAL);
  FAILS(mmap(0, P, RW, MAP_PRIVATE, 99, 0), EBADF);
  FAILS(mmap(0, -P, RW, PRIVATE, -1, 0), ENOMEM);
  FAILS(mmap(page + 1, P, RW, PRIVATE | MAP_FIXED, -1, 0), EINVAL);
  FAILS(mmap(page, P, RW, PRIVATE | MAP_FIXED_NOREPLACE, -1, 0), EEXIST);
  FAILS(munmap(page + 1, P), EINVAL);
  FAILS(munmap(page, 0), EINVAL);
}

CASE(hints_and_replacement) {
  char *memory = pages(3);
  memset(memory, 1, 3 * P);
  CHECK(mmap(memory, P, RW, PRIVATE, -1, 0) != memory);
  CHECK(mmap(memory + P, 1, RW, PRIVATE | MAP_FIXED, -1, 0) == memory + P && !memory[2 * P - 1] && memory[2 * P]);
  CHECK(munmap(memory + P, P) == 0 && !is_mapped(memory + P) && munmap(memory + P, P) == 0);
  CHECK(mmap(memory + P, P, RW, PRIVATE, -1, 0) == memory + P);
}

CASE(reserving_is_free) {
  size_t size = (size_t)1 << (sizeof size == 8 ? 36 : 30);
  char *memory = mmap(0, size, PROT_NONE, PRIVATE | MAP_NORESERVE, -1, 0);
  CHECK(memory != MAP_FAILED && mprotect(memory + size / 2, P, RW) == 0);
  memory[size / 2] = 1;
  CHECK(STATUS_OF(CHECK(memory[size / 2] == 1)) == 0 && munmap(memory, size) == 0);
}

CASE(mprotect_changes_what_comes_before_a_hole) {
  char *memory = pages(3);
  munmap(memory + P, P);
  FAILS(syscall(SYS_mprotect, memory + 1, P, PROT_READ), EINVAL);
  FAILS(mprotect(memory, P, 0x40), EINVAL);
  FAILS(mprotect(memory, 3 * P, PROT_READ), ENOMEM);
  CHECK(STATUS_OF(*(volatile char *)memory = 1) == SIGSEGV);
  memory[2 * P] = 1;
}

CASE(file_mappings) {
  int file = open(self, O_RDONLY);
  char *shared = mmap(0, P, PROT_READ, MAP_SHARED, file, 0), *copy = mmap(0, 64 << 20, RW, MAP_PRIVATE, file, 0);
  FAILS(mprotect(shared, P, RW), EACCES);
  FAILS(mmap(0, P, RW, MAP_SHARED, file, 0), EACCES);
  copy[1] = 'e';
  CHECK(shared[1] == 'E' && madvise(copy, P, MADV_DONTNEED) == 0 && copy[1] == 'E');
  CHECK(STATUS_OF(_exit(((volatile char *)copy)[63 << 20])) == SIGBUS);
}

CASE(remapping) {
  char *memory = pages(4), *target = pages(4);
  memory[0] = 7;
  FAILS(mremap(memory, P, 2 * P, 0), ENOMEM);
  FAILS(mremap(memory, P, 0, 0), EINVAL);
  FAILS(mremap(memory, P, P, MREMAP_FIXED, target), EINVAL);
  FAILS(mremap(memory, 2 * P, 2 * P, MREMAP_FIXED | MREMAP_MAYMOVE, memory + P), EINVAL);
  CHECK(mremap(memory, 4 * P, P, 0) == memory && !is_mapped(memory + P));
  FAILS(mremap(memory + P, P, 2 * P, MREMAP_MAYMOVE), EFAULT);
  CHECK(mremap(memory, P, 2 * P, 0) == memory && memory[P] == 0);
  CHECK(mremap(memory, 2 * P, 3 * P, MREMAP_FIXED | MREMAP_MAYMOVE, target) == target && !is_mapped(memory));
  char *moved = mremap(target, P, 100 * P, MREMAP_MAYMOVE);
  CHECK(moved != MAP_FAILED && moved[0] == 7 && moved[99 * P] == 0 && !is_mapped(target) && is_mapped(target + P));
  volatile char *shared = shared_page(), *twin = mremap((char *)shared, 0, P, MREMAP_MAYMOVE);
  shared[3] = 3;
  CHECK(twin != shared && twin[3] == 3);
}

CASE(advice) {
  volatile char *memory = pages(3), *shared = shared_page();
  char *start = (char *)memory;
  memory[0] = memory[P] = memory[2 * P] = shared[0] = 1;
  CHECK(madvise(start, P, MADV_WIPEONFORK) == 0 && madvise(start + P, P, MADV_DONTFORK) == 0);
  CHECK(STATUS_OF(CHECK(!memory[0] && !is_mapped(start + P) && memory[2 * P])) == 0);
  FAILS(madvise(start, P, 77), EINVAL);
  munmap(start + P, P);
  FAILS(madvise(start, 3 * P, MADV_DONTNEED), ENOMEM);
  CHECK(!memory[0] && !memory[2 * P]);
  CHECK(madvise((char *)shared, P, MADV_DONTNEED) == 0 && shared[0]);
  CHECK(madvise((char *)shared, P, MADV_REMOVE) == 0 && !shared[0]);
}

CASE(residency) {
  unsigned char resident[3];
  char *memory = pages(3);
  memory[P] = 1;
  CHECK(mincore(memory, 3 * P, resident) == 0 && !(resident[0] & 1) && resident[1] & 1 && !(resident[2] & 1));
  munmap(memory, P);
  FAILS(mincore(memory, 3 * P, resident), ENOMEM);
}

CASE(the_break) {
  long start = (syscall(SYS_brk, 0) + P - 1) / P * P;
  CHECK(syscall(SYS_brk, start + 10) == start + 10 && syscall(SYS_brk, 1) == start + 10);
  *(volatile char *)start = 1;
  CHECK(syscall(SYS_brk, start) == start && syscall(SYS_brk, start + 1) == start + 1 && !*(volatile char *)start);
  CHECK(mmap((char *)start + 4 * P, P, RW, PRIVATE | MAP_FIXED, -1, 0) && syscall(SYS_brk, start + 8 * P) == start + 1);
}

CASE(a_limit_on_the_address_space) {
  CHECK(setrlimit(RLIMIT_AS, &(struct rlimit){256 << 20, 256 << 20}) == 0);
  FAILS(mmap(0, 256 << 20, PROT_NONE, PRIVATE, -1, 0), ENOMEM);
  pages(16);
}

static int descend(int depth) {
  volatile char frame[1 << 16];
  frame[0] = 0;
  return depth ? descend(depth - 1) + frame[0] : 0;
}

CASE(the_stack_follows_a_raised_limit) {
  struct rlimit limit;
  getrlimit(RLIMIT_STACK, &limit);
  limit.rlim_cur = 32 << 20;
  CHECK(setrlimit(RLIMIT_STACK, &limit) == 0 && descend(400) == 0);
}

CASE(the_stack_follows_a_lowered_limit) {
  struct rlimit limit;
  getrlimit(RLIMIT_STACK, &limit);
  limit.rlim_cur = 1 << 20;
  CHECK(setrlimit(RLIMIT_STACK, &limit) == 0 && descend(8) == 0);
  CHECK(STATUS_OF(descend(32)) == SIGSEGV);
}

CASE(the_stack_knows_its_bounds) {
  pthread_attr_t attributes;
  size_t size;
  void *base;
  CHECK(pthread_getattr_np(pthread_self(), &attributes) == 0 && pthread_attr_getstack(&attributes, &base, &size) == 0);
  CHECK((size_t)((char *)&size - (char *)base) < size);
}

CASE(a_mapping_grows_down_until_it_nears_another) {
  long size = getpagesize();
  char *below = map_zeros((32 << 20) / size, PROT_READ, 0), *top = below + (31 << 20);
  CHECK(munmap(below + size, (32 << 20) - size) == 0);
  int flags = MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED | MAP_GROWSDOWN;
  CHECK(mmap(top, size, PROT_READ | PROT_WRITE, flags, -1, 0) == top);
  ((volatile char *)top)[-3 * size] = 1;
  CHECK(msync(top - 3 * size, 4 * size, MS_ASYNC) == 0);
  FAILS(msync(top - 4 * size, size, MS_ASYNC), ENOMEM);
  CHECK(mmap(below + (2 << 20), size, PROT_READ, flags, -1, 0) != MAP_FAILED && ((volatile char *)below)[(2 << 20) - 1] == 0);
  CHECK(STATUS_OF(_exit(((volatile char *)below)[2 * size])) == SIGSEGV);
}

// Only RISC-V always has pages that can be executed and not read. The others need an extension.
#ifdef __riscv
CASE(execution_does_not_imply_reading) {
  volatile uint16_t *code = (void *)map_zeros(1, PROT_READ | PROT_WRITE, 0);
  *code = 0x8082; // ret
  CHECK(mprotect((void *)code, 1, PROT_EXEC) == 0);
  ((void (*)(void))code)();
  CHECK(STATUS_OF(((void (*)(void))code)(); _exit(*code)) == SIGSEGV);
}
#endif

CASE(reading_may_imply_execution) {
  char line[200], *start;
  CHECK(personality(READ_IMPLIES_EXEC) != -1 && (start = map_zeros(1, PROT_READ, 0)));
  FILE *maps = fopen("/proc/self/maps", "r");
  while (CHECK(fgets(line, sizeof line, maps)), strtoul(strchr(line, '-') + 1, 0, 16) <= (unsigned long)start) {}
  CHECK(strstr(line, " r-xp "));
}

CASE(the_peak_size_never_falls) {
  struct rusage usage;
  char *start = memset(map_zeros((8 << 20) / getpagesize(), PROT_READ | PROT_WRITE, 0), 1, 8 << 20);
  CHECK(munmap(start, 8 << 20) == 0 && getrusage(RUSAGE_SELF, &usage) == 0 && usage.ru_maxrss > 6 << 10);
}
