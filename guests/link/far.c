/* Code and data in sections of their own, to be placed far apart. It needs no library. */
#define IN(name) __attribute__((section(name)))
IN(".far_data") int far_value = 7;

int near_end(int n) { return n + 1; }
IN(".text.far") int far_middle(int n) { return near_end(2 * n); }
int near_start(int n) { return far_middle(n) + 100; }
int read_far(void) { return far_value; }
