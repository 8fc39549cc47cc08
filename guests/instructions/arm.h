#define MAP SYS_mmap2
// `udf` in ARM. In Thumb, `udf` and a branch to the next one.
#define TRAPS 0xe7ffdef0
#define RESTORER 0x04000000, .restorer = restore

static __attribute__((naked)) void restore(void) { asm("mov r7, #173; svc 0"); }

struct vfp_frame {
    uint32_t magic, size;
    uint64_t registers[32];
    uint32_t fpscr;
};

static long kernel(long number, long a, long b, long c, long d, long e, long f) {
    register long r7 asm("r7") = number, r0 asm("r0") = a, r1 asm("r1") = b, r2 asm("r2") = c;
    register long r3 asm("r3") = d, r4 asm("r4") = e, r5 asm("r5") = f;
    asm volatile("svc 0" : "+r"(r0) : "r"(r7), "r"(r1), "r"(r2), "r"(r3), "r"(r4), "r"(r5) : "memory");
    return r0;
}

// In so small an address space, operands would hit whatever else the kernel has mapped.
static void settle(void) {
    static int is_unmapped;
    if (!is_unmapped)
        kernel(SYS_munmap, 0x40000000, 0x7f000000, 0, 0, 0, 0);
    is_unmapped = 1;
    asm volatile("mcr p15, 0, %0, c13, c0, 2; clrex" : : "r"(0));
}

static void flush(void) { kernel(0xf0002, SLOT, SLOT + 16, 0, 0, 0, 0); }

static void load(const struct state *state, ucontext_t *context) {
    struct vfp_frame *unit = (void *)context->uc_regspace;
    for (int i = 0; i < 15; i++)
        (&context->uc_mcontext.arm_r0)[i] = state->gpr[i];
    for (int i = 0; i < 32; i++)
        unit->registers[i] = state->vector[i];
    context->uc_mcontext.arm_pc = state->pc;
    context->uc_mcontext.arm_cpsr = state->flags;
    unit->fpscr = state->fp_control;
}

static void save(struct state *state, ucontext_t *context) {
    struct vfp_frame *unit = (void *)context->uc_regspace;
    for (int i = 0; i < 15; i++)
        state->gpr[i] = (&context->uc_mcontext.arm_r0)[i];
    for (int i = 0; i < 32; i++)
        state->vector[i] = unit->registers[i];
    state->pc = context->uc_mcontext.arm_pc;
    state->flags = context->uc_mcontext.arm_cpsr & 0xfe0ffe3f;
    state->fp_control = unit->fpscr;
}
