// The ways to std::terminate, of which only one is an exception that nobody catches.
#include <exception>
#include <string>

struct Base {
  Base() { call(this); }
  virtual void pure() = 0;
  __attribute__((noipa)) static void call(Base *self) { self->pure(); }
};
struct Derived : Base { void pure() override {} };
extern "C" void __cxa_pure_virtual();
void (*volatile linked)() = __cxa_pure_virtual;

int main(int, char **argv) {
  std::string way = argv[1];
  if (way == "uncaught") throw 1;
  if (way == "direct") std::terminate();
  if (way == "pure") Derived();
}
