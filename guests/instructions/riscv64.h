#define MAP SYS_mmap
#define TRAPS 0
#define RESTORER 0

static long kernel(long number, long a, long b, long c, long d, long e, long f) {
    register long a7 asm("a7") = number, a0 asm("a0") = a, a1 asm("a1") = b, a2 asm("a2") = c;
    register long a3 asm("a3") = d, a4 asm("a4") = e, a5 asm("a5") = f;
    asm volatile("ecall" : "+r"(a0) : "r"(a7), "r"(a1), "r"(a2), "r"(a3), "r"(a4), "r"(a5) : "memory");
    return a0;
}

// qemu-user keeps a reservation across a signal.
static void settle(void) { asm volatile("sc.d zero, zero, (%0)" : : "r"(&(long){0}) : "memory"); }

static void flush(void) { kernel(SYS_riscv_flush_icache, SLOT, SLOT + 16, 0, 0, 0, 0); }

static void load(const struct state *state, ucontext_t *context) {
    mcontext_t *machine = &context->uc_mcontext;
    for (int i = 0; i < 32; i++) {
        machine->__gregs[i] = i ? state->gpr[i] : state->pc;
        machine->__fpregs.__d.__f[i] = state->vector[2 * i];
    }
    machine->__fpregs.__d.__fcsr = state->fp_control;
}

static void save(struct state *state, ucontext_t *context) {
    mcontext_t *machine = &context->uc_mcontext;
    for (int i = 0; i < 32; i++) {
        *(i ? &state->gpr[i] : &state->pc) = machine->__gregs[i];
        state->vector[2 * i] = machine->__fpregs.__d.__f[i];
    }
    state->fp_control = machine->__fpregs.__d.__fcsr;
}
