// The edge cases of descriptors, pipes, terminals and waiting.
#include "edges.h"
#include <pty.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/signalfd.h>
#include <sys/socket.h>
#include <sys/timerfd.h>

static int ends[2];

static int pending(int fd) {
  int count;
  return ioctl(fd, FIONREAD, &count) ?: count;
}

CASE(descriptors) {
  int path = OK(open("/", O_PATH));
  struct f_owner_ex owner;
  OK(pipe(ends));
  IS(dup2(-1, -1), -EBADF); IS(dup2(path, -1), -EBADF); IS(dup3(-1, -1, 0), -EINVAL);
  IS(dup3(path, 50, O_NONBLOCK), -EINVAL); IS(fcntl(path, F_DUPFD, -1), -EINVAL);
  IS(fcntl(path, F_SETFD, 2) ?: fcntl(path, F_GETFD), 0); IS(fcntl(path, F_SETFL, 0), -EBADF);
  IS(fcntl(path, 999), -EBADF); IS(ioctl(path, FIOCLEX), -EBADF); IS(close_range(9, 8, 0), -EINVAL);
  IS(close_range(200, 300, 1), -EINVAL); IS(close_range(path, path, CLOSE_RANGE_CLOEXEC) ?: fcntl(path, F_GETFD), 1);
  IS(events_of(path), POLLNVAL); IS(fcntl(ends[0], F_SETSIG, 65), -EINVAL);
  IS(fcntl(ends[0], F_SETOWN, 1 << 23), -ESRCH); IS(fcntl(ends[0], F_SETOWN, INT_MIN), -EINVAL);
  IS(fcntl(ends[0], F_GETOWN_EX, &owner) ?: owner.type, 0);
  IS(fcntl(ends[0], F_SETOWN_EX, &(struct f_owner_ex){3, 0}), -EINVAL);
  IS(fcntl(ends[0], F_SETOWN_EX, &(struct f_owner_ex){F_OWNER_TID, gettid()}) ?: fcntl(ends[0], F_GETOWN_EX, &owner) ?: owner.type, 0);
  IS(fcntl(ends[0], F_SETOWN, -getpgrp()) ?: fcntl(ends[0], F_GETOWN) == -getpgrp(), 1);
}

CASE(pipes) {
  IS(pipe(NOWHERE), -EFAULT); IS(pipe2(ends, O_APPEND), -EINVAL); IS(pipe2(ends, O_NONBLOCK), 0);
  IS(fcntl(ends[1], F_GETFL), O_WRONLY | O_NONBLOCK); IS(read(ends[0], buffer, 0), 0);
  IS(pread(ends[0], buffer, 1, 0), -ESPIPE); IS(pwrite(ends[0], buffer, 1, 0), -ESPIPE); IS(fsync(ends[0]), -EINVAL);
  IS(ftruncate(ends[1], 0), -EINVAL); IS(sync_file_range(ends[0], 0, 0, 0), -ESPIPE);
  IS(fcntl(ends[0], F_GET_SEALS), -EINVAL); IS(write(ends[1], NOWHERE, 1), -EFAULT);
  IS(write(ends[1], last_bytes(4), 9), -EFAULT); IS(pending(ends[1]), 0); IS(write(ends[1], "abcdef", 6), 6);
  IS(read(ends[0], NOWHERE, 1), -EFAULT); IS(read(ends[0], last_bytes(2), 9), -EFAULT);
  IS(read(ends[0], buffer, 99), 6); IS(fcntl(ends[0], F_SETPIPE_SZ, 0) == getpagesize(), 1);
  IS(fcntl(ends[0], F_SETPIPE_SZ, 70000), 131072); IS(fcntl(ends[0], F_SETPIPE_SZ, 1 << 21), -EPERM);
  IS(fcntl(ends[0], F_SETPIPE_SZ, -1), -EINVAL); IS(write(ends[1], buffer, 70000), 70000);
  IS(fcntl(ends[0], F_SETPIPE_SZ, 65536), -EBUSY); IS(write(open(path_of(ends[0]), O_WRONLY), "x", 1), 1);
  close(ends[0]);
  IS(write(ends[1], "", 0), 0);
}

CASE(packets) {
  IS(pipe2(ends, O_DIRECT | O_NONBLOCK), 0);
  PUT(ends[1], "one"), PUT(ends[1], "three"), PUT(ends[1], "five");
  SAYS(next_read(ends[0]), "one"); IS(read(ends[0], buffer, 2), 2); SAYS(next_read(ends[0]), "five");
  IS(write(ends[1], buffer, getpagesize() + 1) - getpagesize(), 1); IS(read(ends[0], buffer, 99999) - getpagesize(), 0);
  IS(read(ends[0], buffer, 99999), 1); IS(fcntl(ends[1], F_SETFL, 0), 0);
  PUT(ends[1], "a"), PUT(ends[1], "b");
  SAYS(next_read(ends[0]), "ab");
}

CASE(readiness_signals) {
  mask(SIG_BLOCK, SIGIO), mask(SIG_BLOCK, SIGRTMIN), OK(pipe(ends));
  OK(fcntl(ends[0], F_SETOWN, getpid()) | fcntl(ends[0], F_SETFL, O_ASYNC));
  SAYS(next_signal(SIGIO), "none"); SAYS((PUT(ends[1], "x"), next_signal(SIGIO)), "128");
  SAYS((GET(ends[0], "x"), next_signal(SIGIO)), "none");
  OK(fcntl(ends[0], F_SETSIG, SIGRTMIN));
  SAYS((PUT(ends[1], "x"), next_signal(SIGRTMIN)), "1 0x41"); SAYS((close(ends[1]), next_signal(SIGRTMIN)), "1 0x41");
  SAYS(next_signal(SIGRTMIN), "none");
  OK(pipe(ends)), PUT(ends[1], "x");
  OK(fcntl(ends[1], F_SETOWN, getpid()) | fcntl(ends[1], F_SETSIG, SIGRTMIN) | ioctl(ends[1], FIOASYNC, &(int){1}));
  SAYS((GET(ends[0], "x"), next_signal(SIGRTMIN)), "2 0x304"); SAYS((close(ends[0]), next_signal(SIGRTMIN)), "2 0x304");
  OK(socketpair(AF_UNIX, SOCK_STREAM, 0, ends));
  OK(ioctl(ends[0], FIOSETOWN, &(int){getpid()}) | fcntl(ends[0], F_SETSIG, SIGRTMIN) | fcntl(ends[0], F_SETFL, O_ASYNC));
  SAYS((PUT(ends[1], "x"), next_signal(SIGRTMIN)), "1 0x41");
  SAYS((PUT(ends[0], "y"), GET(ends[1], "y"), next_signal(SIGRTMIN)), "none");
  SAYS((shutdown(ends[1], SHUT_WR), next_signal(SIGRTMIN)), "1 0x41");
  SAYS((close(ends[1]), next_signal(SIGRTMIN)), "6 0x18");
  IS(STATUS_OF(mask(SIG_UNBLOCK, SIGIO), pipe(ends), fcntl(ends[0], F_SETOWN, getpid()), fcntl(ends[0], F_SETFL, O_ASYNC), PUT(ends[1], "x")), SIGIO);
}

CASE(counters_and_timers) {
  int counter = OK(eventfd(-1, EFD_NONBLOCK)), timer = OK(timerfd_create(CLOCK_MONOTONIC, TFD_NONBLOCK));
  sigset_t set = set_of(SIGUSR1);
  struct itimerspec setting;
  uint64_t value;
  IS(eventfd(0, 2), -EINVAL); IS(read(counter, buffer, 7), -EINVAL); IS(read(counter, &value, 9) + value, 4294967303);
  IS(write(counter, &(uint64_t){-1}, 8), -EINVAL); IS(write(counter, &(uint64_t){-2}, 8), 8);
  IS(events_of(counter), POLLIN); IS(write(counter, &(uint64_t){1}, 8), -EAGAIN); IS(lseek(counter, 5, SEEK_SET), 0);
  IS(pread(counter, buffer, 8, 0), -ESPIPE); IS(fsync(counter), -EINVAL); IS(pending(counter), -ENOTTY);
  IS(fcntl(counter, F_SETFL, O_ASYNC) ?: fcntl(counter, F_GETFL), O_RDWR);
  IS(timerfd_create(CLOCK_PROCESS_CPUTIME_ID, 0), -EINVAL); IS(timerfd_create(CLOCK_REALTIME_ALARM, 0), -EPERM);
  IS(timerfd_create(0, 1), -EINVAL); IS(timerfd_settime(timer, 4, &(struct itimerspec){}, 0), -EINVAL);
  IS(timerfd_settime(counter, 0, &(struct itimerspec){}, 0), -EINVAL);
  IS(timerfd_settime(timer, 0, &(struct itimerspec){{0, -1}}, 0), -EINVAL); IS(write(timer, buffer, 8), -EINVAL);
  IS(write(timer, buffer, 0), -EINVAL);
  IS(timerfd_settime(timer, 0, &(struct itimerspec){{5, 6}}, 0) ?: timerfd_gettime(timer, &setting) ?: setting.it_interval.tv_sec, 5);
  IS(timerfd_settime(timer, TFD_TIMER_ABSTIME, &(struct itimerspec){.it_value = {0, 1}}, 0) ?: await(timer, POLLIN), POLLIN);
  IS(read(timer, &value, 8) + value, 9); IS(read(timer, &value, 8), -EAGAIN); IS(signalfd(counter, &set, 0), -EINVAL);
  IS(signalfd(-2, &set, 0), -EBADF); IS(signalfd(-1, &set, 1), -EINVAL);
  IS(read(signalfd(-1, &set, 0), buffer, 127), -EINVAL);
}

static int control(int epoll, int operation, int fd, unsigned events) {
  return epoll_ctl(epoll, operation, fd, &(struct epoll_event){events, {.u64 = 7LL << 32}});
}

// The events of the first that is ready.
static int fired(int epoll) {
  struct epoll_event event = {};
  return OK(epoll_wait(epoll, &event, 1, 0)) && event.data.u64 == 7LL << 32 ? event.events : 0;
}

CASE(epolls) {
  int epoll = OK(epoll_create1(0)), outer = OK(epoll_create1(0));
  OK(pipe(ends));
  IS(epoll_create(0), -EINVAL); IS(epoll_create1(O_NONBLOCK), -EINVAL);
  IS(epoll_ctl(epoll, EPOLL_CTL_ADD, -1, 0), -EFAULT); IS(control(epoll, 9, ends[0], 0), -EINVAL);
  IS(control(epoll, EPOLL_CTL_ADD, epoll, 0), -EINVAL); IS(control(ends[1], EPOLL_CTL_ADD, ends[0], 0), -EINVAL);
  IS(control(epoll, EPOLL_CTL_MOD, ends[0], 0), -ENOENT);
  IS(control(epoll, EPOLL_CTL_ADD, open("/dev/null", O_RDONLY), 0), -EPERM);
  IS(control(epoll, EPOLL_CTL_ADD, open("/dev/random", O_RDONLY), 0), 0);
  IS(control(epoll, EPOLL_CTL_ADD, open("/proc/self/mountinfo", O_RDONLY), EPOLLPRI), 0);
  IS(control(epoll, EPOLL_CTL_ADD, outer, EPOLLEXCLUSIVE), -EINVAL);
  IS(control(epoll, EPOLL_CTL_ADD, ends[1], EPOLLEXCLUSIVE | EPOLLRDHUP), -EINVAL);
  IS(control(epoll, EPOLL_CTL_ADD, ends[1], EPOLLEXCLUSIVE), 0); IS(control(epoll, EPOLL_CTL_MOD, ends[1], 0), -EINVAL);
  IS(epoll_wait(epoll, (void *)buffer, 0, 0), -EINVAL); IS(epoll_wait(ends[0], (void *)buffer, 1, 0), -EINVAL);
  IS(epoll_wait(epoll, NOWHERE, 1, 0), 0); IS(read(epoll, buffer, 0), -EINVAL); IS(write(epoll, buffer, 1), -EINVAL);
  IS(control(epoll, EPOLL_CTL_ADD, ends[0], EPOLLIN | EPOLLET), 0);
  IS(control(outer, EPOLL_CTL_ADD, epoll, EPOLLIN | EPOLLOUT), 0); IS(control(epoll, EPOLL_CTL_ADD, outer, 0), -ELOOP);
  IS(fired(outer), 0);
  PUT(ends[1], "x");
  IS(fired(outer), POLLIN); IS(events_of(outer), POLLIN); IS(epoll_wait(epoll, NOWHERE, 1, 0), -EFAULT);
  IS(fired(epoll), POLLIN); IS(fired(epoll), 0); IS(fired(outer), 0);
  PUT(ends[1], "x");
  IS(fired(epoll), POLLIN); IS(control(epoll, EPOLL_CTL_MOD, ends[0], EPOLLIN | EPOLLONESHOT), 0);
  IS(fired(epoll), POLLIN);
  close(ends[1]);
  IS(fired(epoll), 0); IS(control(epoll, EPOLL_CTL_MOD, ends[0], 0), 0); IS(fired(epoll), POLLHUP);
  int copy = dup(ends[0]);
  close(ends[0]);
  IS(control(epoll, EPOLL_CTL_DEL, copy, 0), -ENOENT); IS(fired(epoll), POLLHUP); IS(close(copy) ?: fired(epoll), 0);
  int timer = OK(timerfd_create(CLOCK_MONOTONIC, 0));
  OK(control(epoll, EPOLL_CTL_ADD, timer, EPOLLIN) | timerfd_settime(timer, 0, &(struct itimerspec){.it_value = MILLISECONDS(1)}, 0));
  IS(epoll_wait(outer, (void *)buffer, 9, 5000), 1);
}

CASE(polls) {
  struct pollfd entries[] = {{-1, POLLIN, 7}, {77, 0}};
  struct timeval time = {0, 1000};
  fd_set set = {};
  OK(pipe(ends));
  IS(poll(entries, 2, -1), 1); IS(entries[0].revents, 0); IS(entries[1].revents, POLLNVAL); IS(poll(NOWHERE, 0, 0), 0);
  IS(poll(NOWHERE, 1, 0), -EFAULT); IS(poll(entries, INT_MAX, 0), -EINVAL);
  IS(ppoll(0, 0, &(struct timespec){-1}, 0), -EINVAL); IS(syscall(SYS_ppoll, 0, 0, 0, buffer, 4), -EINVAL);
  IS(select(-1, 0, 0, 0, &time), -EINVAL); IS(select(1, NOWHERE, 0, 0, &time), -EFAULT);
  IS(select(0, NOWHERE, 0, 0, &time) + time.tv_usec, 0);
  FD_SET(50, &set);
  IS(select(51, &set, 0, 0, &time), -EBADF); IS(select(50, &set, 0, 0, &time), 0); IS(FD_ISSET(50, &set), 0);
  FD_SET(ends[1], &set), close(ends[0]);
  IS(select(50, &set, &set, 0, &time), 2); IS(select(50, 0, 0, &set, &time), 0);
}

static int master, slave;
static struct termios modes;

// What is echoed once `modes` are set and `keys` typed.
static char *type(const char *keys) {
  OK(tcsetattr(slave, TCSANOW, &modes)), PUT(master, keys), usleep(20000);
  return next_read(master);
}

CASE(line_editing) {
  OK(openpty(&master, &slave, 0, 0, 0)), OK(tcgetattr(slave, &modes));
  SAYS(text("%o %o %o %o", modes.c_iflag, modes.c_oflag, modes.c_cflag, modes.c_lflag), "2400 5 277 105073");
  SAYS(type("ab\177c\r"), "ab\010 \010c\r\n"); SAYS(next_read(slave), "ac\n");
  SAYS(type("a b-c  \27d\n"), "a b-c  \010 \010\010 \010\010 \010d\r\n"); SAYS(next_read(slave), "a b-d\n");
  SAYS(type("ab\25\1\177\26\25\n"), "ab\010 \010\010 \010^A\010 \010\010 \010^\010^U\r\n");
  SAYS(next_read(slave), "\025\n"); SAYS(type("ab\4\4"), "ab"); SAYS(next_read(slave), "ab");
  SAYS(next_read(slave), ""); SAYS(type("ab\3c\n"), "^Cc\r\n"); SAYS(next_read(slave), "c\n");
  SAYS(type("\23\21a\n"), "a\r\n"); SAYS(next_read(slave), "a\n");
  modes.c_cc[VEOL] = ';', modes.c_lflag &= ~(ECHOE | ECHOKE);
  SAYS(type("ab\177\25c;"), "ab^?^U\r\nc;"); SAYS(next_read(slave), "c;");
  modes.c_lflag = ICANON | ECHONL, modes.c_iflag |= ISTRIP;
  SAYS(type("\341\n"), "\r\n"); SAYS(next_read(slave), "a\n");
  modes.c_lflag = 0, modes.c_cc[VMIN] = 3;
  SAYS(type("ab"), "(nothing)"); IS(events_of(slave), POLLOUT); IS(pending(slave), 2); SAYS(type("c"), "(nothing)");
  SAYS(next_read(slave), "abc");
  modes.c_cc[VTIME] = 1;
  SAYS(type("d"), "(nothing)"); SAYS(next_read(slave), "d");
  modes.c_oflag = OPOST | OCRNL, OK(tcsetattr(slave, TCSANOW, &modes)), PUT(slave, "a\r\n"), usleep(20000);
  SAYS(next_read(master), "a\n\n");
}

CASE(terminals) {
  OK(openpty(&master, &slave, 0, 0, 0));
  IS(tcflush(slave, 3), -EINVAL); IS(tcflow(slave, 4), -EINVAL); IS(tcgetpgrp(slave), -ENOTTY);
  IS(tcgetpgrp(master), 0); IS(tcgetsid(master), -ENOTTY); IS(ioctl(slave, TIOCGPTN, buffer), -ENOTTY);
  IS(ioctl(master, TIOCGPTLCK, buffer), 0); IS(ioctl(slave, TIOCGETD, buffer) ?: *buffer, 0);
  IS(ioctl(slave, TIOCSCTTY, 0), -EPERM); IS(ioctl(slave, TIOCNOTTY), -ENOTTY);
  IS(ioctl(slave, TIOCSPGRP, &(int){-1}), -EINVAL); IS(lseek(slave, 0, SEEK_SET), -ESPIPE);
  PUT(slave, "lost"), usleep(20000);
  IS(tcflush(master, TCIFLUSH) ?: pending(master), 0);
  OK(fcntl(slave, F_SETFL, O_NONBLOCK));
  IS(write(slave, buffer, 6000), 6000); // Much more fits only once a kernel worker has moved the first part on.
  mask(SIG_BLOCK, SIGHUP), OK(setsid()), OK(ioctl(slave, TIOCSCTTY, 0));
  IS(tcgetpgrp(slave) == getpid(), 1); IS(opens(open("/dev/tty", O_RDWR)), 0);
  close(master);
  SAYS(next_signal(SIGHUP), "128"); IS(read(slave, buffer, 1), 0); IS(write(slave, buffer, 1), -EIO);
  IS(events_of(slave), POLLIN | POLLOUT | POLLERR | POLLHUP); IS(pending(slave), -EIO);
  IS(open("/dev/tty", O_RDWR), -ENXIO);
}
