/* Faults that look like one of another kind, on every architecture. */
#include <pthread.h>
#include <signal.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <ucontext.h>
#define KEEP __attribute__((noipa))
#define PAGE 4096
#define RW (PROT_READ | PROT_WRITE)
#define RX (PROT_READ | PROT_EXEC)

/* Code to copy: NAME to NAME_end. On arm it is ARM, not Thumb. */
#define CODE(name, text) \
  asm(".section .rodata\n.balign 8\n" ENTER #name ":\n" text "\n" #name "_end:\n" LEAVE ".text\n"); \
  extern const char name[] __attribute__((visibility("hidden"))), name##_end[] __attribute__((visibility("hidden")));
#if defined __arm__
#define ENTER ".arm\n"
#define LEAVE ".thumb\n"
#else
#define ENTER ""
#define LEAVE ""
#endif
#if defined __riscv
CODE(calls_argument, "addi sp,sp,-16\n sd ra,8(sp)\n jalr a0\n ld ra,8(sp)\n addi sp,sp,16\n ret")
CODE(counts, ".rept 12\n addi a0,a0,100\n .endr\n ret")
CODE(traps, ".rept 4\n addi a0,a0,100\n .endr\n ebreak\n ret")
#elif defined __aarch64__
CODE(calls_argument, "stp x29,x30,[sp,#-16]!\n blr x0\n ldp x29,x30,[sp],#16\n ret")
CODE(counts, ".rept 12\n add x0,x0,#100\n .endr\n ret")
CODE(traps, ".rept 4\n add x0,x0,#100\n .endr\n brk #1\n ret")
#elif defined __arm__
CODE(calls_argument, "push {r4,lr}\n blx r0\n pop {r4,pc}")
CODE(counts, ".rept 12\n add r0,r0,#100\n .endr\n bx lr")
CODE(traps, ".rept 4\n add r0,r0,#100\n .endr\n udf #1\n bx lr")
#else
CODE(calls_argument, "push %rbp\n call *%rdi\n pop %rbp\n ret")
CODE(counts, ".rept 12\n add $100,%rax\n .endr\n ret")
CODE(traps, ".rept 4\n add $100,%rax\n .endr\n ud2\n ret")
#endif

char *volatile nowhere, *volatile page;
static char array[PAGE] __attribute__((aligned(PAGE))) = {1};

KEEP char *map(size_t size, int prot) { return mmap(0, size, prot, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0); }
KEEP void store(volatile char *place) { *place = 1; }
KEEP int dispatch(void *target, void *argument) { return ((int (*)(void *))target)(argument) + 1; }
KEEP char *copy(char *place, const char *start, const char *end) {
  memcpy(place, start, end - start);
  __builtin___clear_cache(place, place + (end - start));
  return place;
}
#define EMIT(place, name) copy(place, name, name##_end)

/* The names are those of no runtime. */
KEEP void terminate_worker(void) { abort(); }
KEEP void panic(void) { abort(); }
KEEP void double_free(void) { page = malloc(8); free(page); free(page); nowhere = 0; }

/* The return address is right, but the callback has taken away the right to execute it. */
KEEP void patch(void) { mprotect(page, PAGE, RW); }
KEEP void return_to_writable(void) { dispatch(EMIT(page = map(PAGE, RW | RX), calls_argument), patch); }

KEEP __attribute__((section("patched"), aligned(PAGE))) int victim(void) { return 1; }
asm(".section patched,\"ax\"\n.balign 4096\n.text");
KEEP void patched_function(void) {
  mprotect((void *)((uintptr_t)victim & -PAGE), PAGE, RW);
  dispatch(victim, 0);
}

KEEP void protected_variable(void) { mprotect(array, PAGE, PROT_READ); store(array); }

/* A thread's stack ends just below a guard page that is not its own. */
KEEP void *touch(void *guard) { store(guard); return 0; }
KEEP void guard_above_stack(void) {
  char *stack = map(66 * PAGE, RW);
  pthread_t thread;
  pthread_attr_t attributes;
  mprotect(stack + 64 * PAGE, PAGE, PROT_NONE);
  pthread_attr_init(&attributes);
  pthread_attr_setstack(&attributes, stack, 64 * PAGE);
  pthread_create(&thread, &attributes, touch, stack + 64 * PAGE);
  pthread_join(thread, 0);
}

/* The code ran well, and was wiped afterwards. */
KEEP void wiped_code(void) {
  volatile uint64_t *code = (void *)EMIT(map(PAGE, RW | RX), counts);
  dispatch((void *)code, 0);
  for (int i = 0; i < 8; i++) code[i] = 0;
  store(nowhere);
}

KEEP void across_mappings(void) {
  char *pages = map(2 * PAGE, RW | RX), *code = EMIT(pages + PAGE - 8, traps);
  mprotect(pages, PAGE, RX);
  dispatch(code, 0);
}

KEEP void code_in_array(void) { mprotect(array, PAGE, RW | RX); dispatch(EMIT(array, traps), 0); }
KEEP void code_on_stack(void) { _Alignas(8) char code[64]; dispatch(EMIT(code, counts), 0); }
KEEP void wild_pointer(void) { store((char *)(uintptr_t)0x4141414141414141); }
KEEP void before_null(void) { store(nowhere - 8); }

KEEP void on_signal(int number) { _Exit(number); }
KEEP int recurse(int depth) { volatile char pad[256]; pad[0] = depth; return recurse(depth + 1) + pad[0]; }
KEEP void overflow_with_handler(void) { signal(SIGSEGV, on_signal); recurse(0); }

/* The stack is not the main one, and has a hole below it and no guard. */
KEEP void coroutine(void) { recurse(0); }
KEEP void overflow_in_coroutine(void) {
  ucontext_t context;
  getcontext(&context);
  context.uc_stack = (stack_t){.ss_sp = map(32 * PAGE, RW) + 2 * PAGE, .ss_size = 30 * PAGE};
  munmap((char *)context.uc_stack.ss_sp - 2 * PAGE, 2 * PAGE);
  makecontext(&context, coroutine, 0);
  setcontext(&context);
}

/* Constants share their pages with code, but on x86_64. This one starts with a load from 0 on riscv64 and aarch64. */
KEEP void string_call(void) {
#if defined __riscv
  dispatch("\x03\x35\0\0\xff\xff\xff\xff", 0);
#else
  dispatch("\0\0\x40\xf9\xff\xff\xff\xff", 0);
#endif
}

#if defined __arm__
CODE(switches_to_thumb, "push {r4,lr}\n blx 1f\n pop {r4,pc}\n .thumb\n 1: movs r1,#0\n ldr r0,[r1]\n bx lr\n .balign 4")
KEEP void both_modes(void) { dispatch(EMIT(map(PAGE, RW | RX), switches_to_thumb), 0); }
/* Read as Thumb, the first word is `b .`. */
CODE(loops_as_thumb, ".inst 0xe3a0e7fe\n add r0,r0,#1\n bx lr")
KEEP void endless_in_wrong_mode(void) { dispatch(EMIT(map(PAGE, RW | RX), loops_as_thumb) + 1, 0); }
#endif

#define CASE(name) {#name, name}
static const struct { const char *name; void (*run)(void); } cases[] = {
    CASE(terminate_worker), CASE(panic), CASE(double_free), CASE(return_to_writable), CASE(patched_function),
    CASE(protected_variable), CASE(guard_above_stack), CASE(wiped_code), CASE(across_mappings), CASE(code_in_array),
    CASE(code_on_stack), CASE(wild_pointer), CASE(before_null), CASE(overflow_with_handler),
    CASE(overflow_in_coroutine), CASE(string_call),
#if defined __arm__
    CASE(both_modes), CASE(endless_in_wrong_mode),
#endif
};

int main(int argc, char **argv) {
  for (size_t i = 0; i < sizeof cases / sizeof *cases; i++)
    if (!strcmp(argv[1], cases[i].name)) cases[i].run();
  return 0;
}
