#include <stdio.h>

#include "checksum.h"

int main(void) {
  uint32_t sum = checksum((const unsigned char *)"Wikipedia", 9);
  printf("%08x\n", (unsigned)sum);
  return sum != 0x11e60398;
}
