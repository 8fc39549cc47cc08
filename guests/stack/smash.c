/* Overwrites its own return address with the byte that the argument gives in decimal. */
#include <stdlib.h>

__attribute__((noipa)) void fill(volatile char *bytes, int value) {
  for (int i = 0; i < 128; i++) bytes[i] = value;
}

__attribute__((noipa)) void victim(int value) {
  char buffer[8];
  fill(buffer, value);
  if (!value) *(volatile int *)8 = 1;
}

int main(int argc, char **argv) {
  victim(atoi(argv[1]));
  return 1;
}
