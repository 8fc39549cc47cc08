/* Earns a note by a syscall that no Linux has, and exits with its argument. */
#include <stdlib.h>
#include <unistd.h>

int main(int argc, char **argv) {
  syscall(4000);
  return atoi(argv[1]);
}
