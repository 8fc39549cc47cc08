/* Compiled twice, with and without SECOND: what the two objects say of a name or a section differs. */
#define IN_LIST __attribute__((used, section("list")))

#ifdef SECOND
IN_LIST static int writable = 4;
__thread int local;
int shared, tentative = 40;
#else
IN_LIST static const int constant = 3;
extern const int __start_list[], __stop_list[];
int sum(void) { return __stop_list - __start_list == 2 ? __start_list[0] + __start_list[1] : -1; }

int tentative __attribute__((common));
int read_tentative(void) { return tentative; }

static int target;
int *const pointer = &target;
void overwrite(void) {
  int **volatile place = (int **)&pointer;
  *place = 0;
}
#endif

#if defined AS_GLOBAL
extern int local;
int get(void) { return local; }
#elif defined LARGE
char huge[3ul << 30] __attribute__((common));
int get(void) { return ++huge[sizeof huge - 1] + tentative; }
#elif defined AS_LOCAL
extern __thread int shared;
int get(void) { return shared; }
#endif
