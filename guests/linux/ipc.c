#include "check.h"
#include <mqueue.h>
#include <poll.h>
#include <sys/msg.h>
#include <sys/sem.h>
#include <sys/shm.h>

CASE(shared_memory) {
  struct shmid_ds state;
  FAILS(shmget(IPC_PRIVATE, 0, 0600), EINVAL);
  int id = shmget(IPC_PRIVATE, 5000, 0600);
  volatile char *first = shmat(id, 0, 0), *second = shmat(id, 0, SHM_RDONLY);
  CHECK(first != (void *)-1 && second != (void *)-1 && shmctl(id, IPC_RMID, 0) == 0);
  CHECK(STATUS_OF(first[4999] = 8) == 0 && second[4999] == 8 && STATUS_OF(second[0] = 1) == SIGSEGV);
  CHECK(shmctl(id, IPC_STAT, &state) == 0 && state.shm_segsz == 5000 && state.shm_nattch == 2);
  CHECK(state.shm_cpid == getpid() && state.shm_perm.uid == getuid() && (state.shm_perm.mode & 0777) == 0600);
  FAILS(shmdt(&state), EINVAL);
  CHECK(shmdt((void *)first) == 0 && shmdt((void *)second) == 0);
  FAILS(shmat(id, 0, 0), EINVAL);
}

CASE(keys) {
  key_t key = 0x74620000 + getpid();
  FAILS(shmget(key, 100, 0600), ENOENT);
  int id = shmget(key, 100, IPC_CREAT | 0600);
  CHECK(id >= 0 && shmget(key, 0, 0) == id);
  FAILS(shmget(key, 101, 0), EINVAL);
  FAILS(shmget(key, 100, IPC_CREAT | IPC_EXCL), EEXIST);
  CHECK(shmctl(id, IPC_RMID, 0) == 0);
  FAILS(shmget(key, 100, 0600), ENOENT);
}

CASE(semaphores) {
  struct semid_ds state;
  unsigned short values[2] = {1, 0};
  int id = semget(IPC_PRIVATE, 2, 0600);
  struct sembuf take_both[] = {{0, -1, IPC_NOWAIT}, {1, -1, IPC_NOWAIT}}, take = {1, -1, 0};
  CHECK(semctl(id, 0, SETALL, values) == 0 && semctl(id, 0, IPC_STAT, &state) == 0 && state.sem_nsems == 2);
  FAILS(semop(id, take_both, 2), EAGAIN);
  FAILS(semtimedop(id, &take, 1, &MILLISECONDS(1)), EAGAIN);
  FAILS(semop(id, &(struct sembuf){2, 1, 0}, 1), EFBIG);
  CHECK(STATUS_OF(CHECK(semop(id, &(struct sembuf){0, -1, SEM_UNDO}, 1) == 0)) == 0 && semctl(id, 0, GETVAL) == 1);
  pid_t child = fork();
  if (!child) _exit(semop(id, &take, 1) == 0 && semctl(id, 0, SETVAL, 9) == 0 && semop(id, &take, 1) ? errno : 0);
  while (semctl(id, 1, GETNCNT) != 1) usleep(100);
  CHECK(semop(id, &(struct sembuf){1, 1, 0}, 1) == 0);
  while (semctl(id, 0, GETVAL) != 9 || semctl(id, 1, GETNCNT) != 1) usleep(100);
  CHECK(semctl(id, 0, IPC_RMID) == 0 && status_of(child) == EIDRM << 8);
}

CASE(messages) {
  struct msqid_ds state;
  struct { long type; char text[8]; } message = {0, "hello"};
  int id = msgget(IPC_PRIVATE, 0600);
  FAILS(msgsnd(id, &message, 5, 0), EINVAL);
  for (message.type = 4; message.type > 1; message.type--) CHECK(msgsnd(id, &message, 5, 0) == 0);
  CHECK(msgctl(id, IPC_STAT, &state) == 0 && state.msg_qnum == 3 && state.msg_lspid == getpid());
  FAILS(msgrcv(id, &message, 2, 0, 0), E2BIG);
  FAILS(msgrcv(id, &message, 8, 9, IPC_NOWAIT), ENOMSG);
  CHECK(msgrcv(id, &message, 8, -3, 0) == 5 && message.type == 2);
  CHECK(msgrcv(id, &message, 2, 0, MSG_NOERROR) == 2 && message.type == 4);
  if (!fork()) usleep(1000), message.type = 9, _exit(msgsnd(id, &message, 1, 0));
  CHECK(msgrcv(id, &message, 8, 9, 0) == 1 && msgctl(id, IPC_RMID, 0) == 0);
}

CASE(the_owner_needs_permission_too) {
  struct { long type; } message = {1};
  drop_privileges();
  int segment = shmget(IPC_PRIVATE, 1, 0400), set = semget(IPC_PRIVATE, 1, 0400), queue = msgget(IPC_PRIVATE, 0200);
  FAILS(shmat(segment, 0, 0), EACCES);
  FAILS(shmat(segment, 0, SHM_RDONLY | SHM_EXEC), EACCES);
  FAILS(semop(set, &(struct sembuf){0, 1, 0}, 1), EACCES);
  FAILS(semctl(set, 0, SETVAL, 1), EACCES);
  FAILS(msgrcv(queue, &message, 0, 0, IPC_NOWAIT), EACCES);
  CHECK(shmat(segment, 0, SHM_RDONLY) != (void *)-1 && semctl(set, 0, GETVAL) == 0 && !msgsnd(queue, &message, 0, 0));
  CHECK(shmctl(segment, IPC_RMID, 0) == 0 && semctl(set, 0, IPC_RMID) == 0 && msgctl(queue, IPC_RMID, 0) == 0);
}

CASE(a_waiter_is_served_at_the_moment_of_the_change) {
  int id = semget(IPC_PRIVATE, 2000, 0600);
  FAILS(semop(id, (struct sembuf[]){{0, -1, IPC_NOWAIT}, {2000, 1, 0}}, 2), EFBIG);
  CHECK(semctl(id, 0, SETVAL, 1) == 0);
  pid_t child = fork();
  if (!child) _exit(semop(id, &(struct sembuf){0, 0, 0}, 1) || semop(id, &(struct sembuf){1, -1, 0}, 1));
  while (semctl(id, 0, GETZCNT) != 1) usleep(100);
  CHECK(semop(id, &(struct sembuf){0, -1, 0}, 1) == 0 && semop(id, &(struct sembuf){0, 1, 0}, 1) == 0);
  while (semctl(id, 1, GETNCNT) != 1) usleep(100);
  CHECK(semop(id, &(struct sembuf){1, 1, 0}, 1) == 0 && semctl(id, 1, GETVAL) == 0);
  CHECK(status_of(child) == 0 && semctl(id, 0, IPC_RMID) == 0);
}

CASE(a_queue_holds_as_many_messages_as_bytes) {
  struct msqid_ds state;
  struct { long type; } message = {1};
  int id = msgget(IPC_PRIVATE, 0600), sent = 0;
  CHECK(msgctl(id, IPC_STAT, &state) == 0);
  state.msg_qbytes = 2000;
  CHECK(msgctl(id, IPC_SET, &state) == 0);
  while (msgsnd(id, &message, 0, IPC_NOWAIT) == 0) sent++;
  CHECK(errno == EAGAIN && msgctl(id, IPC_RMID, 0) == 0 && sent == 2000);
}

static char queue_name[32];

static mqd_t new_queue(void) {
  sprintf(queue_name, "/trapbox-test-%d", getpid());
  mqd_t queue = mq_open(queue_name, O_RDWR | O_CREAT | O_EXCL, 0600, &(struct mq_attr){.mq_maxmsg = 3, .mq_msgsize = 8});
  CHECK(queue != -1);
  return queue;
}

CASE(posix_queues_have_names) {
  struct mq_attr state;
  mqd_t queue = new_queue(), reader = mq_open(queue_name, O_RDONLY | O_NONBLOCK);
  FAILS(mq_open(queue_name, O_RDWR | O_CREAT | O_EXCL, 0600, 0), EEXIST);
  CHECK(mq_unlink(queue_name) == 0 && fcntl(queue, F_GETFD) == FD_CLOEXEC);
  FAILS(mq_open(queue_name, O_RDWR), ENOENT);
  FAILS(mq_open("/a/b", O_RDWR), EACCES);
  FAILS(mq_open(queue_name, O_RDWR | O_CREAT, 0600, &(struct mq_attr){.mq_maxmsg = 1}), EINVAL);
  FAILS(mq_send(reader, "a", 1, 0), EBADF);
  FAILS(mq_getattr(1, &state), EBADF);
  CHECK(mq_send(queue, "a", 1, 0) == 0 && mq_setattr(reader, &(struct mq_attr){0}, &state) == 0);
  CHECK(state.mq_flags == O_NONBLOCK && state.mq_maxmsg == 3 && state.mq_msgsize == 8 && state.mq_curmsgs == 1);
  for (int i = 0; i < 300; i++) CHECK(mq_close(new_queue()) == 0 && mq_unlink(queue_name) == 0);
}

CASE(posix_messages_come_by_priority) {
  char text[9];
  unsigned priority;
  struct pollfd ready = {new_queue(), POLLIN | POLLOUT};
  mqd_t queue = ready.fd;
  CHECK(mq_unlink(queue_name) == 0 && poll(&ready, 1, 0) == 1 && ready.revents == POLLOUT);
  FAILS(mq_timedreceive(queue, text, 8, 0, &MILLISECONDS(1)), ETIMEDOUT);
  FAILS(mq_receive(queue, text, 7, 0), EMSGSIZE);
  FAILS(mq_send(queue, text, 9, 0), EMSGSIZE);
  CHECK(mq_send(queue, "a", 1, 1) == 0 && mq_send(queue, "b", 1, 5) == 0 && mq_send(queue, "c", 1, 5) == 0);
  CHECK(poll(&ready, 1, 0) == 1 && ready.revents == POLLIN);
  if (!fork()) _exit(mq_send(queue, "d", 1, 0));
  usleep(1000);
  for (char *order = "bcad"; *order; order++) CHECK(mq_receive(queue, text, 8, &priority) == 1 && *text == *order);
  CHECK(priority == 0);
}

CASE(a_posix_queue_tells_of_its_first_message) {
  siginfo_t info;
  sigset_t set = set_of(SIGUSR1);
  struct sigevent event = {.sigev_notify = SIGEV_SIGNAL, .sigev_signo = SIGUSR1, .sigev_value.sival_int = 7};
  mqd_t queue = new_queue(), other = dup(queue);
  mask(SIG_BLOCK, SIGUSR1);
  CHECK(mq_unlink(queue_name) == 0 && mq_notify(other, &event) == 0);
  FAILS(mq_notify(queue, &event), EBUSY);
  CHECK(close(other) == 0 && mq_notify(queue, &event) == 0 && mq_send(queue, "", 0, 0) == 0);
  CHECK(sigwaitinfo(&set, &info) == SIGUSR1 && info.si_code == SI_MESGQ && info.si_value.sival_int == 7);
  CHECK(info.si_pid == getpid() && mq_notify(queue, &event) == 0);
}
