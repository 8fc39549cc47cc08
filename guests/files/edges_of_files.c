// The edge cases of paths, regular files and /proc.
#include "edges.h"
#include <linux/openat2.h>
#include <sys/file.h>
#include <sys/inotify.h>
#include <sys/sendfile.h>
#include <sys/statfs.h>

static struct stat status;

// The file `f` with ten bytes, the folder `d`, and links to them, to nothing and to themselves.
static void furnish(void) {
  make("f", "0123456789");
  OK(mkdir("d", 0777) | symlink("f", "to_f") | symlink("d", "to_d") | symlink("none", "to_none") | symlink("loop", "loop"));
}

static int mode_of(const char *path) { return about(path).st_mode & 07777; }

IN_FOLDER(opening) {
  furnish();
  IS(open(NOWHERE, O_RDONLY), -EFAULT); IS(open("", O_RDONLY), -ENOENT); IS(openat(-5, "", O_RDONLY), -ENOENT);
  IS(openat(-5, "f", O_RDONLY), -EBADF); IS(opens(openat(-5, "/", O_RDONLY)), 0);
  IS(openat(open("f", O_RDONLY), ".", O_RDONLY), -ENOTDIR); IS(open("f/", O_RDONLY), -ENOTDIR);
  IS(open("f/.", O_RDONLY), -ENOTDIR); IS(open("f/", O_CREAT, 0666), -EISDIR); IS(open("new/", O_CREAT, 0666), -EISDIR);
  IS(open("d", O_CREAT, 0666), -EISDIR); IS(open("d", O_CREAT | O_EXCL, 0666), -EEXIST);
  IS(open(".", O_CREAT | O_EXCL, 0666), -EEXIST); IS(open("d/./", O_CREAT | O_EXCL, 0666), -EEXIST);
  IS(open("d", O_TRUNC), -EISDIR); IS(open("d", O_ACCMODE), -EISDIR); IS(open("to_f", O_NOFOLLOW), -ELOOP);
  IS(open("to_d", O_NOFOLLOW | O_DIRECTORY), -ENOTDIR); IS(opens(open("to_d/", O_NOFOLLOW)), 0);
  IS(open("to_none", O_CREAT | O_EXCL, 0666), -EEXIST); IS(open("to_none", O_CREAT | O_NOFOLLOW, 0666), -ELOOP);
  IS(open("loop", O_CREAT, 0666), -ELOOP); IS(opens(open("f", O_EXCL | 1 << 30)), 0);
  IS(opens(open("f", O_PATH | O_CREAT | O_EXCL | O_DIRECT, 0)), 0); IS(open("f", O_TMPFILE | O_RDWR, 0), -ENOTDIR);
  IS(open("d", O_TMPFILE, 0), -EINVAL); IS(open("d", O_TMPFILE | O_CREAT | O_RDWR, 0), -EINVAL);
  IS(open("/dev/null", O_DIRECT), -EINVAL); IS(open("/dev/null", O_NOATIME), -EPERM);
  IS(opens(open("f", O_NOATIME)), 0); IS(open("/dev/new", O_CREAT, 0666), -EACCES);
  IS(open("/proc/new", O_CREAT, 0666), -ENOENT); IS(open("/proc/cpuinfo", O_WRONLY), -EACCES);
  IS(fcntl(open("f", O_SYNC & ~O_DSYNC), F_GETFL) & O_DSYNC, O_DSYNC);
  IS(fcntl(open("f", O_PATH | O_RDWR | O_NONBLOCK), F_GETFL) == O_PATH, 1);
  IS(fcntl(open("f", O_ASYNC), F_GETFL) & O_ASYNC, O_ASYNC);
  int neither = OK(open("f", O_ACCMODE));
  IS(read(neither, buffer, 1), -EBADF); IS(write(neither, buffer, 1), -EBADF); IS(flock(neither, LOCK_SH), -EBADF);
  memset(buffer, 'n', 256);
  IS(open(buffer, O_CREAT, 0666), -ENAMETOOLONG); IS(open(text("none/%.256s", buffer), O_RDONLY), -ENOENT);
  IS(opens(open(buffer + 1, O_CREAT, 0666)), 0);
  memset(buffer, '/', 4096);
  IS(open(buffer, O_RDONLY), -ENAMETOOLONG); IS(opens(open(buffer + 1, O_RDONLY)), 0);
  IS(write(open("closed", O_CREAT | O_RDWR, 0), "x", 1), 1); IS(open("closed", O_RDONLY), -EACCES);
  IS(opens(open("closed", O_PATH)), 0); IS(unlink("closed"), 0);
  OK(chmod("f", 0444));
  IS(open("f", O_TRUNC), -EACCES); IS(opens(open("f", O_APPEND | O_CREAT, 0)), 0); IS(truncate("f", 0), -EACCES);
  IS(truncate("/dev/null", 0), -EINVAL);
  OK(mkfifo("fifo", 0444));
  IS(truncate("fifo", 0), -EINVAL); IS(open("fifo", O_NONBLOCK | O_DIRECTORY), -ENOTDIR);
}

static int resolve(int folder, const char *path, int flags, int mode, uint64_t rules) {
  return opens(syscall(SYS_openat2, folder, path, &(struct open_how){(unsigned)flags, mode, rules}, sizeof(struct open_how)));
}

IN_FOLDER(resolving) {
  furnish();
  OK(symlink("/f", "absolute") | symlink("../../f", "d/up"));
  int here = OK(open(".", O_PATH)), proc = OK(open("/proc/self", O_PATH));
  IS(resolve(here, "to_f", 0, 0, 0), 0); IS(resolve(here, "f", 1 << 30, 0, 0), -EINVAL);
  IS(resolve(here, "f", 0, 0644, 0), -EINVAL); IS(resolve(here, "f", O_CREAT, 010000, 0), -EINVAL);
  IS(resolve(here, "f", O_PATH | O_RDWR, 0, 0), -EINVAL); IS(resolve(here, "f", 0, 0, 64), -EINVAL);
  IS(resolve(here, "f", 0, 0, RESOLVE_BENEATH | RESOLVE_IN_ROOT), -EINVAL);
  IS(resolve(here, "new", O_CREAT, 0644, RESOLVE_CACHED), -EAGAIN);
  IS(resolve(here, "to_f", 0, 0, RESOLVE_NO_SYMLINKS), -ELOOP);
  IS(resolve(here, "to_d/.", 0, 0, RESOLVE_NO_SYMLINKS), -ELOOP);
  IS(resolve(here, "to_f", O_PATH | O_NOFOLLOW, 0, RESOLVE_NO_SYMLINKS), 0);
  IS(resolve(here, "to_f", 0, 0, RESOLVE_NO_MAGICLINKS), 0);
  IS(resolve(here, "/proc/self/cwd", 0, 0, RESOLVE_NO_MAGICLINKS), -ELOOP);
  IS(resolve(here, "/proc/self/exe", 0, 0, RESOLVE_NO_MAGICLINKS), -ELOOP);
  IS(resolve(here, "/proc/self/stat", 0, 0, RESOLVE_NO_MAGICLINKS), 0);
  IS(resolve(here, "d/../to_f", 0, 0, RESOLVE_BENEATH), 0);
  IS(resolve(here, "../resolving", 0, 0, RESOLVE_BENEATH), -EXDEV);
  IS(resolve(here, "/", 0, 0, RESOLVE_BENEATH), -EXDEV); IS(resolve(here, "absolute", 0, 0, RESOLVE_BENEATH), -EXDEV);
  IS(resolve(here, "d/up", 0, 0, RESOLVE_BENEATH), -EXDEV); IS(resolve(proc, "cwd", 0, 0, RESOLVE_BENEATH), -EXDEV);
  IS(resolve(here, "/f", 0, 0, RESOLVE_IN_ROOT), 0); IS(resolve(here, "absolute", 0, 0, RESOLVE_IN_ROOT), 0);
  IS(resolve(here, "d/up", 0, 0, RESOLVE_IN_ROOT), 0); IS(resolve(proc, "root", 0, 0, RESOLVE_IN_ROOT), -EXDEV);
  IS(resolve(-5, "/f", 0, 0, RESOLVE_IN_ROOT), -EBADF);
  IS(resolve(here, "/../made", O_CREAT, 0666, RESOLVE_IN_ROOT), 0); IS(mode_of("made"), 0644);
  IS(resolve(here, "d/..", 0, 0, RESOLVE_NO_XDEV), 0); IS(resolve(here, "/proc", 0, 0, RESOLVE_NO_XDEV), -EXDEV);
  IS(resolve(proc, "../..", 0, 0, RESOLVE_NO_XDEV), -EXDEV); IS(resolve(proc, "cwd", 0, 0, RESOLVE_NO_XDEV), -EXDEV);
  IS(syscall(SYS_openat2, here, "f", buffer, 23), -EINVAL); IS(opens(syscall(SYS_openat2, here, "f", buffer, 100)), 0);
  IS(syscall(SYS_openat2, here, "f", buffer, 100000), -E2BIG);
  IS(syscall(SYS_openat2, here, "f", NOWHERE, 24), -EFAULT);
  buffer[99] = 1;
  IS(syscall(SYS_openat2, here, "f", buffer, 100), -E2BIG);
}

IN_FOLDER(naming) {
  furnish();
  IS(mkdir("f", 0), -EEXIST); IS(mkdir("to_none/", 0), -EEXIST); IS(mkdir("/", 0), -EEXIST);
  IS(mkdir("/proc/new", 0), -ENOENT); IS(mkdir("/dev/new", 0), -EACCES);
  IS(mkdir("odd//", 07777) ?: mode_of("odd"), 01755); IS(mknod("n", S_IFDIR, 0), -EPERM);
  IS(mknod("n", S_IFLNK, 0), -EINVAL); IS(mknod("f", S_IFCHR, 0x103), -EEXIST); IS(mknod("n", S_IFCHR, 0x103), -EPERM);
  IS(mknod("none/n", S_IFBLK, 0x103), -ENOENT); IS(mkfifo("n/", 0), -ENOENT); IS(rmdir("to_d"), -ENOTDIR);
  IS(rmdir("to_d/"), -ENOTDIR); IS(rmdir("d/."), -EINVAL); IS(rmdir("d/.."), -ENOTEMPTY); IS(rmdir("f/"), -ENOTDIR);
  IS(unlink("d"), -EISDIR); IS(unlink("to_d/"), -ENOTDIR); IS(unlink("none/"), -ENOENT);
  IS(unlink("/dev/null"), -EACCES); IS(unlink("/proc/cpuinfo"), -EACCES); IS(unlinkat(AT_FDCWD, "f", 1), -EINVAL);
  IS(symlink("", "n"), -ENOENT); IS(symlink("f", "n/"), -ENOENT); IS(symlink("f", "to_none"), -EEXIST);
  IS(link("d", "n"), -EPERM); IS(link("f", "n/"), -ENOENT); IS(link("f", "/proc/n"), -ENOENT);
  IS(link("/proc/cpuinfo", "n"), -EXDEV); IS(link("to_f/", "n"), -ENOTDIR);
  IS(link("to_none", "n") ?: about("n").st_nlink, 2);
  IS(linkat(AT_FDCWD, "to_none", AT_FDCWD, "m", AT_SYMLINK_FOLLOW), -ENOENT);
  IS(linkat(AT_FDCWD, "f", AT_FDCWD, "m", AT_SYMLINK_NOFOLLOW), -EINVAL);
  IS(rename("n", "to_none") ?: about("n").st_nlink, 2); IS(rename("d", "d/in"), -EINVAL); IS(rename("f", "d"), -EISDIR);
  IS(rename("d", "f"), -ENOTDIR); IS(rename("f", "m/"), -ENOTDIR); IS(rename("to_d/", "m"), -ENOTDIR);
  IS(rename("d/.", "m"), -EBUSY); IS(rename("f", "/proc/m"), -EXDEV);
  IS(renameat2(AT_FDCWD, "f", AT_FDCWD, "d", 3), -EINVAL); IS(renameat2(AT_FDCWD, "f", AT_FDCWD, "m", 8), -EINVAL);
  OK(mkdir("fixed", 0555));
  IS(rename("fixed", "d/fixed"), -EACCES); IS(rename("fixed", "odd"), 0); IS(mkdir("odd/n", 0), -EACCES);
  IS(mkdir("odd/.", 0), -EEXIST); IS(unlink("odd/none"), -ENOENT);
  make("d/g", "");
  IS(renameat2(AT_FDCWD, "d/g", AT_FDCWD, "odd", RENAME_EXCHANGE), -EACCES); IS(rmdir("odd"), 0);
  OK(chmod("d", 0444));
  int unsearchable = OK(open("d", O_RDONLY));
  IS(stat("d/g", &status), -EACCES); IS(stat("d/", &status), 0); IS(stat("d/.", &status), -EACCES);
  IS(chdir("d"), -EACCES); IS(fchdir(unsearchable), -EACCES); IS(getdents64(unsearchable, buffer, 1000), 72);
  IS(chmod("d", 0755), 0);
  OK(mkdir("gone", 0777)), OK(chdir("gone")), OK(rmdir("../gone"));
  IS(syscall(SYS_getcwd, buffer, 1000), -ENOENT); IS(creat("n", 0666), -ENOENT); IS(about(".").st_nlink, 0);
  IS(access("../f", R_OK), 0); IS(getdents64(open(".", O_RDONLY), buffer, 1000), -ENOENT);
  OK(chdir("/"));
  IS(syscall(SYS_getcwd, buffer, 1), -ERANGE); IS(syscall(SYS_getcwd, NOWHERE, 2), -EFAULT);
  IS(syscall(SYS_getcwd, buffer, 2), 2);
}

IN_FOLDER(deep_folders) {
  memset(buffer, 'n', 200);
  for (int i = 0; i < 25; i++) OK(mkdir(buffer, 0777)), OK(chdir(buffer));
  IS(syscall(SYS_getcwd, buffer + 201, 10000), -ENAMETOOLONG);
  IS(readlink("/proc/self/cwd", buffer + 201, 10000), -ENAMETOOLONG); IS(opens(open("/proc/self/cwd", O_RDONLY)), 0);
  for (int i = 0; i < 25; i++) OK(chdir("..")), OK(rmdir(buffer));
}

IN_FOLDER(asking) {
  furnish();
  int fd = OK(open("f", O_RDONLY)), folder = OK(open("d", O_RDONLY)), link = OK(open("to_f", O_PATH | O_NOFOLLOW));
  struct statx extended;
  struct statfs system;
  IS(syscall(SYS_statx, AT_FDCWD, "f", 0, 0, NOWHERE), -EFAULT);
  IS(syscall(SYS_statx, AT_FDCWD, "none", 0, 0, NOWHERE), -ENOENT); IS(fstatat(fd, "", &status, 0), -ENOENT);
  IS(fstatat(AT_FDCWD, "f", &status, 1), -EINVAL);
  IS(fstatat(link, "", &status, AT_EMPTY_PATH) ?: status.st_mode, 0120777); IS(about("to_d/").st_mode, 040755);
  IS(about("to_none").st_size, 4); IS(about("/dev/null").st_rdev, 0x103); IS(about("f").st_blocks, 8);
  IS(about("f").st_blksize, 4096); IS(statx(fd, "", AT_EMPTY_PATH, 1u << 31, &extended), -EINVAL);
  IS(statx(fd, "", AT_EMPTY_PATH | 0x6000, 0, &extended), -EINVAL);
  IS(statx(fd, "", AT_EMPTY_PATH, STATX_BASIC_STATS, &extended) ?: extended.stx_mask & STATX_BASIC_STATS, 0x7ff);
  IS(extended.stx_size, 10); IS(extended.stx_mode, 0100644); IS(extended.stx_ino == about("f").st_ino, 1);
  IS(fstatfs(link, &system) ?: system.f_namelen, 255); IS(statfs("/proc", &system) ?: system.f_type, 0x9fa0);
  IS(system.f_blocks, 0); IS(access("f", 8), -EINVAL); IS(access("f", X_OK), -EACCES);
  IS(access("to_none", F_OK), -ENOENT); IS(syscall(SYS_faccessat2, AT_FDCWD, "to_none", 7, AT_SYMLINK_NOFOLLOW), 0);
  IS(syscall(SYS_faccessat2, AT_FDCWD, "f", 0, 1), -EINVAL); IS(fchownat(fd, 0, -1, -1, AT_EMPTY_PATH), -EFAULT);
  IS(readlink("f", buffer, 9), -EINVAL); IS(readlink("to_none", buffer, 2), 2);
  IS(readlink("to_f", buffer, 0), -EINVAL); IS(readlink("to_d/", buffer, 9), -EINVAL);
  IS(readlink("to_f", NOWHERE, 9), -EFAULT); IS(readlinkat(link, "", buffer, 9), 1);
  IS(readlinkat(fd, "", buffer, 9), -ENOENT); IS(getdents64(fd, buffer, 99), -ENOTDIR);
  IS(getdents64(folder, buffer, 23), -EINVAL); IS(getdents64(folder, NOWHERE, 99), -EFAULT);
  IS(getdents64(folder, last_bytes(30), 99), 24); IS(getdents64(folder, buffer, 99), 24);
  IS(getdents64(folder, NOWHERE, 0), 0); IS(read(folder, buffer, 0), -EISDIR); IS(lseek(folder, -1, SEEK_SET), -EINVAL);
  IS(fsync(folder), 0); IS(ioctl(folder, FIONREAD, buffer), -ENOTTY);
}

IN_FOLDER(attributes) {
  furnish();
  int fd = OK(open("f", O_RDWR)), path = OK(open("f", O_PATH));
  IS(fchmod(path, 0), -EBADF); IS(fchown(path, -1, -1), -EBADF); IS(fchownat(path, "", -1, -1, AT_EMPTY_PATH), 0);
  IS(futimens(path, 0), -EBADF); IS(chmod("/dev/null", 0666), -EPERM); IS(chown("/dev/null", -1, -1), 0);
  IS(chown("f", 0, -1), -EPERM); IS(chown("f", -1, 0), -EPERM); IS(chown("f", getuid(), getgid()), 0);
  IS(lchown("to_none", -1, -1), 0); IS(chmod("/proc/self/stat", 0), -EPERM);
  IS(chmod("f", 0176755) ?: mode_of("f"), 06755); IS(chown("f", -1, -1) ?: mode_of("f"), 0755);
  IS(chmod("f", 06755) ?: (PUT(fd, "x"), mode_of("f")), 0755);
  IS(chmod("f", 06644) ?: ftruncate(fd, 3) ?: mode_of("f"), 02644); IS(chmod("f", 0644), 0);
  IS(utimensat(AT_FDCWD, "/dev/null", (struct timespec[2]){{1}, {1}}, 0), -EPERM);
  IS(utimensat(AT_FDCWD, "none", (struct timespec[2]){{0, UTIME_OMIT}, {0, UTIME_OMIT}}, 0), 0);
  IS(utimensat(AT_FDCWD, "none", (struct timespec[2]){{0, -1}, {0, 0}}, 0), -ENOENT);
  IS(utimensat(AT_FDCWD, "f", (struct timespec[2]){{0, 1000000000}, {0, 0}}, 0), -EINVAL);
  IS(utimensat(AT_FDCWD, "f", 0, 1), -EINVAL); IS(syscall(SYS_utimensat, AT_FDCWD, 0, 0, 0), -EFAULT);
  IS(syscall(SYS_utimensat, fd, 0, 0, AT_SYMLINK_NOFOLLOW), -EINVAL);
  IS(futimens(fd, (struct timespec[2]){{-5, 6}, {7, 8}}), 0);
  status = about("f");
  SAYS(text("%d %ld %d %ld", (int)status.st_atime, status.st_atim.tv_nsec, (int)status.st_mtime, status.st_mtim.tv_nsec), "-5 6 7 8");
  IS(write(fd, "", 0) ?: about("f").st_mtime, 7); IS(rename("f", "g") ?: about("g").st_mtime, 7);
  IS(ftruncate(fd, 3) ?: about("g").st_mtime == 7, 0);
  IS(utimensat(AT_FDCWD, "to_d", (struct timespec[2]){{1}, {2}}, AT_SYMLINK_NOFOLLOW) ?: about("to_d").st_mtime, 2);
}

IN_FOLDER(transfers) {
  furnish();
  int fd = OK(open("f", O_RDWR)), reader = OK(open("f", O_RDONLY)), appender = OK(open("f", O_WRONLY | O_APPEND));
  struct iovec two[] = {{buffer, 3}, {NOWHERE, 3}};
  IS(read(fd, NOWHERE, 0), 0); IS(read(fd, NOWHERE, 1), -EFAULT); IS(read(fd, last_bytes(4), 9), 4);
  IS(lseek(fd, 0, SEEK_CUR), 4); IS(pread(fd, NOWHERE, 1, 10), 0); IS(pread(fd, buffer, 1, -1), -EINVAL);
  IS(pread(-1, buffer, 1, -1), -EINVAL); IS(pread(fd, buffer, 2, LLONG_MAX - 1), -EINVAL);
  IS(syscall(SYS_read, fd, buffer, -1L), -EFAULT); IS(write(reader, buffer, 0), -EBADF);
  IS(read(appender, buffer, 0), -EBADF); IS(preadv(fd, two, 2, 0), 3); IS(readv(fd, NOWHERE, 0), 0);
  IS(readv(fd, NOWHERE, 1), -EFAULT); IS(readv(fd, two, -1), -EINVAL); IS(readv(fd, two, 1025), -EINVAL);
  IS(readv(fd, &(struct iovec){buffer, -1}, 1), -EINVAL); IS(readv(open("d", O_RDONLY), two, 0), 0);
  IS(preadv2(fd, two, 1, -2, 0), -EINVAL); IS(preadv2(fd, two, 1, -1, 0), 3);
  IS(preadv2(fd, two, 1, 0, 1 << 20), -EOPNOTSUPP); IS(pwrite(fd, NOWHERE, 1, 5), -EFAULT);
  IS(pwrite(appender, "ab", 2, 0), 2); IS(lseek(appender, 0, SEEK_CUR), 0); IS(write(appender, NOWHERE, 1), -EFAULT);
  IS(lseek(appender, 0, SEEK_CUR), 0); IS(pwritev2(fd, two, 0, -1, RWF_APPEND), 0); IS(lseek(fd, 0, SEEK_CUR), 7);
  IS(pwritev2(fd, two, 1, 0, RWF_APPEND) + about("f").st_size, 18);
  IS(pwritev2(fd, two, 1, -1, RWF_APPEND) + lseek(fd, 0, SEEK_CUR), 21); IS(lseek(fd, -99, SEEK_END), -EINVAL);
  IS(lseek(fd, 0, 5), -EINVAL); IS(lseek(fd, 3, SEEK_DATA), 3); IS(lseek(fd, 3, SEEK_HOLE), 18);
  IS(lseek(fd, 18, SEEK_HOLE), -ENXIO); IS(lseek(fd, -1, SEEK_DATA), -ENXIO);
  IS(lseek(fd, LLONG_MAX, SEEK_END), -EINVAL); IS(lseek(fd, 5LL << 32, SEEK_SET), 21474836480);
  IS(ftruncate(reader, 0), -EINVAL); IS(ftruncate(fd, -1), -EINVAL); IS(ftruncate(appender, 18), 0);
  IS(truncate("d", 0), -EISDIR); IS(fallocate(fd, 0, 0, 0), -EINVAL); IS(fallocate(reader, 0, 0, 1), -EBADF);
  IS(fallocate(fd, FALLOC_FL_PUNCH_HOLE, 0, 1), -EOPNOTSUPP); IS(fallocate(fd, 0, LLONG_MAX, 1), -EFBIG);
  IS(fallocate(fd, 1 << 20, 0, 1), -EOPNOTSUPP); IS(fallocate(fd, 0, 10, 20) ?: about("f").st_size, 30);
  IS(fallocate(fd, FALLOC_FL_KEEP_SIZE, 0, 99) ?: about("f").st_size, 30); IS(posix_fadvise(fd, 0, -1, 0), EINVAL);
  IS(posix_fadvise(fd, 1LL << 40, 1LL << 31, 6), EINVAL); IS(posix_fadvise(fd, 1, 1LL << 31, 5), 0);
  IS(sync_file_range(fd, 0, 1LL << 31, 7), 0); IS(sync_file_range(fd, 0, 0, 8), -EINVAL);
  IS(sync_file_range(fd, -1, 0, 0), -EINVAL); IS(sync_file_range(fd, 1, LLONG_MAX, 0), -EINVAL);
  IS(readahead(appender, 0, 1), -EBADF); IS(fcntl(fd, F_SETFL, O_ASYNC) ?: fcntl(fd, F_GETFL) & O_ASYNC, 0);
  IS(fcntl(fd, F_GETLEASE), 2); IS(fcntl(fd, 999), -EINVAL); IS(ioctl(fd, FIOASYNC, &(int){1}), -ENOTTY);
  IS(ioctl(fd, FIOASYNC, &(int){0}), 0); IS(ioctl(fd, TCGETS, buffer), -ENOTTY);
  mask(SIG_BLOCK, SIGXFSZ), OK(setrlimit(RLIMIT_FSIZE, &(struct rlimit){100000, 100000}));
  IS(pwrite(fd, buffer, 9, 99998), 2); SAYS(next_signal(SIGXFSZ), "none"); IS(pwrite(fd, buffer, 1, 100000), -EFBIG);
  SAYS(next_signal(SIGXFSZ), "0"); IS(ftruncate(fd, 100001), -EFBIG); IS(fallocate(fd, 0, 0, 100001), -EFBIG);
}

CASE(devices) {
  int null = OK(open("/dev/null", O_RDWR)), zero = OK(open("/dev/zero", O_RDWR)), full = OK(open("/dev/full", O_RDWR));
  int random = OK(open("/dev/urandom", O_RDWR));
  IS(write(null, NOWHERE, 5), 5); IS(read(null, NOWHERE, 5), 0); IS(read(zero, NOWHERE, 5), -EFAULT);
  IS(write(full, "", 0), -ENOSPC); IS(write(random, NOWHERE, 5), -EFAULT); IS(lseek(zero, 9, SEEK_SET), 0);
  IS(pread(zero, buffer, 3, 9), 3); IS(fsync(null), -EINVAL); IS(sync_file_range(null, 0, 0, 0), -ESPIPE);
  IS(ftruncate(null, 0), -EINVAL); IS(fallocate(null, 0, 0, 1), -ENODEV); IS(ioctl(null, FIONREAD, buffer), -ENOTTY);
  IS(ioctl(random, TCGETS, buffer), -EINVAL); IS(fcntl(null, F_SETFL, O_DIRECT), -EINVAL);
  IS(fcntl(null, F_SETFL, O_NOATIME), -EPERM); IS(events_of(null), POLLIN | POLLOUT);
  IS((long)mmap(0, 1, PROT_READ, MAP_SHARED, null, 0), -ENODEV);
}

IN_FOLDER(copies) {
  furnish();
  int from = OK(open("f", O_RDONLY)), to = OK(open("g", O_RDWR | O_CREAT, 0666)), appender = OK(open("g", O_WRONLY | O_APPEND));
  int ends[2], others[2];
  OK(pipe(ends) | pipe(others));
  IS(sendfile(from, from, 0, 1), -EBADF); IS(sendfile(to, appender, 0, 1), -EBADF);
  IS(sendfile(appender, from, 0, 1), -EINVAL); IS(sendfile(to, from, NOWHERE, 1), -EFAULT);
  IS(sendfile(to, from, &(off_t){-1}, 1), -EINVAL); IS(sendfile(to, from, 0, -1), -EINVAL);
  IS(sendfile(to, from, &(off_t){4}, 99), 6); IS(sendfile(to, ends[0], &(off_t){0}, 1), -ESPIPE);
  IS(sendfile(to, ends[1], 0, 1), -EBADF); IS(sendfile(to, open("d", O_RDONLY), 0, 1), -EINVAL);
  IS(sendfile(ends[1], from, 0, 3) + lseek(from, 0, SEEK_CUR), 6); IS(sendfile(to, ends[0], 0, 1), -EINVAL);
  IS(copy_file_range(from, 0, to, 0, 1, 1), -EINVAL); IS(copy_file_range(from, 0, appender, 0, 1, 0), -EBADF);
  IS(copy_file_range(from, 0, ends[1], 0, 1, 0), -EINVAL);
  IS(copy_file_range(to, &(off_t){0}, to, &(off_t){2}, 3, 0), -EINVAL);
  IS(copy_file_range(to, &(off_t){0}, to, &(off_t){6}, 99, 0), 6);
  IS(copy_file_range(from, &(off_t){-9}, to, 0, 1, 0), -EINVAL);
  IS(copy_file_range(from, &(off_t){99}, to, 0, 1, 0), 0); IS(copy_file_range(from, 0, from, 0, 1, 0), -EBADF);
  IS(splice(-1, 0, -1, 0, 0, 99), 0); IS(splice(from, 0, to, 0, 1, 0), -EINVAL);
  IS(splice(ends[0], &(off_t){0}, to, 0, 1, 0), -ESPIPE); IS(splice(ends[0], 0, ends[1], 0, 1, 0), -EINVAL);
  IS(splice(ends[0], 0, appender, 0, 1, 0), -EINVAL); IS(splice(ends[1], 0, ends[1], 0, 1, 0), -EBADF);
  IS(splice(open("d", O_RDONLY), 0, ends[1], 0, 1, 0), -EINVAL);
  IS(splice(others[0], 0, to, 0, 1, SPLICE_F_NONBLOCK), -EAGAIN); IS(tee(-1, -1, 0, 0), 0);
  IS(tee(-1, -1, 1, 16), -EINVAL); IS(tee(ends[0], to, 1, 0), -EINVAL); IS(tee(ends[0], others[1], 99, 0), 3);
  IS(splice(others[0], 0, to, &(off_t){1}, 99, 0), 3); HOLDS("g", "401289456789");
  IS(vmsplice(to, &(struct iovec){buffer, 1}, 1, 0), -EBADF);
  IS(vmsplice(ends[1], &(struct iovec){buffer, 1}, 1, 16), -EINVAL);
  OK(fcntl(ends[1], F_SETFL, O_NONBLOCK));
  IS(splice(others[0], 0, ends[1], 0, 1, 0), -EAGAIN); IS(tee(others[0], ends[1], 1, 0), -EAGAIN);
}

static int lock(int fd, int command, int type, int whence, off_t start, off_t length) {
  return fcntl(fd, command, &(struct flock){type, whence, start, length});
}

static char *holder(int fd, off_t start) {
  struct flock found = {F_WRLCK, SEEK_SET, start, 0};
  OK(fcntl(fd, F_OFD_GETLK, &found));
  return text("%d %lld %lld %d", found.l_type, (long long)found.l_start, (long long)found.l_len, found.l_pid == getpid() ? 1 : found.l_pid);
}

IN_FOLDER(locks) {
  furnish();
  int fd = OK(open("f", O_RDWR)), reader = OK(open("f", O_RDONLY));
  IS(lock(fd, F_SETLK, 9, SEEK_SET, 0, 0), -EINVAL); IS(lock(fd, F_SETLK, F_RDLCK, 3, 0, 0), -EINVAL);
  IS(lock(fd, F_SETLK, F_RDLCK, SEEK_SET, 1, -2), -EINVAL);
  IS(lock(fd, F_SETLK, F_RDLCK, SEEK_SET, LLONG_MAX, 2), -EOVERFLOW);
  IS(lock(fd, F_SETLK, F_RDLCK, SEEK_END, LLONG_MAX, 0), -EOVERFLOW);
  IS(lock(reader, F_SETLK, F_WRLCK, SEEK_SET, 0, 0), -EBADF);
  IS(lock(fd, F_GETLK, F_UNLCK, SEEK_END, LLONG_MAX, 0), -EINVAL);
  IS(fcntl(fd, F_OFD_SETLK, &(struct flock){.l_pid = 1}), -EINVAL); IS(fcntl(fd, F_SETLK, NOWHERE), -EFAULT);
  IS(lock(fd, F_SETLK, F_WRLCK, SEEK_END, 0, -4), 0); SAYS(holder(fd, 0), "1 6 4 1");
  IS(lock(fd, F_SETLK, F_WRLCK, SEEK_SET, 10, 5LL << 32), 0); SAYS(holder(fd, 0), "1 6 21474836484 1");
  IS(lock(fd, F_SETLK, F_RDLCK, SEEK_SET, 8, 2), 0); SAYS(holder(fd, 8), "0 8 2 1");
  SAYS(holder(fd, 10), "1 10 21474836480 1"); IS(lock(reader, F_OFD_SETLK, F_RDLCK, SEEK_SET, 0, 7), -EAGAIN);
  IS(close(dup(reader)), 0); SAYS(holder(fd, 0), "2 0 0 0"); IS(lock(reader, F_OFD_SETLK, F_RDLCK, SEEK_SET, 3, 0), 0);
  SAYS(holder(fd, 0), "0 3 0 -1"); IS(flock(fd, 0), -EINVAL); IS(flock(-1, 0), -EINVAL);
  IS(flock(fd, LOCK_SH | LOCK_EX), -EINVAL); IS(flock(fd, LOCK_SH), 0); IS(flock(reader, LOCK_EX | LOCK_NB), -EAGAIN);
}

CASE(seals) {
  int fd = OK(memfd_create("m", MFD_ALLOW_SEALING));
  IS(memfd_create("m", 0x100), -EINVAL); IS(memfd_create(NOWHERE, 0), -EFAULT);
  IS(fcntl(memfd_create("", 0), F_GET_SEALS), 1); IS(fcntl(fd, F_ADD_SEALS, 0x100), -EINVAL);
  IS(fcntl(open(path_of(fd), O_RDONLY), F_ADD_SEALS, F_SEAL_GROW), -EPERM);
  SAYS(target(path_of(fd)), "/memfd:m (deleted)"); IS(ftruncate(fd, 10), 0);
  IS(fcntl(fd, F_ADD_SEALS, F_SEAL_GROW | F_SEAL_SHRINK), 0); IS(ftruncate(fd, 10), 0); IS(ftruncate(fd, 9), -EPERM);
  IS(pwrite(fd, buffer, 11, 0), -EPERM); IS(fallocate(fd, FALLOC_FL_KEEP_SIZE, 0, 11), -EPERM);
  IS(open(path_of(fd), O_RDWR | O_TRUNC), -EPERM); IS(fallocate(fd, FALLOC_FL_ZERO_RANGE, 0, 1), -EOPNOTSUPP);
  IS(fallocate(fd, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, 0, 99), 0);
  IS(linkat(AT_FDCWD, path_of(fd), AT_FDCWD, "name", AT_SYMLINK_FOLLOW), -EXDEV);
}

// The masks and names of the events that are queued.
static char *notices(int fd) {
  static char all[1024];
  *all = 0;
  for (int at = 0, count = read(fd, buffer, 4096); at < count;) {
    struct inotify_event *event = (void *)(buffer + at);
    strcat(all, text("%s%x%s%s", at ? " " : "", event->mask, event->len ? ":" : "", event->len ? event->name : ""));
    at += sizeof *event + event->len;
  }
  return all;
}

IN_FOLDER(watching) {
  furnish();
  int in = OK(inotify_init1(IN_NONBLOCK)), fd;
  IS(inotify_init1(1), -EINVAL); IS(inotify_add_watch(in, "f", 0), -EINVAL); IS(inotify_add_watch(-1, "f", 0), -EINVAL);
  IS(inotify_add_watch(in, "f", 0x10001), -EINVAL); IS(inotify_add_watch(in, "f", IN_OPEN | IN_ONLYDIR), -ENOTDIR);
  IS(inotify_rm_watch(in, 5), -EINVAL); IS(read(in, buffer, 1), -EAGAIN); IS(write(in, buffer, 1), -EBADF);
  IS(inotify_add_watch(in, ".", IN_ALL_EVENTS), 1); IS(inotify_add_watch(in, "to_f", IN_ALL_EVENTS), 2);
  fd = OK(open("f", O_RDWR));
  IS(ioctl(in, FIONREAD, buffer) ?: *(int *)buffer, 48); IS(read(in, buffer, 31), -EINVAL);
  SAYS(notices(in), "20:f 20"); SAYS((ftruncate(fd, 5), notices(in)), "2:f 2");
  SAYS((read(fd, buffer, 1), notices(in)), "1:f 1"); SAYS((fchown(fd, -1, -1), notices(in)), "");
  SAYS((futimens(fd, 0), notices(in)), "4:f 4");
  SAYS((futimens(fd, (struct timespec[2]){{0, UTIME_OMIT}, {1}}), notices(in)), "2:f 2");
  SAYS((futimens(fd, (struct timespec[2]){{1}, {0, UTIME_OMIT}}), notices(in)), "1:f 1");
  SAYS((fallocate(fd, 0, 0, 1), notices(in)), "2:f 2"); SAYS((link("f", "g"), notices(in)), "4 100:g");
  SAYS((unlink("g"), notices(in)), "4 200:g"); SAYS((rename("f", "h"), notices(in)), "40:f 80:h 800");
  SAYS((unlink("h"), notices(in)), "4 200:h"); SAYS((PUT(fd, "x"), notices(in)), "2:h 2");
  SAYS((close(fd), notices(in)), "8:h 8 400 8000"); SAYS((make("n", "x"), notices(in)), "100:n 20:n 2:n 8:n");
  IS(inotify_add_watch(in, "n", IN_ATTRIB | IN_DELETE_SELF), 3);
  SAYS((rename("to_f", "n"), notices(in)), "40:to_f 80:n 4 400 8000");
  fd = OK(open("d", O_RDONLY));
  SAYS((getdents64(fd, buffer, 99), close(fd), notices(in)), "40000020:d 40000001:d 40000010:d");
  IS(inotify_add_watch(in, "d", IN_ALL_EVENTS | IN_EXCL_UNLINK), 4);
  fd = OK(creat("d/e", 0666));
  SAYS((unlink("d/e"), PUT(fd, "x"), close(fd), notices(in)), "100:e 20:e 200:e");
  SAYS((rmdir("d"), notices(in)), "400 8000 40000200:d");
}

IN_FOLDER(folder_signals) {
  furnish();
  int folder = OK(open("d", O_RDONLY));
  mask(SIG_BLOCK, SIGIO), mask(SIG_BLOCK, SIGRTMIN);
  IS(fcntl(open("f", O_RDONLY), F_NOTIFY, DN_CREATE), -ENOTDIR); IS(fcntl(folder, F_NOTIFY, DN_CREATE), 0);
  IS(fcntl(folder, F_GETOWN) == getpid(), 1); SAYS((make("d/a", ""), next_signal(SIGIO)), "128");
  SAYS((make("d/b", ""), next_signal(SIGIO)), "none");
  OK(fcntl(folder, F_SETSIG, SIGRTMIN) | fcntl(folder, F_NOTIFY, DN_RENAME | DN_MULTISHOT) | fcntl(folder, F_NOTIFY, DN_MODIFY));
  SAYS((rename("d/a", "d/c"), next_signal(SIGRTMIN)), "3 0x441");
  SAYS((rename("d/c", "c"), next_signal(SIGRTMIN)), "none");
  SAYS((truncate("d/b", 1), next_signal(SIGRTMIN)), "3 0x441"); IS(fcntl(folder, F_NOTIFY, 0), 0);
  SAYS((truncate("d/b", 2), next_signal(SIGRTMIN)), "none");
}

// The rest of the line that starts with `label`.
static char *field(const char *path, const char *label) {
  char *line = strstr(contents(path), label);
  return line ? text("%.*s", (int)strcspn(line + strlen(label), "\n"), line + strlen(label)) : "(none)";
}

static int count_of(const char *path, char letter) {
  int count = 0;
  for (char *at = contents(path); *at; at++) count += *at == letter;
  return count;
}

CASE(proc) {
  int fd = OK(open("/proc/self/stat", O_RDONLY)), pidfd = OK(syscall(SYS_pidfd_open, getpid(), 0));
  IS(count_of("/proc/self/limits", '\n'), 17);
  SAYS(field("/proc/self/limits", "Max core file size"), "        0                    0                    bytes     ");
  IS(count_of("/proc/self/statm", ' '), 6); IS(strlen(contents("/proc/sys/kernel/random/uuid")), 37);
  IS(atoi(field("/proc/self/status", "NSpid:")) == getpid(), 1); IS(strlen(field("/proc/self/status", "VmStk:")), 12);
  IS(strlen(field("/proc/self/status", "CapAmb:")), 17); IS(strlen(field("/proc/self/smaps", "\nRss:")), 23);
  IS(strlen(field("/proc/self/smaps_rollup", "\nPss:")), 23); IS(strlen(field("/proc/meminfo", "Committed_AS:")), 14);
  IS(atoi(field(text("/proc/self/fdinfo/%d", pidfd), "Pid:")) == getpid(), 1);
  OK(prctl(PR_SET_NAME, "a\303"));
  SAYS(field("/proc/self/status", "Name:"), "\ta\303"); IS(!strstr(contents("/proc/self/stat"), " (a\303) R "), 0);
  IS(count_of("/proc/self/stat", ' '), 51);
  OK(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0));
  SAYS(field("/proc/self/status", "NoNewPrivs:"), "\t1"); IS(about("/proc/self/fd").st_mode, 040500);
  IS(about("/proc/self/environ").st_mode, 0100400); IS(about("/proc/self/task").st_nlink, 3);
  IS(lseek(fd, 2, SEEK_SET), 2); IS(fsync(fd), -EINVAL); IS(ioctl(fd, FIONREAD, buffer), 0);
  IS((long)mmap(0, 1, PROT_READ, MAP_PRIVATE, fd, 0), -ENODEV); IS(open("/proc/self/fd/00", O_RDONLY), -ENOENT);
  IS(open("/proc/self/exe/", O_RDONLY), -ENOTDIR); IS(open("/proc/self/exe", O_NOFOLLOW), -ELOOP);
}

CASE(own_memory) {
  int fd = OK(open("/proc/self/mem", O_RDWR));
  char *own = mmap(0, 1, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0), *shared = mmap(0, 1, PROT_READ, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
  IS(pwrite(fd, "abc", 3, (uintptr_t)own), 3); SAYS(own, "abc"); IS(pread(fd, buffer, 2, (uintptr_t)own + 1), 2);
  SAYS(buffer, "bc"); IS(pwrite(fd, "abc", 3, (uintptr_t)shared), -EIO); IS(pread(fd, buffer, 1, 8), -EIO);
}

// As the program `copy`, which deletes itself.
int executed(int argc, char **argv) {
  CHECK(open("copy", O_WRONLY) == -1 && errno == ETXTBSY && truncate("copy", 0) == -1 && errno == ETXTBSY);
  OK(rename("copy", "moved"));
  CHECK(!strcmp(strrchr(target("/proc/self/exe"), '/'), "/moved"));
  OK(unlink("moved"));
  CHECK(!strcmp(strrchr(target("/proc/self/exe"), '/'), "/moved (deleted)"));
  return opens(open("/proc/self/exe", O_RDONLY));
}

IN_FOLDER(running_programs) {
  int copy = OK(open("copy", O_WRONLY | O_CREAT, 0777));
  for (int own = OK(open("/proc/self/exe", O_RDONLY)); OK(sendfile(copy, own, 0, 1 << 20));) {}
  IS(execl("copy", "copy", "-", NULL), -ETXTBSY);
  close(copy);
  IS(STATUS_OF(execl("copy", "copy", "-", NULL), _exit(9)), 0);
}

#if __SIZEOF_LONG__ == 4
IN_FOLDER(small_offsets) {
  int small = OK(syscall(SYS_open, "f", O_RDWR | O_CREAT, 0666)), large = OK(open("f", O_RDWR));
  FAILS(pwrite(small, "x", 1, INT_MAX), EFBIG);
  CHECK(pwrite(small, "xy", 2, INT_MAX - 1) == 1);
  FAILS(syscall(SYS_ftruncate, small, -1), EINVAL);
  OK(ftruncate(large, 1LL << 31));
  FAILS(syscall(SYS_open, "f", O_RDONLY), EOVERFLOW);
  FAILS(syscall(SYS_stat, "f", buffer), EOVERFLOW);
  FAILS(syscall(SYS_lseek, small, 0, SEEK_END), EOVERFLOW);
  FAILS(syscall(SYS_fcntl, large, F_GETLK64, buffer), EINVAL);
  FAILS(syscall(SYS_sendfile, small, large, &(int){INT_MAX}, 1), EOVERFLOW);
  OK(unlink("f"));
}
#endif
