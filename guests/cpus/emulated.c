/* Runs the instructions that trapbox emulates by itself over edge cases, and prints a checksum for each. */
#include <stdint.h>
#include <stdio.h>

static const uint64_t VALUES[] = {
    0, 1, 2, 31, 32, 63, 64, 0x2008, 0x4000, 0xff, 0x8000, 0x7fffffff, 0x80000000, 0xffffffff, -1, -2,
    0x0123456789abcdef, 0x8000000000000000, 0x7ff0000000000001, 0x7ff8000000000000, 0xfff0000000000000,
    0x4004000000000000, 0xc1e0000000100000, 0x40effe0000000000, 0x3f0ffe0000000000, 0x3f0ffc0000000000,
    0x3e60000000000000, 0x43f0000000000001, 0xffffffff3fc00000, 0xffffffff7f800001, 0xffffffffc77ff000,
    0xffffffff33000001, 0xffffffffffff0001, 0xffffffffffff7c01, 0xffffffffffffbc01};
enum { COUNT = sizeof VALUES / sizeof *VALUES };
static uint64_t memory[8] __attribute__((aligned(64)));

#define CHECK(text)                                                  \
  {                                                                  \
    uint64_t sum = 0;                                                \
    for (volatile int i = 0; i < COUNT * COUNT; i++) {               \
      register uint64_t a asm(A) = VALUES[i / COUNT];                \
      register uint64_t b asm(B) = VALUES[i % COUNT];                \
      register uint64_t *p asm(P) = memory;                          \
      memory[0] = a;                                                 \
      asm volatile(text : "+r"(a), "+r"(b) : "r"(p) : CLOBBERS);     \
      sum = ((sum ^ sum >> 29 ^ a) * 0x9e3779b97f4a7c15 ^ b) * 0x100000001b3 + memory[0]; \
    }                                                                \
    printf("%016lx %s\n", sum, text);                                \
  }

#if defined __riscv
asm(".option arch, +zba, +zbb, +zbc, +zbs, +zfhmin, +zk, +zks");
#define A "a0"
#define B "a1"
#define P "a2"
#define CLOBBERS "memory", "fa0", "fa1"
#define BINARY(name) CHECK(name " a0, a0, a1")
#define UNARY(name) CHECK(name " a0, a0")
/* The rounding mode varies with the second operand, which then takes the flags. */
#define FLOAT(text) \
  CHECK("fmv.d.x fa0, a0; fmv.d.x fa1, a1; li a0, 5; remu a0, a1, a0; slli a0, a0, 5; fscsr a0;" text "; frflags a1")
#define TO_FLOAT(text) FLOAT(text "; fmv.x.d a0, fa0")
#define FP(funct3, funct7, rs2) ".insn r 0x53, " #funct3 ", " #funct7 ", fa0, fa0, " #rs2
static void check(void) {
  BINARY("add.uw") BINARY("sh1add") BINARY("sh2add.uw") BINARY("sh3add") CHECK("slli.uw a0, a0, 35")
  BINARY("andn") BINARY("orn") BINARY("xnor") BINARY("min") BINARY("minu") BINARY("max") BINARY("maxu")
  BINARY("rol") BINARY("ror") BINARY("rolw") BINARY("rorw") CHECK("rori a0, a0, 45") CHECK("roriw a0, a0, 7")
  UNARY("clz") UNARY("clzw") UNARY("ctz") UNARY("ctzw") UNARY("cpop") UNARY("cpopw") UNARY("sext.b") UNARY("sext.h")
  UNARY("zext.h") UNARY("orc.b") UNARY("rev8") BINARY("bclr") BINARY("bext") BINARY("binv") BINARY("bset")
  CHECK("bclri a0, a0, 63; bexti a1, a1, 31") CHECK("binvi a0, a0, 33; bseti a1, a1, 5")
  BINARY("clmul") BINARY("clmulh") BINARY("clmulr") BINARY("pack") BINARY("packh") BINARY("packw") UNARY("brev8")
  BINARY("xperm4") BINARY("xperm8") UNARY("sha256sum0") UNARY("sha256sum1") UNARY("sha256sig0") UNARY("sha256sig1")
  UNARY("sha512sum0") UNARY("sha512sum1") UNARY("sha512sig0") UNARY("sha512sig1") UNARY("sm3p0") UNARY("sm3p1")
  /* Zicond, Zimop, Zcmop and Zicboz */
  CHECK(".insn r 0x33, 5, 7, a0, a0, a1") CHECK(".insn r 0x33, 7, 7, a0, a0, a1") CHECK(".4byte 0x81c5c573; .2byte 0x6081")
  CHECK(".insn i 0x0f, 2, x0, a2, 4")
  /* Zcb */
  CHECK(".2byte 0x9d61") CHECK(".2byte 0x9d65") CHECK(".2byte 0x9d69") CHECK(".2byte 0x9d6d") CHECK(".2byte 0x9d71")
  CHECK(".2byte 0x9d75") CHECK(".2byte 0x9d4d") CHECK(".2byte 0x8268") CHECK(".2byte 0x8628") CHECK(".2byte 0x8668")
  CHECK(".2byte 0x8a4c") CHECK(".2byte 0x8e2c")
  /* amomin.b, amomaxu.h, amocas.w and amocas.d */
  CHECK(".insn r 0x2f, 0, 0x40, a0, a2, a1") CHECK(".insn r 0x2f, 1, 0x70, a0, a2, a1")
  CHECK(".insn r 0x2f, 2, 0x14, a1, a2, a2; sd x0, (a2)") CHECK(".insn r 0x2f, 3, 0x14, a0, a2, a1")
  TO_FLOAT("fcvt.h.d fa0, fa0") TO_FLOAT("fcvt.h.s fa0, fa0") TO_FLOAT("fcvt.s.h fa0, fa0") TO_FLOAT("fcvt.d.h fa0, fa0")
  TO_FLOAT("flh fa0, 2(a2); fsh fa1, 4(a2)") TO_FLOAT("fmv.h.x fa0, a1") FLOAT("fmv.x.h a0, fa0")
  /* Zfa: fminm, fmaxm, fround, froundnx, fli, fleq, fltq and fcvtmod */
  TO_FLOAT(FP(2, 0x15, fa1)) TO_FLOAT(FP(3, 0x14, fa1)) TO_FLOAT(FP(7, 0x21, f4)) TO_FLOAT(FP(7, 0x20, f5))
  TO_FLOAT(FP(0, 0x78, f1)) TO_FLOAT(".insn r 0x53, 0, 0x79, fa0, f1, f1") FLOAT(".insn r 0x53, 4, 0x51, a0, fa0, fa1")
  FLOAT(".insn r 0x53, 5, 0x50, a0, fa0, fa1") FLOAT(".insn r 0x53, 1, 0x61, a0, fa0, f8")
}
#elif defined __x86_64__
#define A "rax"
#define B "rdx"
#define P "rsi"
#define CLOBBERS "memory", "cc"
/* The second operand takes the flags that the manual defines. */
#define FLAGS(text, mask) CHECK("cmp %%rax, %%rdx;" text "; lea -128(%%rsp), %%rsp; pushf; pop %%rdx; lea 128(%%rsp), %%rsp; and $" #mask ", %%edx")
#define TERNARY(name, mask) FLAGS(name " %%rdx, %%rax, %%rax", mask) FLAGS(name " %%edx, %%eax, %%eax", mask)
#define BINARY(name, mask) FLAGS(name " %%rdx, %%rax", mask) FLAGS(name " (%%rsi), %%eax", mask)
static void check(void) {
  TERNARY("andn", 0x8c1) TERNARY("bextr", 0x841) TERNARY("bzhi", 0x8c1) TERNARY("pdep", 0x8d5) TERNARY("pext", 0x8d5)
  TERNARY("sarx", 0x8d5) TERNARY("shlx", 0x8d5) TERNARY("shrx", 0x8d5) BINARY("blsi", 0x8c1) BINARY("blsmsk", 0x8c1)
  BINARY("blsr", 0x8c1) BINARY("adcx", 0x8d5) BINARY("adox", 0x8d5) BINARY("lzcnt", 0x41) FLAGS("lzcnt %%dx, %%ax", 0x41)
  CHECK("mulx %%rax, %%rax, %%rdx") CHECK("mulx %%eax, %%eax, %%eax") CHECK("rorx $37, %%rax, %%rax; rorx $37, %%edx, %%edx")
  CHECK("movbe (%%rsi), %%dx; movbe %%eax, 4(%%rsi)") CHECK("movbe (%%rsi), %%rdx")
}
#else
asm(".arch armv8.8-a+cssc");
#ifdef REFERENCE
/* qemu-user 10 has no CSSC, so it runs the same in base instructions. */
asm(".macro pick cond, d, a, b\n .ifc \\d, x0\n mov x3, \\b; cmp x0, x3; csel x0, x0, x3, \\cond\n"
    ".else\n mov w3, \\b; cmp \\a, w3; csel \\d, \\a, w3, \\cond\n .endif\n .endm\n"
    ".macro smin r:vararg\n pick lt, \\r\n .endm\n .macro smax r:vararg\n pick gt, \\r\n .endm\n"
    ".macro umin r:vararg\n pick lo, \\r\n .endm\n .macro umax r:vararg\n pick hi, \\r\n .endm\n"
    ".macro abs d, a\n cmp \\a, #0; cneg \\d, \\a, mi\n .endm\n .macro ctz d, a\n rbit \\d, \\a; clz \\d, \\d\n .endm\n"
    ".macro cnt d, a\n mov x3, #0\n 1: cbz \\a, 2f; add x3, x3, #1\n .ifc \\d, x0\n sub x4, x0, #1; and x0, x0, x4; b 1b\n"
    "2: mov x0, x3\n .else\n sub w4, w1, #1; and w1, w1, w4; b 1b\n 2: mov w1, w3\n .endif\n .endm");
#endif
#define A "x0"
#define B "x1"
#define P "x2"
#define CLOBBERS "memory", "cc", "x3", "x4"
#define BINARY(name) CHECK(name " x0, x0, x1") CHECK(name " w0, w0, w1") CHECK(name " x0, x0, #100; " name " w1, w1, #1")
#define UNARY(name) CHECK(name " x0, x0; " name " w1, w1")
static void check(void) {
  BINARY("smin") BINARY("smax") BINARY("umin") BINARY("umax") UNARY("abs") UNARY("cnt") UNARY("ctz")
  CHECK("ldsmaxb w1, w0, [x2]") CHECK("ldsminah w1, w0, [x2]") CHECK("ldsmaxl w1, w0, [x2]") CHECK("stsmin w1, [x2]")
  CHECK("smax x0, x0, #-2; umin w1, w1, #200") CHECK("cmp x0, x1; bc.gt 1f; mov x0, #7; 1:")
  CHECK("ubfx x0, x0, #0, #48; pacda x0, x1; autda x0, x1") CHECK("ubfx x0, x0, #0, #48; pacizb x0; xpaci x0")
  CHECK("mov x0, x2; pacdzb x0; ldrab x0, [x0]") CHECK("adr x0, 1f; pacia x0, x1; braa x0, x1; udf #1; 1: mov x0, #1")
}
#endif

int main(void) { check(); }
