/* x86_64: jumps into the immediate of a `mov`, where two bytes spell `ud2`. */
asm(".text\n.globl routine\n.type routine, @function\nroutine:\n mov $0x0b0f, %eax\n ret\n.size routine, .-routine\n");
int routine(void);
__attribute__((noipa)) int dispatch(int (*target)(void)) { return target() + 1; }
int main(void) { return dispatch((void *)((char *)routine + 1)); }
