/* Calls a null pointer, with a handler for the fault. */
#include <signal.h>
#include <unistd.h>

static void leave(int signal) { _exit(3); }
int (*volatile nowhere)(void);

int main(void) {
  signal(SIGSEGV, leave);
  return nowhere() + 1;
}
