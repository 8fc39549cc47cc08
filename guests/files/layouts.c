// The structures and flags that differ between architectures, as the kernel's own headers define them.
#include <asm/stat.h>
#include <asm/statfs.h>
#include <asm/termbits.h>
#include <asm/ioctls.h>
#include <asm/socket.h>
#include <asm/unistd.h>
#include <linux/eventpoll.h>
#include <linux/fcntl.h>
#include <linux/stat.h>
#include <linux/time_types.h>

long syscall(long, ...);
int printf(const char *, ...);
void *memset(void *, int, unsigned long);

#define CHECK(condition) ((condition) || printf("line %d: %s\n", __LINE__, #condition))
#define CALL(name, ...) syscall(__NR_##name, __VA_ARGS__)

// Declares `it`, has the call fill it, and checks that nothing after it is written.
#define FILLED(type, name, ...) \
  struct { struct type value; unsigned char after[8]; } box; \
  struct type *it = memset(&box, 0x55, sizeof box); \
  CHECK(CALL(name, __VA_ARGS__) >= 0 && box.after[0] == 0x55 && box.after[7] == 0x55)

#define CHECK_STAT(type, name) { \
  FILLED(type, name, fd, it); \
  CHECK(it->st_ino == known.stx_ino && it->st_mode == 0100640 && it->st_nlink == 2 && it->st_size == 70001); \
  CHECK(it->st_uid == known.stx_uid && it->st_gid == known.stx_gid && it->st_rdev == 0 && (it->st_dev & 255) == (known.stx_dev_minor & 255)); \
  CHECK(it->st_blksize == known.stx_blksize && it->st_blocks == known.stx_blocks && it->st_ctime == known.stx_ctime.tv_sec); \
  CHECK(it->st_atime == 11 && it->st_atime_nsec == 12 && it->st_mtime == 13 && it->st_mtime_nsec == 14); \
  CHECK(CALL(name, CALL(openat, AT_FDCWD, "/dev/null", O_PATH), it) == 0 && it->st_rdev == 0x103); \
}

#define CHECK_STATFS(type, ...) { \
  FILLED(type, __VA_ARGS__, it); \
  CHECK(it->f_type == 0x9fa0 && it->f_bsize == 4096 && it->f_namelen == 255 && it->f_frsize == 4096 && it->f_spare[3] == 0); \
}

#define CHECK_LOCK(type, name, command) { \
  struct type lock = {F_WRLCK}; \
  CHECK(CALL(name, fd, command, &lock) == 0 && lock.l_type == F_RDLCK && lock.l_start == 5 && lock.l_len == 6 && lock.l_pid == -1); \
}

#ifndef __NR_fcntl64
#define __NR_fcntl64 __NR_fcntl
#define __NR_utimensat_time64 __NR_utimensat
#endif

int main(void) {
  static char bytes[70001];
  int fd = CALL(openat, AT_FDCWD, "file", O_RDWR | O_CREAT | O_LARGEFILE | O_NOFOLLOW, 0640), ends[2];
  CALL(write, fd, bytes, sizeof bytes), CALL(fsync, fd), CALL(linkat, AT_FDCWD, "file", AT_FDCWD, "other", 0);
  CALL(utimensat_time64, fd, 0, ((struct __kernel_timespec[]){{11, 12}, {13, 14}}), 0);
  struct statx known;
  {
    FILLED(statx, statx, fd, "", AT_EMPTY_PATH, STATX_BASIC_STATS, it);
    known = *it;
    CHECK(it->stx_atime.tv_sec == 11 && it->stx_mtime.tv_nsec == 14 && it->stx_size == 70001 && it->stx_nlink == 2);
  }
  CHECK_STAT(stat, fstat);
  CHECK_STATFS(statfs, statfs, "/proc");
  CHECK(CALL(fcntl64, fd, F_OFD_SETLK, (&(struct flock64){F_RDLCK, 0, 5, 6})) == 0);
  CHECK_LOCK(flock, fcntl, F_GETLK);
#ifdef __NR_fstat64
  CHECK_STAT(stat64, fstat64);
  CHECK_STATFS(statfs64, statfs64, "/proc", sizeof *it);
  CHECK_LOCK(flock64, fcntl64, F_GETLK64);
#endif
  CHECK(CALL(fcntl, fd, F_GETFL) == (O_RDWR | O_LARGEFILE | O_NOFOLLOW) && CALL(openat, AT_FDCWD, "file", O_DIRECTORY) < 0);
  CHECK(CALL(pipe2, ends, O_DIRECT) == 0 && CALL(fcntl, ends[1], F_GETFL) == (O_WRONLY | O_DIRECT));
  int epoll = CALL(epoll_create1, 0), master = CALL(openat, AT_FDCWD, "/dev/ptmx", O_RDWR), socket = CALL(socket, 1, 1, 0);
  CALL(epoll_ctl, epoll, EPOLL_CTL_ADD, ends[1], (&(struct epoll_event){EPOLLOUT, 0x1122334455667788}));
  {
    FILLED(epoll_event, epoll_pwait, epoll, it, 1, 0, 0, 0);
    CHECK(it->events == EPOLLOUT && it->data == 0x1122334455667788);
  }
  {
    FILLED(termios, ioctl, master, TCGETS, it);
    CHECK(it->c_iflag == (ICRNL | IXON) && it->c_cflag == (B38400 | CS8 | CREAD) && it->c_cc[VMIN] == 1 && it->c_cc[VLNEXT] == 22);
  }
  {
    FILLED(termios2, ioctl, master, TCGETS2, it);
    CHECK(it->c_oflag == (OPOST | ONLCR) && it->c_ispeed == 38400 && it->c_ospeed == 38400);
  }
  CALL(setsockopt, socket, SOL_SOCKET, SO_RCVTIMEO_NEW, (&(struct __kernel_sock_timeval){3, 500000}), 16);
  {
    FILLED(__kernel_old_timeval, getsockopt, socket, SOL_SOCKET, SO_RCVTIMEO_OLD, it, &(int){sizeof *it + 8});
    CHECK(it->tv_sec == 3 && it->tv_usec == 500000);
  }
  printf("ok\n");
}
