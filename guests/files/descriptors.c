// Descriptors, pipes, and waiting for them.
#include "files.h"
#include <pty.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/inotify.h>
#include <sys/signalfd.h>
#include <sys/sysmacros.h>
#include <sys/timerfd.h>

static char big[200000];

CASE(duplicates) {
  int fd = OK(open("/dev/null", O_RDWR | O_CLOEXEC | O_NOFOLLOW)), copy = OK(dup(fd));
  CHECK(fcntl(fd, F_GETFD) == FD_CLOEXEC && fcntl(copy, F_GETFD) == 0 && fcntl(fd, F_DUPFD, 50) == 50);
  OK(fcntl(copy, F_SETFL, O_NONBLOCK | O_WRONLY));
  CHECK((fcntl(fd, F_GETFL) & (O_ACCMODE | O_NONBLOCK | O_NOFOLLOW | O_DIRECTORY)) == (O_RDWR | O_NONBLOCK | O_NOFOLLOW));
  CHECK(dup2(fd, fd) == fd && dup3(fd, 51, O_CLOEXEC) == 51);
  FAILS(dup3(fd, fd, 0), EINVAL);
  OK(close_range(50, ~0u, 0));
  FAILS(close(51), EBADF);
  close(fd);
  CHECK(dup(copy) == fd);
  OK(setrlimit(RLIMIT_NOFILE, &(struct rlimit){20, 20}));
  while (dup(fd) >= 0) {}
  CHECK(errno == EMFILE);
  FAILS(dup2(fd, 20), EBADF);
}

CASE(pipes) {
  int ends[2], count;
  OK(pipe2(ends, O_NONBLOCK));
  FAILS(read(ends[0], big, 1), EAGAIN);
  FAILS(lseek(ends[0], 0, SEEK_SET), ESPIPE);
  CHECK(write(ends[1], big, sizeof big) == 65536 && events_of(ends[1]) == 0 && fcntl(ends[0], F_GETPIPE_SZ) == 65536);
  CHECK(read(ends[0], big, 100) == 100 && ioctl(ends[0], FIONREAD, &count) == 0 && count == 65436);
  FAILS(write(ends[1], big, 4096), EAGAIN);
  close(ends[1]);
  CHECK(events_of(ends[0]) == (POLLIN | POLLHUP) && read(ends[0], big, sizeof big) == 65436 && events_of(ends[0]) == POLLHUP);
  GET(ends[0], "");
  OK(pipe(ends));
  close(ends[0]);
  CHECK(events_of(ends[1]) == (POLLOUT | POLLERR) && STATUS_OF(write(ends[1], "x", 1)) == SIGPIPE);
}

CASE(long_writes) {
  int ends[2], total = 0;
  OK(pipe(ends));
  for (unsigned i = 0; i < sizeof big; i++) big[i] = i % 251;
  if (!fork()) _exit(write(ends[1], big, sizeof big) != sizeof big);
  for (char piece[7000]; total < (int)sizeof big;) {
    int count = OK(read(ends[0], piece, sizeof piece));
    CHECK(!memcmp(piece, big + total, count));
    total += count;
  }
  CHECK(wait(&total) > 0 && total == 0);
  interrupt_soon();
  CHECK(write(ends[1], big, sizeof big) == 65536);
  FAILS(write(ends[1], big, 1), EINTR);
}

static void *read_word(void *fd) {
  GET((intptr_t)fd, "word");
  return 0;
}

CASE(a_read_outlives_its_descriptor) {
  int ends[2];
  OK(pipe(ends));
  pthread_t reader = start(read_word, (void *)(intptr_t)ends[0]);
  // On a loaded machine, a fixed pause wouldn't do.
  for (int asleep = 0; !asleep; usleep(1000)) {
    DIR *tasks = opendir("/proc/self/task");
    for (struct dirent *task; (task = readdir(tasks));) {
      sprintf(big, "/proc/self/task/%s/stat", task->d_name);
      asleep |= atoi(task->d_name) > 0 && atoi(task->d_name) != getpid() && strstr(contents(big), ") S ");
    }
    closedir(tasks);
  }
  close(ends[0]);
  PUT(ends[1], "word");
  join(reader);
  CHECK(events_of(ends[1]) & POLLERR);
}

IN_FOLDER(fifos) {
  OK(mkfifo("f", 0666));
  FAILS(open("f", O_WRONLY | O_NONBLOCK), ENXIO);
  int fd = OK(open("f", O_RDONLY | O_NONBLOCK));
  CHECK(events_of(fd) == 0 && S_ISFIFO(about("f").st_mode));
  close(open("f", O_WRONLY));
  CHECK(events_of(fd) == POLLHUP);
  close(fd);
  if (!fork()) usleep(5000), make("f", "hi"), _exit(0);
  HOLDS("f", "hi");
  interrupt_soon();
  FAILS(open("f", O_RDONLY), EINTR);
  FAILS(open("f", O_WRONLY | O_NONBLOCK), ENXIO);
}

CASE(polling) {
  int ends[2];
  fd_set readable, writable;
  OK(pipe(ends));
  struct pollfd entries[] = {{ends[0], POLLIN}, {-1, POLLIN}, {99, POLLIN}};
  int64_t before = now(CLOCK_MONOTONIC);
  CHECK(poll(entries, 2, 15) == 0 && now(CLOCK_MONOTONIC) - before >= 15000000);
  CHECK(poll(entries, 3, -1) == 1 && entries[2].revents == POLLNVAL);
  FD_ZERO(&readable);
  FD_SET(ends[0], &readable), FD_SET(ends[1], &readable), writable = readable;
  CHECK(select(FD_SETSIZE, &readable, &writable, 0, 0) == 1 && FD_ISSET(ends[1], &writable) && !FD_ISSET(ends[0], &readable));
  struct timeval timeout = {0, 5000};
  FD_SET(ends[0], &readable);
  CHECK(select(ends[0] + 1, &readable, 0, 0, &timeout) == 0 && timeout.tv_usec == 0);
  FD_SET(40, &readable);
  FAILS(select(41, &readable, 0, 0, 0), EBADF);
  sigset_t none = set_of(SIGUSR2), after;
  handle(SIGUSR1, ignore, SA_RESTART), mask(SIG_BLOCK, SIGUSR1), raise(SIGUSR1);
  FAILS(ppoll(entries, 1, 0, &none), EINTR);
  raise(SIGUSR1);
  FAILS(pselect(0, 0, 0, 0, 0, &none), EINTR);
  CHECK(sigprocmask(0, 0, &after) == 0 && sigismember(&after, SIGUSR1));
}

static int watch(int epoll, int operation, int fd, unsigned events) {
  return epoll_ctl(epoll, operation, fd, &(struct epoll_event){events, {.u64 = 0x1122334400000000 + fd}});
}

// The descriptor that is ready, or 0.
static int ready(int epoll, int timeout) {
  struct epoll_event events[2];
  int count = OK(epoll_wait(epoll, events, 2, timeout));
  CHECK(count == 0 || (count == 1 && events[0].data.u64 >> 32 == 0x11223344));
  return count ? (int)events[0].data.u64 : 0;
}

CASE(epolling) {
  int ends[2], epoll = OK(epoll_create1(0)), outer = OK(epoll_create(1));
  OK(pipe(ends));
  OK(watch(epoll, EPOLL_CTL_ADD, ends[0], EPOLLIN)), OK(watch(outer, EPOLL_CTL_ADD, epoll, EPOLLIN));
  FAILS(watch(epoll, EPOLL_CTL_ADD, ends[0], EPOLLIN), EEXIST);
  FAILS(watch(epoll, EPOLL_CTL_MOD, ends[1], EPOLLIN), ENOENT);
  FAILS(watch(epoll, EPOLL_CTL_ADD, outer, EPOLLIN), ELOOP);
  FAILS(watch(epoll, EPOLL_CTL_ADD, open("/dev/null", O_RDONLY), EPOLLIN), EPERM);
  CHECK(!ready(epoll, 1));
  if (!fork()) usleep(5000), PUT(ends[1], "a"), _exit(0);
  CHECK(ready(outer, -1) == epoll && ready(epoll, 0) == ends[0] && ready(epoll, 0) == ends[0]);
  OK(watch(epoll, EPOLL_CTL_MOD, ends[0], EPOLLIN | EPOLLET));
  CHECK(ready(epoll, 0) == ends[0] && !ready(epoll, 0) && !ready(outer, 0));
  PUT(ends[1], "b");
  CHECK(ready(epoll, 0) == ends[0] && !ready(epoll, 0));
  OK(watch(epoll, EPOLL_CTL_MOD, ends[0], EPOLLIN | EPOLLONESHOT));
  CHECK(ready(epoll, 0) == ends[0]);
  PUT(ends[1], "c");
  CHECK(!ready(epoll, 0) && wait(0) > 0);
  OK(watch(epoll, EPOLL_CTL_MOD, ends[0], EPOLLIN));
  int copy = dup(ends[0]);
  close(ends[0]);
  CHECK(ready(epoll, 0) == ends[0]);
  close(copy);
  CHECK(!ready(epoll, 0));
}

CASE(counters) {
  eventfd_t value;
  int fd = OK(eventfd(2, EFD_NONBLOCK)), semaphore = OK(eventfd(2, EFD_SEMAPHORE));
  CHECK(eventfd_write(fd, 3) == 0 && eventfd_read(fd, &value) == 0 && value == 5 && events_of(fd) == POLLOUT);
  FAILS(eventfd_read(fd, &value), EAGAIN);
  OK(eventfd_write(fd, -2));
  FAILS(eventfd_write(fd, 1), EAGAIN);
  FAILS(read(fd, &value, 4), EINVAL);
  CHECK(eventfd_read(semaphore, &value) == 0 && value == 1 && events_of(semaphore) & POLLIN);
}

CASE(timers) {
  uint64_t count;
  struct itimerspec left;
  int fd = OK(timerfd_create(CLOCK_REALTIME, 0)), epoll = epoll_create1(0);
  OK(watch(epoll, EPOLL_CTL_ADD, fd, EPOLLIN | EPOLLET));
  OK(timerfd_settime(fd, 0, &(struct itimerspec){MILLISECONDS(2), MILLISECONDS(2)}, 0));
  for (int i = 0; i < 3; i++) CHECK(ready(epoll, -1) == fd && read(fd, &count, 8) == 8);
  usleep(10000);
  CHECK(read(fd, &count, 8) == 8 && count >= 5);
  OK(timerfd_settime(fd, TFD_TIMER_ABSTIME, &(struct itimerspec){{}, {time(0) + 100}}, &left));
  CHECK(left.it_interval.tv_nsec == 2000000 && events_of(fd) == 0);
  CHECK(timerfd_gettime(fd, &left) == 0 && left.it_value.tv_sec > 90 && left.it_value.tv_sec <= 100);
}

CASE(signals) {
  sigset_t set = set_of(SIGUSR1);
  struct signalfd_siginfo info;
  mask(SIG_BLOCK, SIGUSR1);
  int fd = OK(signalfd(-1, &set, 0)), epoll = epoll_create1(0);
  OK(watch(epoll, EPOLL_CTL_ADD, fd, EPOLLIN));
  pid_t child = fork();
  if (!child) usleep(5000), _exit(kill(getppid(), SIGUSR1));
  CHECK(ready(epoll, -1) == fd && read(fd, &info, sizeof info) == sizeof info);
  CHECK(info.ssi_signo == SIGUSR1 && (pid_t)info.ssi_pid == child && events_of(fd) == 0);
}

IN_FOLDER(notices) {
  const struct { unsigned mask; const char *name; } expected[] = {
    {IN_CREATE, "a"}, {IN_MODIFY, "a"}, {IN_CLOSE_WRITE, "a"}, {IN_MOVED_FROM, "a"}, {IN_MOVED_TO, "b"},
    {IN_DELETE, "b"}, {IN_CREATE | IN_ISDIR, "d"}, {IN_IGNORED, 0},
  };
  int fd = OK(inotify_init1(IN_NONBLOCK)), id = OK(inotify_add_watch(fd, ".", IN_ALL_EVENTS & ~IN_OPEN));
  make("a", "x"), OK(rename("a", "b")), OK(unlink("b")), OK(mkdir("d", 0777)), OK(inotify_rm_watch(fd, id));
  char *buffer = malloc(4096), *end = buffer + OK(read(fd, buffer, 4096));
  for (int i = 0; i < 8; i++) {
    struct inotify_event *event = (void *)buffer;
    CHECK(event->wd == id && event->mask == expected[i].mask && (event->len ? !strcmp(event->name, expected[i].name) : i == 7));
    buffer += sizeof *event + event->len;
  }
  CHECK(buffer == end);
}

CASE(devices) {
  char bytes[16] = "x";
  CHECK(read(open("/dev/zero", O_RDONLY), bytes, 16) == 16 && !bytes[0] && about("/dev/zero").st_rdev == makedev(1, 5));
  CHECK(read(open("/dev/urandom", O_RDONLY), bytes, 16) == 16 && memcmp(bytes, big, 16));
  FAILS(write(open("/dev/full", O_WRONLY), "x", 1), ENOSPC);
  HOLDS("/dev/null", "");
  CHECK(!isatty(open("/dev/null", O_RDONLY)) && errno == ENOTTY);
}

CASE(pseudo_terminals) {
  int master, slave;
  struct termios settings;
  struct winsize size;
  OK(openpty(&master, &slave, 0, 0, &(struct winsize){24, 80}));
  CHECK(!strcmp(ttyname(slave), ptsname(master)) && ioctl(slave, TIOCGWINSZ, &size) == 0 && size.ws_col == 80);
  PUT(slave, "out\n");
  for (int count = 0; count < 5;) count += OK(read(master, big + count, 5 - count));
  CHECK(!strcmp(big, "out\r\n") && tcgetattr(slave, &settings) == 0 && settings.c_lflag & ICANON);
  settings.c_lflag &= ~ECHO;
  OK(tcsetattr(slave, TCSANOW, &settings));
  PUT(master, "onx\177e\rtwo\n\4");
  GET(slave, "one\n"), GET(slave, "two\n"), GET(slave, "");
  CHECK(STATUS_OF({
    signal(SIGINT, SIG_DFL), OK(setsid()), OK(ioctl(slave, TIOCSCTTY, 0));
    CHECK(tcgetpgrp(OK(open("/dev/tty", O_RDWR))) == getpid());
    PUT(master, "\3"), pause();
  }) == SIGINT);
  close(slave);
  FAILS(read(master, big, 1), EIO);
}

CASE(own_process) {
  char expected[64];
  sprintf(expected, "%d", getpid());
  CHECK(!strcmp(target("/proc/self"), expected) && !strcmp(target("/proc/self/cwd"), getcwd(0, 0)));
  CHECK(!strcmp(target("/proc/self/exe"), realpath(self, 0)) && !memcmp(contents("/proc/self/exe"), "\177ELF", 4));
  HOLDS("/proc/self/cmdline", self);
  make("/proc/thread-self/comm", "renamed");
  sprintf(expected, "%d (renamed) R %d ", getpid(), getppid());
  CHECK(!strncmp(contents("/proc/self/stat"), expected, strlen(expected)));
  int fields = 1;
  for (char *letter = contents("/proc/self/stat"); *letter; letter++) fields += *letter == ' ';
  CHECK(fields == 52 && strstr(contents("/proc/self/status"), "\nThreads:\t1\n") && strstr(contents("/proc/meminfo"), "MemTotal:"));
  char *page = mmap(0, 4096, PROT_READ | PROT_EXEC, MAP_SHARED, open(self, O_RDONLY), 4096);
  sprintf(expected, "%08lx-%08lx r-xs 00001000 ", (long)page, (long)page + 4096);
  CHECK(strstr(contents("/proc/self/maps"), expected));
  pthread_attr_t attributes;
  void *stack;
  size_t size;
  CHECK(!pthread_getattr_np(pthread_self(), &attributes) && !pthread_attr_getstack(&attributes, &stack, &size));
  CHECK((size_t)(expected - (char *)stack) < size && sysconf(_SC_NPROCESSORS_ONLN) >= 1);
  FAILS(open("/proc/self/fd/77", O_RDONLY), ENOENT);
}
