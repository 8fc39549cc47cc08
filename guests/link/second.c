/* The other half of first.c. */
#include <stdio.h>
#include <string.h>

int table[4] = {10, 20, 30, 40};
int *const into_table = &table[2];
int (*const comparers[2])(const char *, const char *) = {0, strcmp};
__thread int shared_tls = 100;
int common[64] __attribute__((common));
__attribute__((used, section("registry"))) static const int registered = 4;

int twice(int);
int overridden(void) { return 2; }
int sum_of_commons(void) { return common[1] + common[63]; }
#ifdef __arm__
__attribute__((target("arm")))
#endif
int tail_call(int n) { return twice(n + 1); }

static int choice(void) { return 77; }
int (*choose(void))(void) { return choice; }
int chosen(void) __attribute__((ifunc("choose")));

__attribute__((constructor(200))) static void early_constructor(void) { puts("constructor 200"); }
__attribute__((destructor(200))) static void early_destructor(void) { puts("destructor 200"); }
