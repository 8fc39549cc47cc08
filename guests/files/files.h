// What the cases on files share. Each works in a new folder of its own, inside the current one.
#define _FILE_OFFSET_BITS 64
#include "linux/check.h"
#include <dirent.h>
#include <poll.h>
#include <sys/ioctl.h>
#include <sys/stat.h>
#include <sys/uio.h>

#define IN_FOLDER(function) \
  static void in_##function(void); \
  CASE(function) { umask(022), CHECK(mkdir(#function, 0777) == 0 && chdir(#function) == 0), in_##function(); } \
  static void in_##function(void)

#define OK(call) ({ long result_ = (call); CHECK(result_ >= 0 && #call); result_; })
#define PUT(fd, text) CHECK(write(fd, text, strlen(text)) == (ssize_t)strlen(text))
#define GET(fd, text) CHECK(reads(fd, text))
#define HOLDS(path, text) CHECK(!strcmp(contents(path), text))

static inline int reads(int fd, const char *text) {
  char buffer[256];
  ssize_t count = read(fd, buffer, sizeof buffer);
  return count == (ssize_t)strlen(text) && !memcmp(buffer, text, count);
}

static inline void make(const char *path, const char *text) {
  int fd = OK(creat(path, 0666));
  PUT(fd, text);
  close(fd);
}

static inline char *contents(const char *path) {
  static char buffer[65536];
  int fd = OK(open(path, O_RDONLY)), length = 0;
  for (int count; (count = OK(read(fd, buffer + length, sizeof buffer - 1 - length)));) length += count;
  close(fd);
  buffer[length] = 0;
  return buffer;
}

static inline char *target(const char *path) {
  static char buffer[4096];
  buffer[OK(readlink(path, buffer, sizeof buffer - 1))] = 0;
  return buffer;
}

static inline char *path_of(int fd) {
  static char path[32];
  sprintf(path, "/proc/self/fd/%d", fd);
  return path;
}

static inline struct stat about(const char *path) {
  struct stat status;
  OK(lstat(path, &status));
  return status;
}

static inline int events_of(int fd) {
  struct pollfd entry = {fd, POLLIN | POLLOUT | POLLRDHUP};
  OK(poll(&entry, 1, 0));
  return entry.revents;
}

static inline int await(int fd, int events) {
  struct pollfd entry = {fd, events};
  CHECK(poll(&entry, 1, 10000) == 1);
  return entry.revents;
}

static inline void ignore(int signal, siginfo_t *info, void *context) {}

// Interrupts, again and again, whatever blocks from now on.
static inline void interrupt_soon(void) {
  handle(SIGALRM, ignore, 0);
  OK(setitimer(ITIMER_REAL, &(struct itimerval){{0, 20000}, {0, 20000}}, 0));
}
