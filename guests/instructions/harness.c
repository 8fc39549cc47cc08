// Runs single instructions for tests/trapbox/real/instructions. It reads a page image and then cases from standard
// input, and writes what each case did to standard output.
//
// A case is entered by returning from a signal handler, and always ends in the next signal: traps lie all around the
// instruction. It may have changed any register, so this uses no libc, no thread pointer and no stack but its own.
#define _GNU_SOURCE
#include <signal.h>
#include <stdint.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <ucontext.h>

#define CODE 0x23450000
#define SLOT (CODE + 0x800)
#define DATA 0x34560000
#define DATA_WORDS 1024

struct state {
    uint64_t gpr[32], pc, flags, fp_control, fp_status, vector[64], x87[16], x87_control, x87_status, x87_in_use;
};

// With room to spare: riscv64 has no restorer, and takes that field for its mask.
struct kernel_action {
    void (*handler)(int, siginfo_t *, void *);
    unsigned long flags;
    void (*restorer)(void);
    uint32_t mask[2];
};

#if defined(__riscv)
#include "riscv64.h"
#elif defined(__aarch64__)
#include "aarch64.h"
#elif defined(__arm__)
#include "arm.h"
#else
#include "x86_64.h"
#endif

static struct {
    struct state state;
    uint8_t code[16];
} input;

static struct {
    struct state state;
    uint64_t signal, code, address, first_change, first_changed_value, change_hash;
} output;

static uint64_t image[DATA_WORDS];
static char stack[1 << 16] __attribute__((aligned(64)));
static int is_running;
static long first_stack;

static void transfer(long call, long file, void *buffer, long length) {
    for (long done = 0, count; done < length; done += count)
        if ((count = kernel(call, file, (long)buffer + done, length - done, 0, 0, 0)) <= 0)
            kernel(SYS_exit, count != 0, 0, 0, 0, 0, 0);
}

static void undo_stores(void) {
    uint64_t *data = (uint64_t *)DATA;
    output.first_change = output.first_changed_value = output.change_hash = 0;
    for (int i = DATA_WORDS - 1; i >= 0; i--)
        if (data[i] != image[i]) {
            output.first_change = DATA + 8 * i;
            output.first_changed_value = data[i];
            output.change_hash = (output.change_hash ^ output.change_hash >> 29 ^ data[i]) * 0x9e3779b97f4a7c15 + i;
            data[i] = image[i];
        }
}

static void on_signal(int signal, siginfo_t *info, void *context) {
    settle();
    undo_stores();
    if (is_running) {
        save(&output.state, context);
        output.signal = signal;
        output.code = info->si_code;
        output.address = (uintptr_t)info->si_addr;
        transfer(SYS_write, 1, &output, sizeof output);
    }
    // Operands could hit the first stack, which each kernel puts elsewhere.
    for (long offset = -0x40000; !is_running && offset <= 0; offset += 4096)
        kernel(SYS_munmap, first_stack + offset, 4096, 0, 0, 0, 0);
    is_running = 1;
    transfer(SYS_read, 0, &input, sizeof input);
    kernel(SYS_mprotect, CODE, 4096, PROT_READ | PROT_WRITE, 0, 0, 0);
    for (int i = 0; i < 16; i++)
        ((volatile uint8_t *)SLOT)[i] = input.code[i];
    kernel(SYS_mprotect, CODE, 4096, PROT_READ | PROT_EXEC, 0, 0, 0);
    flush();
    load(&input.state, context);
}

void _start(void) {
    long flags = MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED;
    first_stack = (long)&flags & -4096;
    kernel(MAP, CODE, 4096, PROT_READ | PROT_WRITE, flags, -1, 0);
    kernel(MAP, DATA, sizeof image, PROT_READ | PROT_WRITE, flags, -1, 0);
    for (int i = 0; i < 1024; i++)
        ((volatile uint32_t *)CODE)[i] = TRAPS;
    transfer(SYS_read, 0, image, sizeof image);

    static stack_t alternate = {.ss_sp = stack, .ss_size = sizeof stack};
    static struct kernel_action action = {.handler = on_signal, .flags = SA_SIGINFO | SA_ONSTACK | RESTORER};
    static const int signals[] = {SIGILL, SIGTRAP, SIGBUS, SIGFPE, SIGSEGV};
    kernel(SYS_sigaltstack, (long)&alternate, 0, 0, 0, 0, 0);
    for (unsigned i = 0; i < sizeof signals / sizeof *signals; i++)
        kernel(SYS_rt_sigaction, signals[i], (long)&action, 0, 8, 0, 0);
    __builtin_trap();
}
