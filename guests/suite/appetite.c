/* Ways to make trapbox need memory. The first argument picks one. */
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

/* A jump to the next instruction, so that each is a block of its own, and a return. */
#if defined __aarch64__
enum { JUMP = 0x14000001, RETURN = 0xd65f03c0 };
#elif defined __riscv
enum { JUMP = 0x0040006f, RETURN = 0x00008067 };
#elif defined __arm__
enum { JUMP = 0xeaffffff, RETURN = 0xe12fff1e };
#else
enum { JUMP = 0x00eb9090, RETURN = 0xc3 };
#endif

static void run_blocks(size_t count) {
  uint32_t *code = mmap(0, 4 * count + 4, PROT_READ | PROT_WRITE | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  for (size_t i = 0; i < count; i++) code[i] = JUMP;
  code[count] = RETURN;
  __builtin___clear_cache((char *)code, (char *)(code + count + 1));
  ((void (*)(void))code)();
}

static volatile int sink;
__attribute__((noipa)) static void recurse(void) {
  recurse();
  sink++;
}

static void fill_and_crash(size_t mebibytes) {
  size_t size = mebibytes << 20;
  memset(mmap(0, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0), 1, size);
  ((void (*volatile)(void))0)();
}

int main(int argc, char **argv) {
  if (!strcmp(argv[1], "code")) run_blocks(atol(argv[2]));
  if (!strcmp(argv[1], "stack")) recurse();
  static char text[1 << 16];
  if (!strcmp(argv[1], "output"))
    while (write(1, memset(text, 'x', sizeof text), sizeof text) > 0) {}
  if (!strcmp(argv[1], "data")) fill_and_crash(atol(argv[2]));
  if (!strcmp(argv[1], "children"))
    for (int i = 0; i < 3; i++) fork() ? (void)wait(0) : fill_and_crash(atol(argv[2]));
  return 0;
}
