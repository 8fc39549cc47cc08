// Makes seeded random calls on a few names and descriptors, and prints each outcome, to be compared with Linux's.
// No path is absolute or has `..`, so all stays inside the current folder. Nothing blocks.
#include "files.h"
#include <sys/epoll.h>
#include <sys/file.h>
#include <sys/socket.h>

enum { FIRST = 3, SLOTS = 12 };
static uint64_t state;
static char buffer[8192];

static unsigned pick(unsigned count) {
  state = state * 6364136223846793005u + 1442695040888963407u;
  return (state >> 33) % count;
}

#define ONE_OF(...) ({ const long choices[] = {__VA_ARGS__}; choices[pick(sizeof choices / sizeof *choices)]; })

static const char *path(void) {
  static const char *paths[] = {"a", "b", "c", "d", "a", "b", "a/a", "a/b", "b/a", "c/d", "a/a/b", "a/", "b/", "a/.", "./c"};
  return paths[pick(sizeof paths / sizeof *paths)];
}

// Which of a rename's errors such a path gives depends on the version of Linux.
static int ends_in_slash(const char *name) { return name[strlen(name) - 1] == '/'; }

static long summary(int failed, struct stat *status) {
  return failed ? -1 : S_ISREG(status->st_mode) ? status->st_size * 100 + status->st_nlink : status->st_mode >> 12;
}

static long checksum(long count) {
  long sum = count;
  for (long i = 0; i < count; i++) sum = (sum * 31 + (unsigned char)buffer[i]) % 1000003;
  return sum;
}

static int is_folder(int fd) {
  struct stat status;
  return !fstat(fd, &status) && S_ISDIR(status.st_mode);
}

static long count_entries(const char *name) {
  DIR *folder = opendir(name);
  long count = 0;
  if (!folder) return -1;
  while (readdir(folder)) count++;
  return closedir(folder), count;
}

#define TRY(call) case __COUNTER__ - base: return *text = #call, (call)

static long on_files(const char **text, const char *first, const char *second, int fd, int other, unsigned size) {
  enum { base = __COUNTER__ + 1 };
  struct stat status;
  long mode = ONE_OF(O_RDONLY, O_RDWR, O_RDWR, O_WRONLY), offset = pick(9000);
  long flags = ONE_OF(0, O_CREAT, O_CREAT, O_CREAT | O_EXCL, O_TRUNC, O_APPEND, O_NOFOLLOW, O_DIRECTORY, O_PATH);
  switch (pick(22)) {
    TRY(open(first, mode | flags, 0666));
    TRY(open(first, mode | O_CREAT, 0666));
    TRY(openat(fd, first, mode | flags, 0666));
    TRY(close(fd));
    TRY(dup2(fd, other));
    TRY(checksum(read(fd, buffer, size)));
    TRY(write(fd, buffer, size));
    TRY(checksum(pread(fd, buffer, size, offset)));
    TRY(pwrite(fd, buffer, size, offset));
    TRY(is_folder(fd) ? 0 : lseek(fd, offset - 3000, size % 3));
    TRY(ftruncate(fd, offset));
    TRY(truncate(first, offset));
    TRY(mkdir(first, 0777));
    TRY(rmdir(first));
    TRY(unlink(first));
    TRY(ends_in_slash(first) || ends_in_slash(second) ? 0 : renameat2(AT_FDCWD, first, AT_FDCWD, second, size % 3));
    TRY(link(first, second));
    TRY(symlink(first, second));
    TRY(summary(fstatat(AT_FDCWD, first, &status, size % 2 * AT_SYMLINK_NOFOLLOW), &status));
    TRY(summary(fstat(fd, &status), &status));
    TRY(count_entries(first));
    TRY(flock(fd, LOCK_NB | (size % 3 ? size % 3 : LOCK_UN)));
  }
  abort();
}

static long pass(int fd, int passed, int receives) {
  union { struct cmsghdr header; char bytes[CMSG_SPACE(sizeof(int))]; } control = {{CMSG_LEN(sizeof(int)), SOL_SOCKET, SCM_RIGHTS}};
  struct msghdr message = {.msg_iov = &(struct iovec){buffer, 5}, .msg_iovlen = 1, .msg_control = &control, .msg_controllen = sizeof control};
  struct stat status;
  memcpy(CMSG_DATA(&control.header), &passed, sizeof passed);
  // Linux collects sockets that are in flight at a time of its own choosing, so only pipes are passed.
  if (!receives) return !fstat(passed, &status) && S_ISFIFO(status.st_mode) ? sendmsg(fd, &message, 0) : 0;
  return recvmsg(fd, &message, 0);
}

// The order in which Linux reports events is not promised.
static long all_events(int epoll) {
  struct epoll_event events[64];
  long count = epoll_wait(epoll, events, 64, 0), sum = count;
  for (long i = 0; i < count; i++) sum += 100 * events[i].data.fd * events[i].events;
  return sum;
}

static long on_channels(const char **text, int epoll, int fd, int other, unsigned size) {
  enum { base = __COUNTER__ + 1 };
  int ends[2];
  struct epoll_event event = {ONE_OF(EPOLLIN, EPOLLOUT, EPOLLIN | EPOLLRDHUP, EPOLLIN | EPOLLONESHOT), {.fd = fd}};
  long kind = ONE_OF(SOCK_STREAM, SOCK_STREAM, SOCK_SEQPACKET);
  switch (pick(14)) {
    TRY(pipe2(ends, O_NONBLOCK));
    TRY(socketpair(AF_UNIX, kind | SOCK_NONBLOCK, 0, ends));
    TRY(close(fd));
    TRY(dup2(fd, other));
    TRY(checksum(read(fd, buffer, size % 100)));
    TRY(write(fd, buffer, size % 50));
    TRY(checksum(recv(fd, buffer, 1 + size % 100, MSG_PEEK)));
    TRY(size % 4 ? 0 : shutdown(fd, size % 3));
    TRY(events_of(fd));
    TRY(pass(fd, other, 0));
    TRY(pass(fd, other, 1));
    TRY(epoll_ctl(epoll, 1 + size % 3, fd, &event));
    TRY(all_events(epoll));
    TRY(ioctl(fd, FIONREAD, ends) ? -1 : ends[0]);
  }
  abort();
}

// `shuffle files|channels SEED COUNT`
int executed(int argc, char **argv) {
  int epoll = fcntl(epoll_create1(0), F_DUPFD, 100);
  state = atoi(argv[2]);
  signal(SIGPIPE, SIG_IGN);
  close_range(FIRST, epoll - 1, 0);
  setrlimit(RLIMIT_NOFILE, &(struct rlimit){FIRST + SLOTS + 4, FIRST + SLOTS + 4});
  for (int step = 0; step < atoi(argv[3]); step++) {
    const char *text, *first = path(), *second = path();
    int fd = FIRST + pick(SLOTS), other = FIRST + pick(SLOTS);
    unsigned size = pick(6000);
    buffer[pick(50)] = step;
    close_range(FIRST + SLOTS, epoll - 1, 0);
    long result = *argv[1] == 'f' ? on_files(&text, first, second, fd, other, size) : on_channels(&text, epoll, fd, other, size);
    printf("%d %.14s %s %s %d %d %u = %ld %d\n", step, text, first, second, fd, other, size, result, result < 0 ? errno : 0);
  }
  return 0;
}
