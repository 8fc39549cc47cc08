// Compiled into both first.cc and second.cc, so the linker meets each of these twice.
#include <stdexcept>

struct Shape {
  virtual ~Shape() {}
  virtual int sides() const { return 0; }
};

template <int N> struct Polygon : Shape {
  int sides() const override { return N; }
};

__attribute__((noinline)) inline int next_ticket() {
  static int ticket = 40;
  return ++ticket;
}

template <class T> __attribute__((noinline)) T checked(T value) {
  if (value < 0) throw std::range_error("negative");
  return value;
}

Shape *make_square();
int ticket_from_second(int);
