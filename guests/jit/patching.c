/* Ways to change code on CPUs whose instruction caches aren't coherent. argv[1] names one. It prints what the last call
   gave: 1 from the old code, 2 from the new. */
#define _GNU_SOURCE
#include <fcntl.h>
#include <pthread.h>
#include <sched.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#if defined __aarch64__
#define LOAD(value) (0x52800000u | (value) << 5)
#define RETURN 0xd65f03c0u
#define JUMP(words) (0x14000000u | (words))
#define IDLE(data) (0xf280001fu | (data) << 5) /* movk xzr */
#elif defined __arm__
#define LOAD(value) (0xe3a00000u | (value))
#define RETURN 0xe12fff1eu
#define JUMP(words) (0xea000000u | ((words) - 2))
#define IDLE(data) (0xe1a00000u | (data) << 12 | (data)) /* mov rN, rN */
#else
#define LOAD(value) (0x00000513u | (value) << 20)
#define RETURN 0x00008067u
#define JUMP(words) (0x6fu | (words) << 22)
#define IDLE(data) (0x37u | (data) << 12) /* lui zero */
#endif

#define KEEP __attribute__((noipa))
#define WAY(name) if (!strcmp(way, name))
enum { RW = PROT_READ | PROT_WRITE, RX = PROT_READ | PROT_EXEC, RWX = RW | RX };
typedef volatile uint32_t word;

static long page;
static int file;
static word *site;
static volatile int done, result;
static pthread_barrier_t meeting;

KEEP int call(word *code) { return ((int (*)(void))code)() + 0; }
KEEP void put(word *code, int value) { code[0] = LOAD(value), code[1] = RETURN; }
KEEP void put_in_file(int value) {
  uint32_t code[] = {LOAD(value), RETURN};
  if (pwrite(file, code, sizeof code, 0) < 0) _exit(1);
}
static void flush(word *code, int words) { __builtin___clear_cache((char *)code, (char *)(code + words)); }
static word *private(int prot, int flags) { return mmap(0, 2 * page, prot, MAP_PRIVATE | MAP_ANONYMOUS | flags, -1, 0); }
static word *view(int prot, int flags) { return mmap(0, 2 * page, prot, MAP_SHARED | flags, file, 0); }
static void protect(word *code, int prot) { mprotect((void *)code, 2 * page, prot); }

/* A function that has run, and has then been rewritten. */
static word *rewritten(void) {
  word *code = private(RWX, 0);
  put(code, 1), flush(code, 2), call(code), put(code, 2);
  return code;
}

/* A jump to the first of two functions, which JUMP(8) turns to the second. */
static word *jump_site(void) {
  word *code = private(RWX, 0);
  code[0] = JUMP(4), put(code + 4, 1), put(code + 8, 2), flush(code, 10);
  return code;
}

static void *spin(void *unused) {
  while (!done) call(site);
  return unused;
}

static void *call_between_meetings(void *unused) {
  pthread_barrier_wait(&meeting);
  result = call(site);
  pthread_barrier_wait(&meeting);
  return unused;
}

static pthread_t start(void *(*function)(void *)) {
  pthread_t thread;
  pthread_create(&thread, 0, function, 0);
  return thread;
}

static int call_on_other_thread(void) {
  pthread_barrier_wait(&meeting), pthread_barrier_wait(&meeting);
  return result;
}

static int patch_live(uint32_t even, uint32_t odd) {
  pthread_t thread = start(spin);
  for (int round = 0; round < 20001; round++) site[0] = round & 1 ? odd : even, flush(site, 1);
  done = 1;
  pthread_join(thread, 0);
  return call(site);
}

static int by_threads(const char *way) {
  WAY("own-branch") return site = jump_site(), call(site), site[0] = JUMP(8), call(site);
  WAY("own-branch-beside-a-thread") {
    site = jump_site(), start(spin), site[0] = JUMP(8);
    usleep(1000);
    return call(site);
  }
  WAY("live-branch") return site = jump_site(), patch_live(JUMP(8), JUMP(4));
  WAY("live-load") return site = rewritten(), flush(site, 2), patch_live(LOAD(2), LOAD(1));
  WAY("flushed-later") {
    site = jump_site(), start(call_between_meetings), site[0] = JUMP(8);
    return call_on_other_thread(), flush(site, 1), call(site);
  }
  WAY("never-flushed") return site = jump_site(), start(call_between_meetings), site[0] = JUMP(8), call_on_other_thread();
  WAY("idle") {
    word *code = private(RWX, 0);
    code[0] = IDLE(1), put(code + 1, 2), flush(code, 3), call(code);
    return code[0] = IDLE(2), call(code);
  }
  return 0;
}

static int by_mappings(const char *way) {
  word *code, *alias;
  WAY("pwrite") return put_in_file(1), code = view(RX, 0), call(code), put_in_file(2), call(code);
  WAY("pwrite-and-map-again") return put_in_file(1), call(view(RX, 0)), put_in_file(2), call(view(RX, 0));
  WAY("pwrite-and-mprotect") {
    put_in_file(1), code = view(RX, 0), call(code), put_in_file(2);
    return protect(code, PROT_READ), protect(code, RX), call(code);
  }
  WAY("truncate") {
    put_in_file(1), code = view(RX, 0), call(code);
    return ftruncate(file, 0) ?: (put_in_file(2), call(code));
  }
  /* The file is the host's, so its page has never been written. */
  WAY("pwrite-to-a-host-file") return file = open("code", O_RDWR), code = view(RX, 0), call(code), put_in_file(2), call(code);
  WAY("untouched-view") return code = view(RX, 0), put(view(RW, 0), 2), call(code);
  WAY("populated-view") return code = view(RX, MAP_POPULATE), put(view(RW, 0), 2), call(code);
  WAY("locked-view") return code = view(RX, 0), mlock((void *)code, page), put(view(RW, 0), 2), call(code);
  WAY("populated-private") {
    code = private(RW, MAP_POPULATE), protect(code, RX), protect(code, RW);
    return put(code, 2), protect(code, RX), call(code);
  }
  WAY("faulted-around") {
    word *next = (code = view(RX, 0)) + page / 4;
    alias = view(RW, 0), put(alias, 1), put(alias + page / 4, 1), call(code);
    return put(alias + page / 4, 2), call(next);
  }
  /* With 4K pages the second function has a page of its own. */
  WAY("second-function") {
    code = private(RW, 0), put(code, 1), protect(code, RX), call(code);
    return protect(code, RW), put(code + 1024, 2), protect(code, RX), call(code + 1024);
  }
  WAY("writable-view-flushed") {
    code = view(RX, 0), alias = view(RW, 0), put(alias, 1), flush(code, 2), call(code);
    return put(alias, 2), flush(alias, 2), call(code);
  }
  WAY("flushed-by-child") {
    code = view(RWX, 0), put(code, 1), flush(code, 2), call(code);
    if (!fork()) put(code, 2), flush(code, 2), _exit(call(code));
    return wait(0), call(code);
  }
  return 0;
}

static int by_instructions(const char *way) {
  word *code = site = rewritten();
#if defined __aarch64__
#define SEQUENCE(text) WAY(text) { asm volatile(text : : "r"(code) : "memory"); return call(code); }
  SEQUENCE("dc cvau, %0; dsb ish; ic ivau, %0; dsb ish; isb")
  SEQUENCE("dc civac, %0; dsb sy; ic ivau, %0; dsb sy; isb")
  SEQUENCE("dc cvau, %0; ic ivau, %0; dsb ish; isb")
  SEQUENCE("dc cvau, %0; dmb ish; ic ivau, %0; dsb ish; isb")
  SEQUENCE("dc cvau, %0; dsb ishst; ic ivau, %0; dsb ish; isb")
  SEQUENCE("dc cvau, %0; dsb ish; ic ivau, %0; isb")
  SEQUENCE("dc cvau, %0; dsb ish; ic ivau, %0; dsb ish")
  SEQUENCE("dc cvau, %0; dsb ish; isb")
  WAY("syscall-for-isb") {
    asm volatile("dc cvau, %0; dsb ish; ic ivau, %0; dsb ish" : : "r"(code) : "memory");
    return syscall(SYS_getpid), call(code);
  }
#elif defined __riscv
  enum { SET_ICACHE_FLUSH_CTX = 71, FENCEI_ON = 0, PER_PROCESS = 0, LOCAL = 1 };
  cpu_set_t first = {{1}};
  if (strstr(way, "pinned")) sched_setaffinity(0, sizeof first, &first);
  if (strstr(way, "prctl") && prctl(SET_ICACHE_FLUSH_CTX, FENCEI_ON, PER_PROCESS)) return 0;
  if (strstr(way, "thread")) start(call_between_meetings);
  if (strstr(way, "fence.i")) asm volatile("fence.i" : : : "memory");
  if (strstr(way, "local")) syscall(SYS_riscv_flush_icache, code, code + 2, LOCAL);
  if (strstr(way, "child")) fork() ? wait(0) : (flush(code, 2), _exit(call(code)), 0);
  return strstr(way, "thread") ? call(code), call_on_other_thread() : call(code);
#endif
  return 0;
}

int main(int argc, char **argv) {
  page = sysconf(_SC_PAGESIZE);
  file = memfd_create("code", 0);
  if (argc < 2 || ftruncate(file, 2 * page)) return 1;
  pthread_barrier_init(&meeting, 0, 2);
  printf("%d\n", by_threads(argv[1]) ?: by_mappings(argv[1]) ?: by_instructions(argv[1]));
}
