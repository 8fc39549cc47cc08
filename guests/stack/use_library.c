/* Faults in a callback from library.c. */
int exported(int (*callback)(void));
int *volatile nowhere;

static int callback(void) { return *nowhere = 1; }
int main(void) { return exported(callback) + 1; }
