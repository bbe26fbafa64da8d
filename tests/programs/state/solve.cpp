#include "mesh.hpp"

int main() {
  const std::map<std::string, double> deck{{"width", 6}, {"a key that is too long for a small string", 2.5}};
  Mesh mesh(deck, 3);
  const Rows<float, short> rows{{0, 1, 3}, {1.5f, 2.5f, 4}};
  // No set-up is mined from a lambda, so the tests of these two calls load their state.
  const auto count = [&] { return mesh.masses("a key that is too long for a small string").size() + scaled(rows, 2)->values.size(); };
  return count() != 6;
}
