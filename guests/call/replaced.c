/* gcc knows that `inner` needs no aligned stack, and calls it without one. */
__attribute__((noinline)) static int inner(int n) { return 2 * n; }
int outer(int n) { return inner(n) + 1; }

/* It also knows which registers these leave alone, and keeps their callers' values there. */
static volatile int sensor = 5, lamp;
__attribute__((noinline)) static int sense(void) { return sensor; }
__attribute__((noinline)) static void blink(void) { lamp = 1; }
__attribute__((noinline)) static void rest(void) { __asm__ volatile(""); }
__attribute__((noinline)) static void blink_twice(void) {
  blink();
  blink();
}
__attribute__((noinline)) static long long sense_wide(void) { return (long long)sensor << 32; }

int scaled(int unused, int factor) { return sense() * factor; }
int is_negative(void) { return sense_wide() < 0; }
int echo(int x) {
  blink();
  rest();
  blink_twice();
  return x;
}
