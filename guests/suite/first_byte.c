/* Succeeds if the file that it is given has a first byte. */
#include <stdio.h>

int main(int argc, char **argv) { return fgetc(fopen(argv[1], "r")) == EOF; }
