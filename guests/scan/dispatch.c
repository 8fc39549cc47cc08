/* Uses an extension that the oldest profile lacks: twice unguarded, and in the variant of an ifunc. */
#if defined __x86_64__
#define NEWER "vpaddd %ymm0, %ymm1, %ymm2"
#elif defined __aarch64__
#define NEWER ".inst 0xb8e10000" /* ldaddal */
#elif defined __arm__
#define NEWER ".fpu neon\n vadd.i32 q0, q0, q1"
#else
#define NEWER ".option push\n .option arch, +zba\n sh3add a0, a0, a1\n .option pop"
#endif

volatile int has_newer;

__attribute__((noipa)) void unguarded(void) { asm volatile(NEWER "\n" NEWER); }
__attribute__((noipa)) static void newer_variant(void) { asm volatile(NEWER); }
__attribute__((noipa)) static void older_variant(void) { has_newer = 0; }
static void (*resolve(void))(void) { return has_newer ? newer_variant : older_variant; }
void chosen(void) __attribute__((ifunc("resolve")));

/* On Arm the constant goes into a literal pool, where it reads as a NEON instruction. */
__attribute__((noipa)) int constant(void) { return has_newer + 0x0842ef20; }

int main(void) {
  chosen();
  return __atomic_add_fetch(&has_newer, constant(), __ATOMIC_SEQ_CST);
}
