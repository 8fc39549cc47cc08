/* Touches 4 GiB. */
#include <stdlib.h>

int main(void) {
  volatile char *heap = malloc(1ul << 32);
  for (size_t i = 0; i < 1ul << 32; i += 4096) heap[i] = 1;
}
