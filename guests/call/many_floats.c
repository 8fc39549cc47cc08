/* Has enough live floats to need RISC-V's fs registers, which lp64 doesn't save and lp64f saves only half of. */
volatile float numbers[28];

#define TEN(f, n) f(n##0) f(n##1) f(n##2) f(n##3) f(n##4) f(n##5) f(n##6) f(n##7) f(n##8) f(n##9)
#define EACH(f) TEN(f, ) TEN(f, 1) f(20) f(21) f(22) f(23) f(24) f(25)
#define LOAD(n) float v##n = numbers[n];
#define STORE(n) numbers[n + 1] = v##n + 1;

int busy(void) {
  EACH(LOAD)
  EACH(STORE)
  return 7;
}

#ifdef __riscv
void careless(void) { __asm__("fmv.w.x fs0, zero"); }
#endif
