// Usage: scale threads|processes|mappings COUNT
#include "check.h"

static pthread_barrier_t barrier;

static void *meet(void *unused) {
  for (int round = 0; round < 3; round++) pthread_barrier_wait(&barrier), usleep(100);
  return 0;
}

static void threads(int count) {
  pthread_t *all = calloc(count, sizeof *all);
  pthread_attr_t attributes;
  pthread_attr_init(&attributes);
  pthread_attr_setstacksize(&attributes, 1 << 18);
  pthread_barrier_init(&barrier, 0, count);
  for (int i = 0; i < count; i++) CHECK(pthread_create(&all[i], &attributes, meet, 0) == 0);
  for (int i = 0; i < count; i++) join(all[i]);
}

static void processes(int count) {
  for (int i = 0; i < count; i++) CHECK(STATUS_OF(execl(self, self, "mappings", "0", (char *)0), _exit(1)) == 0);
}

// Neighbours differ in protection, so that they stay apart.
static void mappings(int count) {
  char **all = calloc(count, sizeof *all);
  for (int i = 0; i < count; i++) {
    CHECK((all[i] = mmap(0, 4096, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0)) != MAP_FAILED);
    *all[i] = 1;
    if (i % 2) CHECK(mprotect(all[i], 4096, PROT_READ) == 0);
  }
  for (int i = 0; i < count; i++) CHECK(*all[i] == 1 && munmap(all[i], 4096) == 0);
}

int executed(int argc, char **argv) {
  CHECK(argc == 3);
  (argv[1][0] == 't' ? threads : argv[1][0] == 'p' ? processes : mappings)(atoi(argv[2]));
  return 0;
}
