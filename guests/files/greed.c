// `greed WHAT COUNT` asks the kernel for COUNT of something, and stops at the first refusal.
#define _GNU_SOURCE
#define _FILE_OFFSET_BITS 64
#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <netinet/in.h>
#include <poll.h>
#include <pty.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/inotify.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/timerfd.h>
#include <unistd.h>

static char buffer[1 << 20], long_name[256];
static int count, ends[2];

#define EACH for (int i = 0; i < count; i++)
#define OK(call) ({ long result_ = (call); if (result_ < 0) printf("%s\n", strerrorname_np(errno)), exit(0); result_; })

static char *name(int number) {
  static char text[16];
  sprintf(text, "%d", number);
  return text;
}

static void watch(int epoll, int fd) { OK(epoll_ctl(epoll, EPOLL_CTL_ADD, fd, &(struct epoll_event){EPOLLIN})); }

static void files(void) {
  EACH close(OK(creat(name(i), 0666)));
  DIR *folder = opendir(".");
  for (struct dirent *entry; (entry = readdir(folder));) OK(access(entry->d_name, R_OK));
  EACH OK(unlink(name(i)));
}

static void depth(void) {
  EACH OK(mkdir(long_name, 0777)), OK(chdir(long_name));
  int fd = OK(open("file", O_RDWR | O_CREAT, 0666));
  for (int i = 0; i < 1000; i++) OK((long)mmap(0, 1, PROT_READ, MAP_PRIVATE, fd, 0));
  OK(unlink("file"));
  EACH OK(chdir("..")), OK(rmdir(long_name));
}

// Each level has `count` ways to the next.
static void tangle(void) {
  int inner = OK(timerfd_create(CLOCK_MONOTONIC, 0));
  for (int level = 0, outer; level < 5; level++, inner = outer) {
    outer = OK(epoll_create1(0));
    EACH watch(outer, OK(dup(inner)));
  }
  OK(epoll_wait(inner, (void *)buffer, 1, 1));
}

static void connections(void) {
  struct sockaddr_in address = {AF_INET, htons(5000), {htonl(INADDR_LOOPBACK)}};
  int listener = socket(AF_INET, SOCK_STREAM, 0);
  OK(bind(listener, (void *)&address, sizeof address)), OK(listen(listener, 1));
  EACH OK(connect(OK(socket(AF_INET, SOCK_STREAM, 0)), (void *)&address, sizeof address)), OK(accept(listener, 0, 0));
}

// Sends a socket over itself and closes it.
static void knot(void) {
  union { struct cmsghdr header; char bytes[CMSG_SPACE(4)]; } control = {{CMSG_LEN(4), SOL_SOCKET, SCM_RIGHTS}};
  OK(socketpair(AF_UNIX, SOCK_DGRAM, 0, ends));
  memcpy(CMSG_DATA(&control.header), &ends[1], 4);
  OK(sendmsg(ends[0], &(struct msghdr){0, 0, 0, 0, &control, sizeof control}, 0));
  close(ends[0]), close(ends[1]);
}

// Fills a channel, and reads all but a byte.
static void leave_a_byte(int size) { OK(write(ends[1], buffer, size)), OK(read(ends[0], buffer, size - 1)); }

int main(int argc, char **argv) {
  count = atoi(argv[2]), memset(long_name, 'n', 255);
#define IS(what) !strcmp(argv[1], what)
  if (IS("files")) files();
  if (IS("depth")) depth();
  if (IS("tangle")) tangle();
  if (IS("connections")) connections();
  if (IS("knots")) EACH knot();
  if (IS("names")) EACH memcpy(long_name, name(i), strlen(name(i))), OK(mkdir(long_name, 0777));
  if (IS("misses")) EACH memcpy(long_name, name(i), strlen(name(i))), access(long_name, F_OK);
  if (IS("churn")) EACH close(OK(creat(long_name, 0666))), OK(unlink(long_name));
  if (IS("sparse")) EACH OK(pwrite(OK(creat(name(i), 0666)), "x", 1, 1LL << 40)), OK(unlink(name(i)));
  if (IS("pipes")) EACH OK(pipe(ends)), OK(fcntl(ends[0], F_SETPIPE_SZ, 1 << 20)), leave_a_byte(1 << 20);
  if (IS("sockets")) EACH OK(socketpair(AF_UNIX, SOCK_STREAM, 0, ends)), leave_a_byte(1 << 16);
  if (IS("terminals")) EACH OK(openpty(ends, ends + 1, 0, 0, 0)), OK(write(ends[0], memset(buffer, '\n', 6000), 6000));
  if (IS("locks")) for (int fd = OK(creat("file", 0666)), i = 0; i < count; i++) OK(fcntl(fd, F_SETLK, &(struct flock){F_WRLCK, SEEK_SET, 2 * i, 1}));
  if (IS("watches")) for (int fd = OK(inotify_init()), i = 0; i < count; i++) OK(mkdir(name(i), 0777)), OK(inotify_add_watch(fd, name(i), IN_ALL_EVENTS));
  if (IS("interests")) for (int epoll = OK(epoll_create1(0)), i = OK(pipe(ends)); i < count; i++) {
    if (i % 1000 == 0) OK(pipe(ends));
    watch(epoll, OK(dup2(ends[0], 20000 + i % 1000)));
  }
  puts("ok");
}
