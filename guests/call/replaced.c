/* gcc knows that `inner` needs no aligned stack, and calls it without one. */
__attribute__((noinline)) static int inner(int n) { return 2 * n; }
int outer(int n) { return inner(n) + 1; }
