// Names and contents of files.
#include "files.h"
#include <sys/file.h>
#include <sys/sendfile.h>
#include <sys/statvfs.h>

IN_FOLDER(reading_and_writing) {
  int fd = OK(open("f", O_RDWR | O_CREAT | O_EXCL, 0640));
  char a[3], b[3];
  PUT(fd, "hello");
  CHECK(lseek(fd, 0, SEEK_CUR) == 5 && pwrite(fd, "J", 1, 0) == 1 && lseek(fd, -4, SEEK_END) == 1);
  GET(fd, "ello");
  GET(fd, "");
  CHECK(pwritev(fd, (struct iovec[]){{"ab", 2}, {0, 0}, {"c", 1}}, 3, 7) == 3);
  CHECK(preadv(fd, (struct iovec[]){{a, 3}, {b, 3}}, 2, 4) == 6 && !memcmp(a, "o\0\0", 3) && !memcmp(b, "abc", 3));
  FAILS(lseek(fd, -1, SEEK_SET), EINVAL);
  FAILS(lseek(fd, 10, SEEK_DATA), ENXIO);
  FAILS(syscall(SYS_read, fd, 0, 1), EFAULT);
  OK(ftruncate(fd, 2));
  OK(truncate("f", 3));
  CHECK(pread(fd, a, 3, 0) == 3 && !memcmp(a, "Je\0", 3));
  int appender = OK(open("f", O_WRONLY | O_APPEND));
  PUT(appender, "!");
  CHECK(about("f").st_size == 4 && about("f").st_mode == (S_IFREG | 0640));
  FAILS(read(appender, a, 1), EBADF);
  FAILS(open("f", O_CREAT | O_EXCL, 0), EEXIST);
  FAILS(open("f/", O_RDONLY), ENOTDIR);
  FAILS(open("f", O_DIRECTORY), ENOTDIR);
  FAILS(open(".", O_WRONLY), EISDIR);
  FAILS(open("", O_RDONLY), ENOENT);
  FAILS(read(open(".", O_RDONLY), a, 1), EISDIR);
}

IN_FOLDER(offsets_past_four_gigabytes) {
  const off_t far = 5LL << 30;
  int fd = OK(open("f", O_RDWR | O_CREAT, 0666));
  char byte;
  CHECK(pwrite(fd, "x", 1, far) == 1 && about("f").st_size == far + 1 && lseek(fd, -1, SEEK_END) == far);
  CHECK(preadv(fd, &(struct iovec){&byte, 1}, 1, far) == 1 && byte == 'x');
  OK(ftruncate(fd, far + 9));
  CHECK(about("f").st_size == far + 9 && posix_fadvise(fd, far, 1, POSIX_FADV_DONTNEED) == 0);
  OK(unlink("f"));
}

IN_FOLDER(links) {
  make("a", "one");
  OK(link("a", "b"));
  CHECK(about("a").st_ino == about("b").st_ino && about("a").st_nlink == 2);
  OK(unlink("b"));
  make("a", "two");
  OK(link("a", "c"));
  OK(unlink("a"));
  make("c", "three");
  OK(symlink("c", "soft"));
  OK(symlink("loop", "loop"));
  OK(symlink("made", "dangling"));
  HOLDS("soft", "three");
  CHECK(!strcmp(target("soft"), "c") && S_ISLNK(about("soft").st_mode) && about("soft").st_size == 1);
  FAILS(open("soft", O_NOFOLLOW), ELOOP);
  FAILS(open("loop", O_RDONLY), ELOOP);
  FAILS(open("dangling", O_CREAT | O_EXCL, 0666), EEXIST);
  make("dangling", "through");
  HOLDS("made", "through");
  FAILS(readlink("c", (char[8]){}, 8), EINVAL);
  FAILS(link(".", "d"), EPERM);
  OK(mkdir("d", 0777));
  OK(mkdir("d/e", 0777));
  OK(symlink("d/e", "deep"));
  make("deep/../beside", "");
  OK(access("d/beside", F_OK));
  FAILS(rmdir("deep"), ENOTDIR);
}

IN_FOLDER(deleted_files_stay_open) {
  make("f", "old");
  int fd = OK(open("f", O_RDWR));
  struct stat status;
  OK(unlink("f"));
  make("f", "new");
  GET(fd, "old");
  PUT(fd, "er");
  CHECK(fstat(fd, &status) == 0 && status.st_nlink == 0 && strstr(target(path_of(fd)), "/f (deleted)"));
  HOLDS(path_of(fd), "older");
  HOLDS("f", "new");
  OK(mkdir("d", 0777));
  OK(chdir("d"));
  OK(rmdir("../d"));
  FAILS(creat("x", 0666), ENOENT);
  CHECK(!getcwd(0, 0) && errno == ENOENT);
}

IN_FOLDER(renaming) {
  make("a", "A"), make("b", "B");
  OK(mkdir("d", 0777)), OK(mkdir("d/in", 0777)), OK(mkdir("empty", 0777));
  int fd = OK(open("a", O_WRONLY | O_APPEND)), folder = OK(open("d/in", O_PATH));
  FAILS(renameat2(AT_FDCWD, "a", AT_FDCWD, "b", RENAME_NOREPLACE), EEXIST);
  OK(renameat2(AT_FDCWD, "a", AT_FDCWD, "b", RENAME_EXCHANGE));
  HOLDS("a", "B");
  OK(rename("b", "d/in/moved"));
  FAILS(rename("d", "d/in/x"), EINVAL);
  FAILS(rename("a", "d"), EISDIR);
  FAILS(rename("d", "a"), ENOTDIR);
  FAILS(rename("empty", "d"), ENOTEMPTY);
  FAILS(rename("absent", "x"), ENOENT);
  OK(rename("d", "empty"));
  PUT(fd, "!");
  HOLDS("empty/in/moved", "A!");
  OK(renameat(AT_FDCWD, "a", folder, "moved"));
  HOLDS("empty/in/moved", "B");
  OK(fchdir(folder));
  CHECK(strstr(getcwd(0, 0), "/renaming/empty/in"));
}

IN_FOLDER(listing) {
  char name[16];
  int files = 0, folders = 0;
  for (int i = 0; i < 300; i++) sprintf(name, "file-%d", i), make(name, "");
  OK(mkdir("d", 0777));
  DIR *folder = opendir(".");
  for (struct dirent *entry; (entry = readdir(folder));) {
    CHECK(entry->d_name[0] == '.' || entry->d_ino == about(entry->d_name).st_ino);
    if (entry->d_type == DT_REG) files++, OK(unlink(entry->d_name));
    folders += entry->d_type == DT_DIR;
  }
  CHECK(files == 300 && folders == 3);
  rewinddir(folder);
  while (readdir(folder)) folders--;
  CHECK(folders == 0);
  FAILS(unlink("d"), EISDIR);
  FAILS(rmdir("d/."), EINVAL);
  FAILS(rmdir("../listing"), ENOTEMPTY);
  FAILS(mkdir("d", 0777), EEXIST);
  FAILS(mkdir(memset(calloc(300, 1), 'x', 256), 0777), ENAMETOOLONG);
}

IN_FOLDER(attributes) {
  struct statx extended;
  struct statvfs volume;
  make("f", "12345");
  OK(chmod("f", 0751));
  OK(utimensat(AT_FDCWD, "f", (struct timespec[]){{100, 1}, {200, 2}}, 0));
  OK(utimensat(AT_FDCWD, "f", (struct timespec[]){{0, UTIME_OMIT}, {300, 3}}, 0));
  struct stat status = about("f");
  CHECK(status.st_atime == 100 && status.st_mtime == 300 && status.st_mtim.tv_nsec == 3 && status.st_uid == getuid());
  OK(statx(AT_FDCWD, "f", 0, STATX_BASIC_STATS, &extended));
  CHECK(extended.stx_mode == (S_IFREG | 0751) && extended.stx_size == 5 && extended.stx_ino == status.st_ino);
  CHECK(extended.stx_mtime.tv_sec == 300 && extended.stx_atime.tv_nsec == 1 && extended.stx_nlink == 1);
  OK(statvfs(".", &volume));
  CHECK(volume.f_namemax == 255 && volume.f_bsize >= 512 && volume.f_blocks >= volume.f_bfree);
  make("f", "");
  CHECK(about("f").st_mtime > 300 && access("f", R_OK | X_OK) == 0);
  make("plain", "");
  FAILS(access("plain", X_OK), EACCES);
  if (getuid() == 0) return;
  OK(chmod("plain", 0400));
  FAILS(open("plain", O_WRONLY), EACCES);
  FAILS(chown("plain", 0, 0), EPERM);
  OK(chmod(".", 0500));
  FAILS(unlink("plain"), EACCES);
  OK(chmod(".", 0755)), OK(chmod("plain", 0644));
}

IN_FOLDER(shared_mappings) {
  int fd = OK(open("f", O_RDWR | O_CREAT, 0666));
  OK(fallocate(fd, 0, 0, 6));
  char *bytes = mmap(0, 4096, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
  PUT(fd, "abcdef");
  CHECK(bytes[1] == 'b' && STATUS_OF(bytes[0] = 'X') == 0);
  close(fd);
  bytes[5] = 'Z';
  HOLDS("f", "XbcdeZ");
  FAILS(mmap(0, 4096, PROT_WRITE, MAP_SHARED, open("f", O_RDONLY), 0), EACCES);
}

IN_FOLDER(copying) {
  make("from", "0123456789");
  int from = OK(open("from", O_RDONLY)), to = OK(creat("to", 0666)), ends[2], more[2];
  off_t offset = 8;
  CHECK(sendfile(to, from, &offset, 100) == 2 && offset == 10 && lseek(from, 0, SEEK_CUR) == 0);
  CHECK(copy_file_range(from, 0, to, 0, 3, 0) == 3);
  OK(pipe(ends)), OK(pipe(more));
  CHECK(splice(from, 0, ends[1], 0, 2, 0) == 2 && tee(ends[0], more[1], 9, 0) == 2 && splice(ends[0], 0, to, 0, 9, 0) == 2);
  GET(more[0], "34");
  FAILS(splice(ends[0], 0, to, 0, 9, SPLICE_F_NONBLOCK), EAGAIN);
  FAILS(splice(from, 0, to, 0, 1, 0), EINVAL);
  HOLDS("to", "8901234");
}

static int lock(int fd, int command, int type, off_t start, off_t length) {
  return fcntl(fd, command, &(struct flock){.l_type = type, .l_start = start, .l_len = length});
}

IN_FOLDER(locks) {
  int fd = OK(open("f", O_RDWR | O_CREAT, 0666)), other = OK(open("f", O_RDWR));
  OK(flock(fd, LOCK_SH)), OK(flock(other, LOCK_SH));
  FAILS(flock(other, LOCK_EX | LOCK_NB), EWOULDBLOCK);
  OK(lock(fd, F_SETLK, F_WRLCK, 10, 10)), OK(lock(fd, F_SETLK, F_WRLCK, 20, 10)), OK(lock(fd, F_SETLK, F_UNLCK, 10, 5));
  CHECK(STATUS_OF({
    struct flock found = {.l_type = F_RDLCK};
    OK(fcntl(fd, F_GETLK, &found));
    CHECK(found.l_type == F_WRLCK && found.l_start == 15 && found.l_len == 15 && found.l_pid == getppid());
    FAILS(lock(fd, F_SETLK, F_RDLCK, 29, 1), EAGAIN);
    OK(lock(fd, F_SETLK, F_RDLCK, 30, 0));
  }) == 0);
  FAILS(lock(other, F_OFD_SETLK, F_RDLCK, 0, 0), EAGAIN);
  pid_t waiter = fork();
  if (!waiter) _exit(lock(fd, F_SETLKW, F_WRLCK, 0, 0));
  usleep(10000);
  close(dup(other));
  CHECK(status_of(waiter) == 0);
  OK(lock(other, F_OFD_SETLK, F_WRLCK, 0, 0));
  FAILS(lock(fd, F_OFD_SETLK, F_RDLCK, 5, 1), EAGAIN);
  close(other);
  OK(lock(fd, F_OFD_SETLK, F_RDLCK, 5, 1));
}

CASE(unnamed_files) {
  char name[64];
  int fd = OK(open("/tmp", O_TMPFILE | O_RDWR, 0600));
  PUT(fd, "late");
  sprintf(name, "/tmp/trapbox-unnamed-%d", getpid());
  OK(linkat(AT_FDCWD, path_of(fd), AT_FDCWD, name, AT_SYMLINK_FOLLOW));
  HOLDS(name, "late");
  OK(unlink(name));
}

CASE(sealed_memory) {
  int fd = OK(memfd_create("name", MFD_ALLOW_SEALING));
  PUT(fd, "abc");
  CHECK(!strcmp(target(path_of(fd)), "/memfd:name (deleted)"));
  OK(fallocate(fd, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, 2, 9));
  HOLDS(path_of(fd), "ab");
  void *page = mmap(0, 4096, PROT_WRITE, MAP_SHARED, fd, 0);
  FAILS(fcntl(fd, F_ADD_SEALS, F_SEAL_WRITE), EBUSY);
  OK(fcntl(fd, F_ADD_SEALS, F_SEAL_GROW | F_SEAL_SHRINK));
  FAILS(write(fd, "d", 1), EPERM);
  FAILS(ftruncate(fd, 1), EPERM);
  munmap(page, 4096);
  OK(fcntl(fd, F_ADD_SEALS, F_SEAL_WRITE | F_SEAL_SEAL));
  FAILS(pwrite(fd, "d", 1, 0), EPERM);
  FAILS(mmap(0, 4096, PROT_WRITE, MAP_SHARED, fd, 0), EPERM);
  CHECK(fcntl(fd, F_GET_SEALS) == 15);
  FAILS(fcntl(memfd_create("", 0), F_ADD_SEALS, F_SEAL_GROW), EPERM);
}

IN_FOLDER(size_limit) {
  int fd = OK(creat("f", 0666));
  OK(setrlimit(RLIMIT_FSIZE, &(struct rlimit){3, 3}));
  CHECK(write(fd, "abcde", 5) == 3 && STATUS_OF(write(fd, "d", 1)) == SIGXFSZ);
}
