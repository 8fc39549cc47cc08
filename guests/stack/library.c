/* Calls back from a frame that has no frame pointer. It needs no C library, so it can also stand for a JIT's code. */
static inline __attribute__((always_inline)) int folded(int (*callback)(void)) { return callback() + 2; }

static __attribute__((noipa)) int private_helper(int (*callback)(void)) {
  volatile char pad[72];
  pad[0] = VERSION;
  return folded(callback) + pad[0];
}

int exported(int (*callback)(void)) { return private_helper(callback) + 1; }
