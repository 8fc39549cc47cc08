// The other half of first.cc.
#include <memory>

#include "shapes.h"

Shape *make_square() { return new Polygon<4>; }

int ticket_from_second(int factor) {
  std::unique_ptr<Shape> held(make_square());
  return checked(factor * next_ticket()) + held->sides();
}
