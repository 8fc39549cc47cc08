// Throws through frames with destructors, and then faults in the catcher's callee.
namespace shapes {
int *volatile nowhere;
volatile int count;
struct Guard { ~Guard() { count = count + 1; } };

__attribute__((noipa)) int leaf(int n) { *nowhere = n; return n; }
__attribute__((noipa)) int thrower(int depth) {
  Guard guard;
  if (depth == 0) throw depth;
  return thrower(depth - 1) + 1;
}
__attribute__((noipa)) int catcher() {
  for (int i = 0; i < 3; i++) {
    try { thrower(4); } catch (int) {}
  }
  return leaf(1) + count;
}
}  // namespace shapes

int main() { return shapes::catcher() + 1; }
