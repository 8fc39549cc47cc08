/* Correct functions that a second run must neither blame nor repeat for the host. */
#include <stdio.h>
#include <string.h>

int cb(void);

int append(const char *path) {
  int number = cb();
  FILE *file = fopen(path, "a");
  fprintf(file, "%d\n", number);
  printf("wrote %d\n", number);
  fflush(stdout);
  return fclose(file);
}

struct padded {
  char tag;
  long value;
};

/* Copies out padding that it never set, from where the stub's frame would have been. */
__attribute__((noipa)) static void fill(struct padded *out, long value) {
  struct padded local;
  local.tag = 1;
  local.value = value;
  __asm__("" : : "r"(&local) : "memory");
  memcpy(out, &local, sizeof local);
}

int copy_padding(struct padded *out) {
  fill(out, cb());
  return 0;
}
