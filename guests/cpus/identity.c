// Prints what tells one CPU model from another: MIDR and the support for FEAT_LSE2, or CPUID's signature.
#include <stdio.h>

#if defined(__aarch64__)
#include <sys/auxv.h>

int main(void) {
    unsigned long midr, mmfr2;
    __asm__("mrs %0, midr_el1" : "=r"(midr));
    __asm__("mrs %0, id_aa64mmfr2_el1" : "=r"(mmfr2));
    printf("midr %lx, AT %lu, uscat %d\n", midr, mmfr2 >> 32 & 15, !!(getauxval(AT_HWCAP) & HWCAP_USCAT));
}
#else
#include <cpuid.h>

int main(void) {
    unsigned eax, ebx, ecx, edx;
    __cpuid(1, eax, ebx, ecx, edx);
    printf("signature %x\n", eax);
}
#endif
