/* Copies a linked library.c into anonymous memory, announces it as a JIT would, and faults in a callback from it.
   Usage: announce FILE none|table|fde|withdrawn|gdb|perf */
#include <elf.h>
#include <link.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

struct entry { struct entry *next, *previous; const void *file; uint64_t size; };
struct { uint32_t version, action; struct entry *relevant, *first; } __jit_debug_descriptor = {1};
__attribute__((noipa)) void __jit_debug_register_code(void) {}
void __register_frame(void *), __deregister_frame(void *);

static union { ElfW(Ehdr) header; char bytes[1 << 18]; } file;
int *volatile nowhere;
static int callback(void) { return *nowhere = 1; }

static ElfW(Shdr) *section(const char *name) {
  ElfW(Shdr) *sections = (void *)(file.bytes + file.header.e_shoff);
  for (int i = 0; i < file.header.e_shnum; i++)
    if (!strcmp(file.bytes + sections[file.header.e_shstrndx].sh_offset + sections[i].sh_name, name)) return &sections[i];
  return 0;
}

int main(int argc, char **argv) {
  size_t size = fread(file.bytes, 1, sizeof file, fopen(argv[1], "r"));
  ElfW(Phdr) *segments = (void *)(file.bytes + file.header.e_phoff);
  char *base = mmap((void *)BASE, sizeof file, PROT_READ | PROT_WRITE | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0);
  for (ElfW(Phdr) *it = segments; it < segments + file.header.e_phnum; it++)
    if (it->p_type == PT_LOAD) memcpy((void *)it->p_vaddr, file.bytes + it->p_offset, it->p_filesz);
  __builtin___clear_cache(base, base + sizeof file);

  if (!strcmp(argv[2], "gdb")) {
    static struct entry entry;
    entry = (struct entry){.file = &file, .size = size};
    __jit_debug_descriptor.first = __jit_debug_descriptor.relevant = &entry;
    __jit_debug_descriptor.action = 1;
    __jit_debug_register_code();
  } else if (!strcmp(argv[2], "perf")) {
    char path[40];
    sprintf(path, "/tmp/perf-%d.map", getpid());
    FILE *map = fopen(path, "w");
    fprintf(map, "%lx %lx trace 7 (hot loop)\n", (long)section(".text")->sh_addr, (long)section(".text")->sh_size);
    fclose(map);
#ifndef __arm__
  } else if (strcmp(argv[2], "none")) {
    char *table = (char *)section(".eh_frame")->sh_addr;
    if (!strcmp(argv[2], "fde")) table += 4 + *(uint32_t *)table;
    __register_frame(table);
    if (!strcmp(argv[2], "withdrawn")) __deregister_frame(table);
#endif
  }
  return ((int (*)(int (*)(void)))file.header.e_entry)(callback) + 1;
}
