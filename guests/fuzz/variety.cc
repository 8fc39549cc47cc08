// Much of what a linker must handle, in few bytes: a group, thread-local data, an ifunc, a constructor and an import.
extern "C" int exported(int (*)(void));
extern "C" __attribute__((weak)) int absent(void);

inline __attribute__((noinline)) int ticket() {
  static int last;
  return ++last;
}

__thread int mine = 3;
static char zeros[100];

extern "C" void *choose() { return (void *)ticket; }
#ifndef __riscv
int chosen() __attribute__((ifunc("choose")));
#else
#define chosen ticket
#endif

__attribute__((constructor(200))) static void first() { zeros[mine] = exported(chosen) + (absent ? absent() : 0); }
char *table[] = {zeros, zeros + 9};
