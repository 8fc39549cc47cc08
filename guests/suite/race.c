/* Two threads add to a counter without a lock. Under some schedules an update is lost. */
#include <pthread.h>
#include <stdio.h>

static volatile long total;

static void *add(void *unused) {
  for (int i = 0; i < 3000; i++) total++;
  return 0;
}

int main(void) {
  pthread_t other;
  pthread_create(&other, 0, add, 0);
  add(0);
  pthread_join(other, 0);
  printf("%ld\n", total);
  return total != 6000;
}
