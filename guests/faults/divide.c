#include <stdlib.h>
__attribute__((noipa)) int share(int total, int people) { return total / people; }
int main(int argc, char **argv) { return share(atoi(argv[1]), atoi(argv[2])) + 1; }
