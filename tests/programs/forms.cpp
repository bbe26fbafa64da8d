// The forms of C++11 to 20. Lines that must stay uncovered are marked.
#include <algorithm>
#include <array>
#include <cassert>
#include <functional>
#include <iostream>
#include <map>
#include <memory>
#include <numeric>
#include <sstream>
#include <stdexcept>
#include <string>
#include <tuple>
#include <valarray>
#include <vector>

namespace shapes {

struct Noisy {
  std::string name;
  explicit Noisy(std::string given) : name(std::move(given)) { std::cout << '+' << name; }
  Noisy(const Noisy &other) : name(other.name + "'") { std::cout << '=' << name; } /* @never */
  ~Noisy() { std::cout << '-' << name; }
  const char *text() const { return name.c_str(); }
  explicit operator bool() const { return !name.empty(); }
};

struct Shape {
  virtual ~Shape() = default;
  virtual int area() const = 0;
  virtual int corners() const { /* @never */
    return 0; /* @never */
  }
};

class Square : public Shape {
  int side = 1;

 public:
  explicit Square(int side) : side(side > 0 ? side : 1) {}
  int area() const override { return side * side; }
  int corners() const override { return 4; }
  friend bool operator<(const Square &a, const Square &b) { return a.side < b.side; }
  int &length() { return side; }
};

}  // namespace shapes

using shapes::Noisy;

int elsewhere(int x);
static Noisy make(const char *name) { return Noisy(name); }

constexpr int factorial(int n) { return n < 2 ? 1 : n * factorial(n - 1); }
static_assert(factorial(4) == 24, "it still runs while compiling");

template <int N>
struct Fixed {
  static int size() {
    const int twice = N > 1 && N < 9 ? 2 * N : 1;
    std::array<int, twice> values{};
    return static_cast<int>(values.size());
  }
};

template <class T>
T clamp_to(T value, T low, T high) {
  if (value < low)
    return low; /* @never */
  return value > high ? high : value;
}

template <>
char clamp_to(char value, char, char) {
  return value;
}

template <class T>
bool within(const T &x, const T &low, const T &high) {
  return low <= x && x < high;
}

template <class T>
auto both(const T &a, const T &b) -> decltype(a && b) {
  return a && b;
}

template <class Container>
typename Container::value_type total(const Container &items) {
  typename Container::value_type sum{};
  for (const auto &item : items) sum += item;
  return sum;
}

template <class... Items>
int count(Items... items) {
  int all[] = {0, elsewhere(items)...};
  return sizeof all / sizeof *all - 1;
}

int fail(int x) {
  if (x > 1) throw std::runtime_error("too large");
  return x;
}

[[noreturn]] void give_up() { throw 7; }

int exceptions() {
  int reached = 0;
  try {
    reached = fail(1);
    reached = fail(2) + 10;
    reached = 99; /* @never */
  } catch (const std::logic_error &) { /* @never */
    reached = -1; /* @never */
  } catch (const std::exception &error) {
    std::cout << error.what();
  }
  try {
    try {
      Noisy scoped("s");
      std::vector<int>(1).at(5);
      reached = 98; /* @never */
    } catch (...) {
      reached += 100;
      throw;
    }
  } catch (std::out_of_range &) {
    reached += 1000;
  }
  return reached;
}

int guarded() try {
  give_up();
} catch (int code) {
  return code;
}

void temporaries() {
  const Noisy &kept = make("a");
  std::cout << make("b").text() << kept.text();
  if (Noisy checked = make("c")) std::cout << checked.text();
  if (make("")) std::cout << "empty is true";
  int left = 2;
  while (std::unique_ptr<int> next{left > 0 ? new int(left--) : nullptr}) {
    if (*next == 2) continue;
    std::cout << *next;
  }
}

int loops() {
  std::vector<int> values(6);
  std::iota(values.begin(), values.end(), 1);
  int sum = 0;
  for (int value : values) {
    if (value == 2) continue;
    if (value == 5) break;
    sum += value;
  }
  for (auto &value : values) value *= 2;
  for (int value : std::vector<int>())
    sum += value; /* @never */
  for (auto it = values.begin(); it != values.end(); ++it) switch (int rest = *it % 3) {
      case 0:
        sum += rest;
        break;
      default:
        sum++;
    }
  return sum + total(values);
}

int lambdas(int base) {
  int calls = 0;
  auto add = [&](int x) {
    calls++;
    return base + x;
  };
  auto unused = [] {
    return 0; /* @never */
  };
  (void)unused;
  std::function<int(int)> twice = [=](int x) mutable { return base += x, base; };
  std::vector<shapes::Square> squares{shapes::Square(3), shapes::Square(2)};
  std::sort(squares.begin(), squares.end());
  squares[0].length() += 1;
  struct Local {
    static int half(int x) { return x > 0 ? x / 2 : 0; }
  };
  std::unique_ptr<shapes::Shape> shape(new shapes::Square(squares[0]));
  int first = add(1);
  (calls > 0 ? first : calls) += 5;
  return first + calls + twice(2) + shape->area() + shape->corners() + Local::half(8);
}

#if __cplusplus >= 201703L
constexpr int digits(int n) {
  int count = 0;
  for (; n > 0; n /= 10) count++;
  return count;
}

template <class T>
std::string describe(const T &value) {
  if constexpr (std::is_integral_v<T>)
    return "whole" + std::to_string(value);
  else
    return "other";
}

template <class... Items>
int fold(Items... items) {
  int sum = (0 + ... + elsewhere(items));
  return sum;
}

int modern() {
  constexpr auto square = [](int x) { return x * x; };
  static_assert(square(3) == 9 && digits(120) == 3);
  std::map<int, int> table{{1, 2}, {3, 4}};
  int sum = digits(elsewhere(55)) + square(elsewhere(2));
  for (auto &[key, value] : table) sum += key * value;
  if (auto found = table.find(3); found != table.end()) sum += found->second;
  switch (int shifted = sum + 1; shifted % 2) {
    case 1:
      sum++;
      [[fallthrough]];
    default:
      break;
  }
  auto [low, high] = std::minmax({3, 1, 2});
  auto generic = [owned = std::make_unique<int>(4)](auto x) { return x + *owned; };
  std::cout << describe(1) << describe(1.5);
  return sum + low + high + generic(1) + fold() + fold(1, 2);
}
#endif

#if __cplusplus >= 202002L
template <class T>
concept Small = requires(T x) { x + 1; } && sizeof(T) <= 4;
consteval int at_compile_time(int x) { return x + 1; }

struct Point {
  int x, y;
  auto operator<=>(const Point &) const = default;
};

int newest(Small auto given) {
  Point a{.x = given, .y = at_compile_time(1)}, b{1, 3};
  for (std::vector<int> mine{1, 2}; int item : mine) a.x += item;
  if (a != b && a > b) [[likely]] {
    return a.x;
  }
  return 0; /* @never */
}
#endif

int elsewhere(int x) { return x; }

int main() {
  std::valarray<bool> mask(true, 2);
  std::istringstream input("5");
  int read = 0;
  input >> read;
  assert(read == 5);
  static const std::string greeting = std::string("hi") + "!";
  temporaries();
  std::cout << greeting << factorial(read) << Fixed<3>::size() << clamp_to(9.5, 0.0, 2.0) << clamp_to('c', 'a', 'b');
  std::cout << within(1, 0, 2) << both(mask, mask).size() << count() << count(1, 2);
  std::cout << exceptions();
  std::cout << guarded() << ' ' << loops() << ' ' << lambdas(10) << ' ';
#if __cplusplus >= 201703L
  std::cout << modern();
#endif
#if __cplusplus >= 202002L
  std::cout << newest(1);
#endif
  std::cout << std::endl;
}
