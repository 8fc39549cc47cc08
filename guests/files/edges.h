// Tables of edge cases. Each expected value is what real Linux gave; a case goes on after a mismatch.
#include "files.h"
#include <grp.h>
#include <limits.h>
#include <stdarg.h>
#include <sys/prctl.h>

#define NOWHERE ((void *)8)

static char buffer[1 << 18];

// A failure's value is its negated errno.
#define IS(call, expected) compare(__LINE__, #call, (call), expected)
#define SAYS(call, expected) compare_text(__LINE__, #call, (call), expected)

static inline void compare(int line, const char *call, long long value, long long expected) {
  if (value == -1) value = -errno;
  if (value != expected) dprintf(1, "line %d: %s gave %lld, not %lld\n", line, call, value, expected);
}

static inline void compare_text(int line, const char *call, const char *text, const char *expected) {
  if (strcmp(text, expected)) dprintf(1, "line %d: %s gave \"%s\", not \"%s\"\n", line, call, text, expected);
}

// Root is refused nothing.
__attribute__((constructor)) static void give_up_privilege(void) {
  if (getuid() == 0) OK(chown(".", 65534, 65534)), OK(setgroups(0, 0)), OK(setgid(65534)), OK(setuid(65534)), prctl(PR_SET_DUMPABLE, 1);
}

// Zero for a descriptor, whose number doesn't matter.
static inline int opens(int fd) { return fd < 0 ? -1 : close(fd); }

static inline char *text(const char *format, ...) {
  static char result[1024];
  va_list values;
  va_start(values, format);
  vsnprintf(result, sizeof result, format, values);
  va_end(values);
  return result;
}

// `count` bytes that can be used, before a page that can't.
static inline char *last_bytes(int count) {
  long size = getpagesize();
  char *pages = mmap(0, 3 * size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  OK(mprotect(pages + 2 * size, size, PROT_NONE));
  return pages + 2 * size - count;
}

// What one read gives, without waiting longer than a kernel takes to pass it on.
static inline char *next_read(int fd) {
  if (!poll(&(struct pollfd){fd, POLLIN}, 1, 300)) return "(nothing)";
  int count = read(fd, buffer, 1000);
  return count < 0 ? text("(%s)", strerrorname_np(errno)) : text("%.*s", count, buffer);
}

// The code and band of the blocked signal that is pending or comes soon, which is then taken.
static inline char *next_signal(int signal) {
  sigset_t set = set_of(signal);
  siginfo_t info;
  if (sigtimedwait(&set, &info, &MILLISECONDS(50)) < 0) return "none";
  return info.si_code > 0 && info.si_code < SI_KERNEL ? text("%d %#lx", info.si_code, (long)info.si_band) : text("%d", info.si_code);
}
