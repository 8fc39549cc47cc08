/* Runs a tiny function, rewrites it in the way that argv[1] names, and runs it again. With a second argument it
   flushes after rewriting. */
#define _GNU_SOURCE
#include <stdint.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>
#define KEEP __attribute__((noipa))
enum { RW = PROT_READ | PROT_WRITE, RX = PROT_READ | PROT_EXEC, PAGE = 4096 };

/* Writes `return value;`. */
KEEP void emit(char *page, uint32_t value) {
#if defined __riscv
  uint32_t code[] = {0x00000513 | value << 20, 0x00008067};
#elif defined __aarch64__
  uint32_t code[] = {0x52800000 | value << 5, 0xd65f03c0};
#elif defined __arm__
  uint32_t code[] = {0xe3a00000 | value, 0xe12fff1e};
#else
  uint32_t code[] = {0xb8 | value << 8, 0xc300};
#endif
  volatile size_t size = sizeof code;
  memcpy(page, code, size);
  asm volatile("" ::: "memory");
}

KEEP int call(char *page) { return ((int (*)(void))page)() + 10; }

int main(int argc, char **argv) {
  int dual = !strcmp(argv[1], "dual"), flip = !strcmp(argv[1], "flip"), file = memfd_create("code", 0);
  if (ftruncate(file, PAGE)) return 1;
  char *code = dual ? mmap(0, PAGE, RX, MAP_SHARED, file, 0)
                    : mmap(0, PAGE, flip ? RW : RW | RX, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  char *writable = dual ? mmap(0, PAGE, RW, MAP_SHARED, file, 0) : code;
  emit(writable, 1);
  if (flip) mprotect(code, PAGE, RX);
  __builtin___clear_cache(code, code + 8);
  int first = call(code);

  if (flip) mprotect(code, PAGE, RW);
  if (!strcmp(argv[1], "data")) writable[8] = 1;
  else if (!strcmp(argv[1], "same")) emit(writable, 1);
  else emit(writable, 2);
  if (flip) mprotect(code, PAGE, RX);
  if (argc > 2) __builtin___clear_cache(code, code + 8);
  printf("%d %d\n", first, call(code));
}
