/* Calls generated code that keeps or breaks the calling convention, as argv[1] says. */
#include <setjmp.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>

#if defined __riscv
#define CLOBBER "li s3, 1\n ret"
#define CALL(room) "addi sp, sp, -" #room "\n sd ra, 0(sp)\n jalr a0\n ld ra, 0(sp)\n addi sp, sp, " #room "\n ret"
#define ALIGNED CALL(16)
#define MISALIGNED CALL(8)
#elif defined __aarch64__
#define CLOBBER "mov x21, #1\n ret"
#define ALIGNED "str x30, [sp, #-16]!\n blr x0\n ldr x30, [sp], #16\n ret"
#define MISALIGNED "str x30, [sp, #-8]!\n blr x0\n ldr x30, [sp], #8\n ret"
#elif defined __arm__
#define CLOBBER ".arm\n mov r6, #1\n bx lr"
#define ALIGNED ".arm\n push {r4, lr}\n blx r0\n pop {r4, pc}"
#define MISALIGNED ".arm\n push {lr}\n blx r0\n pop {pc}"
#else
#define CLOBBER "mov $1, %r13\n ret"
#define ALIGNED "push %rax\n call *%rdi\n pop %rcx\n ret"
#define MISALIGNED "call *%rdi\n ret"
#endif

#ifdef __arm__
#define RESTORE_MODE ".thumb\n"
#else
#define RESTORE_MODE
#endif
asm(".pushsection .rodata\n.balign 64\ncodes: " CLOBBER "\n.balign 64\n" ALIGNED "\n.balign 64\n" MISALIGNED
    "\n.balign 64\n" RESTORE_MODE ".popsection");
extern const char codes[] __attribute__((visibility("hidden")));

typedef void Callback(void);
typedef void Thunk(Callback *);
static char *page;
static jmp_buf escape;

static void quiet(void) {}
static void leave(void) { longjmp(escape, 1); }
static void compiled(Callback *callback) { callback(); }

/* One call instruction serves generated and compiled code, also within each other. */
__attribute__((noipa)) static int through(Thunk *thunk, Callback *callback) {
  thunk(callback);
  return 1;
}
static void nest(void) { through(compiled, quiet); }

int main(int argc, char **argv) {
  page = mmap(0, 4096, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  memcpy(page, codes, 192);
  mprotect(page, 4096, PROT_READ | PROT_EXEC);
  if (!strcmp(argv[1], "clobber")) through((Thunk *)page, quiet);
  if (!strcmp(argv[1], "misalign")) through((Thunk *)(page + 128), quiet);
  for (volatile int round = 0; round < 3; round++) {
    if (!setjmp(escape)) through((Thunk *)(page + 64), leave);
    through(compiled, quiet);
    through((Thunk *)(page + 64), nest);
  }
  puts("clean");
}
