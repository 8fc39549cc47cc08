#define MAP SYS_mmap
#define TRAPS 0
#define RESTORER 0

static long kernel(long number, long a, long b, long c, long d, long e, long f) {
    register long x8 asm("x8") = number, x0 asm("x0") = a, x1 asm("x1") = b, x2 asm("x2") = c;
    register long x3 asm("x3") = d, x4 asm("x4") = e, x5 asm("x5") = f;
    asm volatile("svc 0" : "+r"(x0) : "r"(x8), "r"(x1), "r"(x2), "r"(x3), "r"(x4), "r"(x5) : "memory");
    return x0;
}

static void settle(void) { asm volatile("msr tpidr_el0, xzr; clrex"); }

static void flush(void) { asm volatile("dc cvau, %0; dsb ish; ic ivau, %0; dsb ish; isb" : : "r"((long)SLOT) : "memory"); }

static void load(const struct state *state, ucontext_t *context) {
    mcontext_t *machine = &context->uc_mcontext;
    struct fpsimd_context *unit = (void *)machine->__reserved;
    for (int i = 0; i < 31; i++)
        machine->regs[i] = state->gpr[i];
    for (int i = 0; i < 64; i++)
        ((uint64_t *)unit->vregs)[i] = state->vector[i];
    machine->sp = state->gpr[31];
    machine->pc = state->pc;
    machine->pstate = state->flags;
    unit->fpcr = state->fp_control;
    unit->fpsr = state->fp_status;
}

static void save(struct state *state, ucontext_t *context) {
    mcontext_t *machine = &context->uc_mcontext;
    struct fpsimd_context *unit = (void *)machine->__reserved;
    for (int i = 0; i < 31; i++)
        state->gpr[i] = machine->regs[i];
    for (int i = 0; i < 64; i++)
        state->vector[i] = ((uint64_t *)unit->vregs)[i];
    state->gpr[31] = machine->sp;
    state->pc = machine->pc;
    state->flags = machine->pstate & 0xf0000000;
    state->fp_control = unit->fpcr;
    state->fp_status = unit->fpsr;
}
