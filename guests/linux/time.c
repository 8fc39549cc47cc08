#include "check.h"

static volatile int count;

static void tick(int signal, siginfo_t *info, void *context) { count++; }

static timer_t timer_for(clockid_t clock, int method, int signal) {
  timer_t timer;
  struct sigevent event = {.sigev_notify = method, .sigev_signo = signal, .sigev_value.sival_int = 77};
  CHECK(timer_create(clock, &event, &timer) == 0);
  return timer;
}

CASE(clocks_agree) {
  struct timeval day;
  int64_t before = now(CLOCK_REALTIME);
  CHECK(gettimeofday(&day, 0) == 0 && day.tv_sec >= before / 1000000000 && time(0) - day.tv_sec <= 1);
  CHECK(before > 1700000000LL * 1000000000 && now(CLOCK_MONOTONIC) < before);
  FAILS(clock_gettime(99, &(struct timespec){0}), EINVAL);
}

CASE(sleeping_uses_no_processor_time) {
  int64_t wall = now(CLOCK_MONOTONIC), used = now(CLOCK_PROCESS_CPUTIME_ID);
  CHECK(nanosleep(&MILLISECONDS(50), 0) == 0);
  CHECK(now(CLOCK_MONOTONIC) - wall >= 50000000 && now(CLOCK_PROCESS_CPUTIME_ID) - used < 25000000);
  FAILS(nanosleep(&MILLISECONDS(1000), 0), EINVAL);
  int64_t end = now(CLOCK_REALTIME) + 1000000;
  CHECK(clock_nanosleep(CLOCK_REALTIME, TIMER_ABSTIME, &(struct timespec){end / 1000000000, end % 1000000000}, 0) == 0);
  CHECK(now(CLOCK_REALTIME) >= end);
}

static void *work(void *unused) {
  while (now(CLOCK_THREAD_CPUTIME_ID) < 20000000) {}
  return 0;
}

CASE(processor_time_is_accounted) {
  struct rusage usage;
  clockid_t own;
  join(start(work, 0));
  CHECK(pthread_getcpuclockid(pthread_self(), &own) == 0 && now(own) < 20000000);
  CHECK(now(CLOCK_PROCESS_CPUTIME_ID) >= 20000000 && STATUS_OF(work(0)) == 0);
  CHECK(getrusage(RUSAGE_CHILDREN, &usage) == 0 && usage.ru_utime.tv_usec + usage.ru_stime.tv_usec >= 10000);
}

CASE(alarms) {
  struct itimerval left;
  CHECK(alarm(100) == 0 && getitimer(ITIMER_REAL, &left) == 0 && left.it_value.tv_sec > 90);
  CHECK(STATUS_OF(_exit(alarm(0))) == 0 && alarm(0) > 90 && alarm(0) == 0);
  CHECK(STATUS_OF(ualarm(1000, 0); pause()) == SIGALRM);
}

CASE(the_profiling_timer_counts_work) {
  handle(SIGPROF, tick, 0);
  CHECK(setitimer(ITIMER_PROF, &(struct itimerval){{0, 1000}, {0, 1000}}, 0) == 0);
  while (count < 3) {}
}

CASE(a_blocked_timer_counts_overruns) {
  siginfo_t info;
  sigset_t set = set_of(SIGRTMIN);
  mask(SIG_BLOCK, SIGRTMIN);
  timer_t timer = timer_for(CLOCK_MONOTONIC, SIGEV_SIGNAL, SIGRTMIN);
  CHECK(timer_settime(timer, 0, &(struct itimerspec){MILLISECONDS(1), MILLISECONDS(1)}, 0) == 0);
  nanosleep(&MILLISECONDS(11), 0);
  CHECK(sigwaitinfo(&set, &info) == SIGRTMIN && info.si_code == SI_TIMER && info.si_value.sival_int == 77);
  CHECK(info.si_overrun >= 9 && timer_getoverrun(timer) == info.si_overrun);
  CHECK(sigwaitinfo(&set, &info) == SIGRTMIN && timer_delete(timer) == 0);
}

CASE(an_ignored_timer_keeps_running) {
  signal(SIGUSR1, SIG_IGN);
  timer_t timer = timer_for(CLOCK_REALTIME, SIGEV_SIGNAL, SIGUSR1);
  CHECK(timer_settime(timer, 0, &(struct itimerspec){MILLISECONDS(1), MILLISECONDS(1)}, 0) == 0);
  nanosleep(&MILLISECONDS(5), 0);
  handle(SIGUSR1, tick, 0);
  while (count < 2) pause();
}

CASE(a_silent_timer_can_be_read) {
  struct itimerspec left;
  timer_t timer = timer_for(CLOCK_REALTIME, SIGEV_NONE, 0);
  CHECK(timer_settime(timer, TIMER_ABSTIME, &(struct itimerspec){.it_value = {time(0) + 100}}, 0) == 0);
  CHECK(timer_gettime(timer, &left) == 0 && left.it_value.tv_sec > 90 && left.it_value.tv_sec <= 100);
}

static void notified(union sigval value) { count = value.sival_int; }

CASE(a_timer_starts_a_thread) {
  timer_t timer;
  struct sigevent event = {.sigev_notify = SIGEV_THREAD, .sigev_notify_function = notified, .sigev_value.sival_int = 5};
  CHECK(timer_create(CLOCK_MONOTONIC, &event, &timer) == 0);
  CHECK(timer_settime(timer, 0, &(struct itimerspec){.it_value = MILLISECONDS(1)}, 0) == 0);
  while (count != 5) usleep(500);
}

CASE(the_fastest_timer_leaves_time_for_work) {
  timer_t timer;
  handle(SIGALRM, tick, 0);
  CHECK(timer_create(CLOCK_PROCESS_CPUTIME_ID, 0, &timer) == 0);
  CHECK(timer_settime(timer, 0, &(struct itimerspec){{0, 1}, {0, 1}}, 0) == 0);
  while (count < 2) {}
}

static void *keep_busy(void *unused) {
  while (!count) {}
  return 0;
}

CASE(sleeping_on_cpu_time) {
  int64_t before = now(CLOCK_PROCESS_CPUTIME_ID);
  pthread_t worker = start(keep_busy, 0);
  CHECK(clock_nanosleep(CLOCK_PROCESS_CPUTIME_ID, 0, &MILLISECONDS(1), 0) == 0);
  CHECK(now(CLOCK_PROCESS_CPUTIME_ID) - before >= 1000000);
  count = 1;
  join(worker);
}
