/* Makes a program of the other files here, for ld to link. */
int exercise(void);
int main(void) { return exercise(); }
