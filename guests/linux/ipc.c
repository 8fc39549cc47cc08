#include "check.h"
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
