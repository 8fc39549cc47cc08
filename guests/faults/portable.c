/* One fault per name, on every architecture. */
#include <assert.h>
#include <pthread.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>
#define KEEP __attribute__((noipa))

struct node { long key, value; };
struct node *volatile nowhere;
int table[4] = {1, 2, 3, 4};

KEEP int dispatch(int (*target)(void)) { return target() + 1; }
KEEP void store(volatile char *place) { *place = 1; }
KEEP int recurse(int depth) { volatile char pad[256]; pad[0] = depth; return recurse(depth + 1) + pad[0]; }

KEEP void null_field(void) { nowhere->value = 1; }
KEEP void literal(void) { store("constant"); }
KEEP void null_call(void) { dispatch(0); }
KEEP void data_call(void) { dispatch((void *)table); }
KEEP void overflow(void) { recurse(0); }
KEEP void huge_frame(void) { store(__builtin_alloca(64 << 20)); }
KEEP void trap(void) { __builtin_trap(); }
KEEP void assertion(void) { assert(nowhere); }
KEEP void spin(void) { for (;;) nowhere = 0; }

KEEP void *overflow_in_thread(void *unused) { return (void *)(long)recurse(0); }
KEEP void thread_overflow(void) {
  pthread_t thread;
  pthread_create(&thread, 0, overflow_in_thread, 0);
  pthread_join(thread, 0);
}

KEEP void after_munmap(void) {
  char *page = mmap(0, 4096, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  munmap(page, 4096);
  store(page);
}

KEEP void past_file_end(void) { store(mmap(0, 4096, PROT_READ | PROT_WRITE, MAP_SHARED, fileno(tmpfile()), 0)); }
KEEP void empty_page(void) { dispatch(mmap(0, 4096, PROT_READ | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0)); }

KEEP void child(void) {
  if (!fork()) null_call();
  wait(0);
}

/* The fault depends on input, and follows output: replay must see the one and not repeat the other. */
KEEP void echo(void) {
  char line[32];
  while (fgets(line, sizeof line, stdin)) {
    fputs(line, stdout);
    fflush(stdout);
    if (!strcmp(line, "crash\n")) dispatch(0);
  }
}

KEEP void null_copy(void) {
  volatile size_t size = 40;
  memcpy(nowhere, stdout, size);
}

KEEP void failed_mmap(void) { store(mmap(0, 0, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0)); }

#define CASE(name) {#name, name}
static const struct { const char *name; void (*run)(void); } cases[] = {
    CASE(null_field), CASE(literal), CASE(null_call), CASE(data_call), CASE(overflow), CASE(huge_frame),
    CASE(trap), CASE(assertion), CASE(spin), CASE(thread_overflow), CASE(after_munmap), CASE(past_file_end),
    CASE(empty_page), CASE(child), CASE(echo), CASE(null_copy), CASE(failed_mmap)};

int main(int argc, char **argv) {
  for (size_t i = 0; i < sizeof cases / sizeof *cases; i++)
    if (!strcmp(argv[1], cases[i].name)) cases[i].run();
  return 0;
}
