// Carries out the commands among its arguments, such as `write PATH TEXT read PATH`, and prints a line for each.
#define _GNU_SOURCE
#define _FILE_OFFSET_BITS 64
#include <arpa/inet.h>
#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <sys/wait.h>
#include <termios.h>
#include <unistd.h>

static char **next, buffer[1 << 16], *view;

static void *tick(void *unused) {
  usleep(1000);
  puts("tick");
  return unused;
}

static int show(int fd) {
  ssize_t count = fd < 0 ? -1 : read(fd, buffer, sizeof buffer);
  return count < 0 ? -1 : printf("%.*s\n", (int)count, buffer);
}

static int put(int flags) {
  int fd = open(*next++, O_WRONLY | O_CREAT | flags, 0666);
  const char *text = *next++;
  return fd < 0 || write(fd, text, strlen(text)) < 0 ? -1 : close(fd);
}

// Tries to change a file through a shared mapping that can only be read.
static int force(int fd) {
  char *bytes = mmap(0, 1, PROT_READ, MAP_SHARED, fd, 0);
  if (!mprotect(bytes, 1, PROT_WRITE)) return *bytes = '#', 0;
  return pwrite(open("/proc/self/mem", O_WRONLY), "#", 1, (size_t)bytes) < 0 ? -1 : 0;
}

static void on_alarm(int signal) {}

// `kind` is flock, posix or ofd, and `type` one of fcntl's. A length of zero is all that follows.
static int lock(const char *kind, int fd, int type, int waits, int start, int length) {
  struct flock record = {type, SEEK_SET, start, length};
  int operation = type == F_UNLCK ? LOCK_UN : type == F_RDLCK ? LOCK_SH : LOCK_EX;
  if (!strcmp(kind, "flock")) return flock(fd, operation | (waits ? 0 : LOCK_NB));
  if (!strcmp(kind, "ofd")) return fcntl(fd, waits ? F_OFD_SETLKW : F_OFD_SETLK, &record);
  return fcntl(fd, waits ? F_SETLKW : F_SETLK, &record);
}

// Takes `KIND PATH START LENGTH`. The file stays open.
static int lock_named(int type, int waits) {
  next += 4;
  return lock(next[-4], open(next[-3], O_RDWR), type, waits, atoi(next[-2]), atoi(next[-1]));
}

// Adds one to the number in the file `count` so many times, each under a lock on the file `lock`.
static int count_up(const char *kind, const char *how, int times) {
  int guard = open("lock", O_RDWR | O_CREAT, 0666), *mapped = 0;
  while (times--) {
    if (lock(kind, guard, F_WRLCK, 1, 0, 0)) return -1;
    int fd = open("count", O_RDWR | O_CREAT, 0666), number = 0;
    if (!strcmp(how, "mapped")) {
      ftruncate(fd, sizeof number);
      mapped = mapped ?: mmap(0, sizeof number, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
      ++*mapped;
    } else {
      read(fd, &number, sizeof number);
      number++;
      if (!strcmp(how, "replaced")) close(fd), fd = creat("new", 0666);
      pwrite(fd, &number, sizeof number, 0);
      if (!strcmp(how, "replaced") && rename("new", "count")) return -1;
    }
    if (!mapped) close(fd);
    if (lock(kind, guard, F_UNLCK, 1, 0, 0)) return -1;
    if (mapped) close(fd);
  }
  return 0;
}

// Opens files until that fails, and then does so in a child too.
static int exhaust(void) {
  int last = 0, status;
  for (int fd; (fd = open("/dev/null", O_RDONLY)) >= 0;) last = fd;
  printf("%s %d\n", strerrorname_np(errno), last + 1);
  if (fork()) return wait(&status), 1;
  closefrom(3);
  while (!pipe((int[2]){})) {}
  exit(puts(strerrorname_np(errno)) < 0);
}

// Negative for an error, zero for a plain success, and positive where it has printed its own line.
static int perform(const char *command) {
  struct stat status;
#define IS(name) !strcmp(command, name)
  if (IS("read")) return show(open(*next++, O_RDONLY));
  if (IS("write")) return put(O_TRUNC);
  if (IS("overwrite")) return put(0);
  if (IS("append")) return put(O_APPEND);
  if (IS("touch")) return utimensat(AT_FDCWD, *next++, 0, 0);
  if (IS("fsync")) return fsync(open(*next++, O_RDONLY));
  if (IS("fdatasync")) return fdatasync(open(*next++, O_RDONLY));
  if (IS("syncfs")) return syncfs(open(*next++, O_RDONLY));
  if (IS("write-through")) return put(O_SYNC);
  if (IS("lock")) return lock_named(F_WRLCK, 1);
  if (IS("try")) return lock_named(F_WRLCK, 0);
  if (IS("share")) return lock_named(F_RDLCK, 0);
  if (IS("unlock")) return lock_named(F_UNLCK, 0);
  if (IS("count")) return next += 3, count_up(next[-3], next[-2], atoi(next[-1]));
  if (IS("alarm")) return sigaction(SIGALRM, &(struct sigaction){.sa_handler = on_alarm}, 0), ualarm(20000, 0);
  if (IS("exhaust")) return exhaust();
  if (IS("poke")) return view[atoi(*next++)] = '#', 0;
  if (IS("msync")) return msync(view, 1, MS_SYNC);
  if (IS("unmap")) return munmap(view, 1);
  if (IS("holder")) {
    struct flock found = {F_WRLCK};
    return fcntl(open(*next++, O_RDONLY), F_GETLK, &found) ?: printf("%d:%d+%d\n", found.l_type, (int)found.l_start, (int)found.l_len);
  }
  if (IS("open")) return dup2(open(*next++, O_RDONLY), 9) < 0 ? -1 : 0;
  if (IS("reread")) return show(9);
  if (IS("input")) return show(0);
  if (IS("byte")) return read(0, buffer, 1) < 0 ? -1 : printf("%c\n", *buffer);
  if (IS("poll")) return printf("%d\n", poll(&(struct pollfd){0, POLLIN}, 1, atoi(*next++)));
  if (IS("pending")) return ioctl(0, FIONREAD, buffer) ?: printf("%d\n", *(int *)buffer);
  if (IS("force")) return force(open(*next++, O_RDONLY));
  if (IS("tick")) return pthread_create(&(pthread_t){0}, 0, tick, 0);
  if (IS("link")) return next += 2, linkat(AT_FDCWD, next[-2], AT_FDCWD, next[-1], AT_SYMLINK_FOLLOW);
  if (IS("symlink")) return next += 2, symlink(next[-2], next[-1]);
  if (IS("rename")) return next += 2, rename(next[-2], next[-1]);
  if (IS("chmod")) return next += 2, chmod(next[-2], strtol(next[-1], 0, 8));
  if (IS("remove")) return remove(*next++);
  if (IS("mkdir")) return mkdir(*next++, 0777);
  if (IS("cd")) return chdir(*next++);
  if (IS("pwd")) return puts(getcwd(buffer, sizeof buffer));
  if (IS("crash")) return *(volatile int *)0;
  if (IS("flood")) for (;;) fwrite(buffer, 1, sizeof buffer, stdout);
  if (IS("hoard")) for (int ends[2];;) pipe(ends), write(ends[1], buffer, sizeof buffer), close(ends[1]);
  if (IS("stat")) {
    if (stat(*next++, &status)) return -1;
    return printf("%lld %d %lld\n", (long long)status.st_ino, status.st_uid, (long long)status.st_mtime);
  }
  if (IS("list")) {
    DIR *folder = opendir(*next++);
    if (!folder) return -1;
    for (struct dirent *entry; (entry = readdir(folder));) if (*entry->d_name != '.') printf("%s ", entry->d_name);
    return puts("");
  }
  if (IS("map")) {
    view = mmap(0, 1, PROT_WRITE, MAP_SHARED, open(*next++, O_RDWR), 0);
    return view == MAP_FAILED ? -1 : (*view = '#', 0);
  }
  if (IS("hold")) {
    int count = atoi(*next++);
    for (int i = 0; i < 2 * count; i++)
      if (sprintf(buffer, "%d", i % count), read(open(buffer, O_RDONLY), buffer, 1) != 1) return -1;
    return 0;
  }
  if (IS("tcp")) {
    struct sockaddr_in address = {AF_INET, htons(atoi(*next++)), {htonl(INADDR_LOOPBACK)}};
    return connect(socket(AF_INET, SOCK_STREAM, 0), (void *)&address, sizeof address);
  }
  if (IS("unix")) {
    struct sockaddr_un address = {AF_UNIX};
    strncpy(address.sun_path, *next++, sizeof address.sun_path - 1);
    return connect(socket(AF_UNIX, SOCK_STREAM, 0), (void *)&address, sizeof address);
  }
  if (IS("raw")) {
    struct termios settings;
    return tcgetattr(0, &settings) ? -1 : (settings.c_lflag &= ~(ICANON | ECHO), tcsetattr(0, TCSANOW, &settings));
  }
  exit(2);
}

int main(int argc, char **argv) {
  setvbuf(stdout, 0, _IOLBF, 0);
  for (next = argv + 1; *next;) {
    int result = perform(*next++);
    if (result <= 0) puts(result ? strerrorname_np(errno) : "ok");
  }
}
