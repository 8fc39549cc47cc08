#define MAP SYS_mmap
// `push es`, which is undefined in 64-bit code.
#define TRAPS 0x06060606
#define RESTORER 0x04000000, .restorer = restore

static __attribute__((naked)) void restore(void) { asm("mov $15, %eax; syscall"); }

static long kernel(long number, long a, long b, long c, long d, long e, long f) {
    register long r10 asm("r10") = d, r8 asm("r8") = e, r9 asm("r9") = f;
    asm volatile("syscall" : "+a"(number) : "D"(a), "S"(b), "d"(c), "r"(r10), "r"(r8), "r"(r9) : "rcx", "r11", "memory");
    return number;
}

// A handler inherits the alignment check.
static void settle(void) { asm volatile("sub $128, %%rsp; pushq $0x202; popfq; add $128, %%rsp" : : : "cc", "memory"); }

static void flush(void) {}

static const int gprs[16] = {REG_RAX, REG_RCX, REG_RDX, REG_RBX, REG_RSP, REG_RBP, REG_RSI, REG_RDI,
                             REG_R8,  REG_R9,  REG_R10, REG_R11, REG_R12, REG_R13, REG_R14, REG_R15};

static void load(const struct state *state, ucontext_t *context) {
    mcontext_t *machine = &context->uc_mcontext;
    for (int i = 0; i < 16; i++) {
        machine->gregs[gprs[i]] = state->gpr[i];
        ((uint64_t *)machine->fpregs->_st)[i] = state->x87[i];
    }
    for (int i = 0; i < 32; i++)
        ((uint64_t *)machine->fpregs->_xmm)[i] = state->vector[i];
    machine->gregs[REG_RIP] = state->pc;
    machine->gregs[REG_EFL] = state->flags;
    machine->fpregs->mxcsr = state->fp_control;
    machine->fpregs->cwd = state->x87_control;
    machine->fpregs->swd = state->x87_status;
    machine->fpregs->ftw = state->x87_in_use;
    // An xsave frame restores only the units that its header names.
    if (((uint32_t *)machine->fpregs)[116] == FP_XSTATE_MAGIC1)
        ((uint64_t *)machine->fpregs)[64] |= 3;
}

static void save(struct state *state, ucontext_t *context) {
    mcontext_t *machine = &context->uc_mcontext;
    for (int i = 0; i < 16; i++) {
        state->gpr[i] = machine->gregs[gprs[i]];
        state->x87[i] = ((uint64_t *)machine->fpregs->_st)[i] & (i % 2 ? 0xffff : -1);
    }
    for (int i = 0; i < 32; i++)
        state->vector[i] = ((uint64_t *)machine->fpregs->_xmm)[i];
    state->pc = machine->gregs[REG_RIP];
    state->flags = machine->gregs[REG_EFL] & 0xfd7;
    state->fp_control = machine->fpregs->mxcsr;
    state->x87_control = machine->fpregs->cwd;
    state->x87_status = machine->fpregs->swd;
    state->x87_in_use = machine->fpregs->ftw;
}
