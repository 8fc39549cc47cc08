/* Functions to call, in an object, an archive, a library or a program. None needs the C library. */
int report(int);
static int base;

__attribute__((constructor)) static void start(void) { base = 5; }
__attribute__((destructor)) static void stop(void) { report(99); }
__attribute__((noipa)) static int helper(int n) { return 2 * n; }
int compute(int n) { return base + helper(n); }
int forward(int n) { return report(n + 1) + 1; }
int apply(int (*function)(int), int n) { return function(n) + 1; }
int is_large(unsigned n) { return n == 0x80000000u; }

__attribute__((noipa)) static void store(int *place) { *place = 1; }
int crash(int *place) {
  store(place);
  return 1;
}

void shout(char *to, const char *from) {
  while (*from) *to++ = *from++ - 32;
}

/* Each argument lands in a decimal digit of its own. */
#define NEXT(x) sum = sum * 10 + x
long long integers(int a, long long b, int c, long long d, int e, int f, int g, int h, int i, long long j, int k) {
  long long sum = a;
  NEXT(b), NEXT(c), NEXT(d), NEXT(e), NEXT(f), NEXT(g), NEXT(h), NEXT(i), NEXT(j), NEXT(k);
  return sum;
}

double floats(float a, double b, float c, int d, double e, double f, double g, double h, double i, float j, double k,
              float l, int m) {
  double sum = a;
  NEXT(b), NEXT(c), NEXT(d), NEXT(e), NEXT(f), NEXT(g), NEXT(h), NEXT(i), NEXT(j), NEXT(k), NEXT(l), NEXT(m);
  return sum;
}

int relay(int (*to)(const char *, long long, float, double, float, int, int, int, int, int, int, int)) {
  return to("a\n", -2, 0.5f, 1.5, 2.5f, 1, 2, 3, 4, 5, 6, -7);
}

float half(float x) { return x / 2; }

#ifdef BAD_START
__attribute__((constructor)) static void bad_start(void) { store(0); }
#endif

#ifdef PROGRAM
__attribute__((noipa)) int report(int n) { return n; }
int main(void) { return 3; }
#endif
