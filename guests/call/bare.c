/* A program without a C library. On riscv64, ld makes the load relative to gp. */
long padding[64] = {1};
long small = 7;
long last(void) { return small; }
