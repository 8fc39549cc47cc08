// Makes the access that the first argument names, at the second argument's offset from an aligned address. Then prints
// what it has loaded, and the first bytes of the data.
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static unsigned char data[64] __attribute__((aligned(64)));
static const unsigned char constants[16] __attribute__((aligned(16))) = {1};

// The operands are %0, a result, and %1, the address. Each access is made twice.
#define ACCESS(name, code, ...)                 \
    if (!strcmp(argv[1], name))                 \
        for (int round = 0; round < 2; round++) \
            __asm__ volatile(code : "+&r"(result) : "r"(address) : "memory", "cc" __VA_OPT__(, ) __VA_ARGS__)

int main(int argc, char **argv) {
    for (int i = 0; i < 64; i++)
        data[i] = i;
    const unsigned char *address = !strcmp(argv[2], "read-only") ? constants : data + atoi(argv[2]);
    unsigned long result = 0;
#if defined(__aarch64__)
    ACCESS("sp", "str x0, [sp, #-8]!; ldr x0, [sp], #8", "x0");
    ACCESS("ldar", "ldar %0, [%1]");
    ACCESS("stlr", "stlr %w0, [%1]");
    ACCESS("stxr", "stxr %w0, xzr, [%1]");
    ACCESS("exclusive", "1: ldxr %0, [%1]; add %0, %0, #1; stxr w9, %0, [%1]; cbnz w9, 1b", "x9");
    ACCESS("ldadd", ".arch_extension lse; mov x9, #1; ldadd x9, %0, [%1]", "x9");
#elif defined(__arm__)
    ACCESS("ldrd", "ldrd r2, r3, [%1]; mov %0, r3", "r2", "r3");
    ACCESS("stm", "mov r2, #0; mov r3, #0; mov %0, %1; stm %0!, {r2, r3}; sub %0, %1", "r2", "r3");
    ACCESS("vldr", "vldr d0, [%1]", "d0");
    ACCESS("vld1", ".fpu neon\n vld1.8 {d0, d1}, [%1:128]", "d0", "d1");
    ACCESS("vldr-taken", "cmp %0, #0; it eq; vldreq d0, [%1]", "d0");
    ACCESS("vldr-skipped", "cmp %0, #0; it ne; vldrne d0, [%1]", "d0");
    ACCESS("vldr-computed", "cmp %0, #0; itt eq; addeq r2, %1, #1; vldreq d0, [r2]", "r2", "d0");
    ACCESS("vstr-computed", "movs r2, #1; add r2, %1; adds r2, #1; vstr d0, [r2]", "r2");
#elif defined(__riscv)
    ACCESS("sc", "sc.d %0, zero, (%1)");
#else
    ACCESS("movaps", "movaps (%1), %%xmm0", "xmm0");
    ACCESS("paddd", "lea 8(%1), %%rax; paddd (%%rax), %%xmm0", "rax", "xmm0");
    ACCESS("movups", "movups (%1), %%xmm0; movq %%xmm0, %0", "xmm0");
#endif
    printf("%lx ", result);
    for (int i = 0; i < 10; i++)
        printf("%02x", data[i]);
}
