/* For `trapbox call`: writes to both streams, and then crashes in a second thread. */
#include <pthread.h>
#include <unistd.h>

static void *crash(void *nowhere) { return *(void **)nowhere; }

void crash_in_thread(void) {
  pthread_t thread;
  write(1, "out\n", 4);
  write(2, "error\n", 6);
  pthread_create(&thread, 0, crash, 0);
  pthread_join(thread, 0);
}
