// With second.cc: COMDAT groups, virtual tables, exceptions, and objects that last as long as a program or a thread.
#include <cstdio>
#include <typeinfo>

#include "shapes.h"

struct Loud {
  const char *name;
  explicit Loud(const char *name) : name(name) { std::printf("+%s\n", name); }
  ~Loud() { std::printf("-%s\n", name); }
};

static Loud global("global");
thread_local Loud per_thread("thread");

extern "C" int exercise() {
  Shape *shape = make_square();
  std::printf("%d %d %s\n", shape->sides(), dynamic_cast<Polygon<4> *>(shape) != nullptr, typeid(*shape).name());
  delete shape;
  int first = checked(next_ticket());
  std::printf("%d %d\n", first, ticket_from_second(1));
  try {
    Loud local("local");
    ticket_from_second(-100);
  } catch (const std::exception &error) {
    std::printf("caught %s in %s\n", error.what(), per_thread.name);
  }
  return 0;
}
