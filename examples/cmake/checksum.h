#include <stddef.h>
#include <stdint.h>

/* Adler-32. */
uint32_t checksum(const unsigned char *bytes, size_t length);
