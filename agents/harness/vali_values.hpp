// Buffers and data for tests, and results as plain numbers. It needs neither GoogleTest nor MPI.
#ifndef VALI_VALUES_HPP
#define VALI_VALUES_HPP

#include <cstddef>
#include <cstdio>
#include <cstdlib>
#include <new>
#include <string>
#include <type_traits>
#include <utility>
#include <vector>

namespace vali {

// Memory that ends at a page which can't be touched, so that running over its end crashes the test.
void *allocate(std::size_t bytes);
void release(void *memory, std::size_t bytes);

// The struct behind a typedef of a pointer, which may have no name of its own.
template <class Pointer> using Pointee = typename std::remove_pointer<Pointer>::type;

// An array of zeros, or of default values.
template <class T> class Buffer {
public:
  explicit Buffer(long length)
      : length_(length < 0 ? 0 : length), cells_(static_cast<Cell *>(allocate(length_ * sizeof(Cell)))) {
    for (std::size_t i = 0; i < length_; ++i) new (cells_ + i) Cell();
  }
  Buffer(Buffer &&other) noexcept : length_(other.length_), cells_(other.cells_) { other.cells_ = nullptr; }
  ~Buffer() {
    if (!cells_) return;
    for (std::size_t i = 0; i < length_; ++i) cells_[i].~Cell();
    release(cells_, length_ * sizeof(Cell));
  }
  T *data() const { return reinterpret_cast<T *>(cells_); }
  T *begin() const { return data(); }
  T *end() const { return data() + length_; }
  T &operator[](std::size_t i) const { return cells_[i].value; }

private:
  // The struct lets T be an array type, as in the rows of a matrix.
  struct Cell {
    T value;
  };
  std::size_t length_;
  Cell *cells_;
};

// Owns the buffers that are made in a loop, such as the rows of a matrix.
class Storage {
public:
  Storage() = default;
  Storage(const Storage &) = delete;
  ~Storage() {
    for (const auto &owned : owned_) owned.second(owned.first);
  }
  template <class T> T *make(long length) {
    auto *buffer = new Buffer<T>(length);
    owned_.emplace_back(buffer, [](void *memory) { delete static_cast<Buffer<T> *>(memory); });
    return buffer->data();
  }

private:
  std::vector<std::pair<void *, void (*)(void *)>> owned_;
};

// Series of test data, by position. Each `seed` gives another series.
// All numbers are small multiples of 1/4, so their sums are exact in any order.
inline int whole(long i, int seed) { return 1 + static_cast<int>((i * 7 + i / 19 + seed * 5L) % 19); }
inline double positive(long i, int seed) { return whole(i, seed) / 4.0; }
inline double mixed(long i, int seed) { return (whole(i, seed) - 9) / 4.0; }
inline const char *phrase(int seed) {
  const char *const all[] = {"alpha 12 Beta", "pi", "gamma, delta and 3.5", "Omega 7"};
  return all[seed % 4];
}

// A stream that reads `text`.
std::FILE *reading(const char *text);

// Captures standard output, until `text` is first called.
class Output {
public:
  Output();
  Output(const Output &) = delete;
  ~Output();
  const std::string &text();

private:
  int saved_;
  std::FILE *file_;
  std::string text_;
};

template <class T> struct Slice {
  const T *first, *last;
  const T *begin() const { return first; }
  const T *end() const { return last; }
};

// The first `length` elements behind a pointer, or none if it is null.
template <class T> Slice<T> slice(const T *first, long length) {
  return {first, first && length > 0 ? first + length : first};
}

// The string in a buffer of at most `most` characters.
inline std::string text(const char *first, long most = 4096) {
  std::string all;
  while (first && static_cast<long>(all.size()) < most && *first) all += *first++;
  return all;
}

// What `get` gives for each element, such as one of its fields.
template <class Range, class Get> auto each(const Range &range, Get get) -> std::vector<decltype(get(*range.begin()))> {
  std::vector<decltype(get(*range.begin()))> all;
  for (const auto &element : range) all.push_back(get(element));
  return all;
}

// A number, a complex number, or nested containers of them, flattened to one list.
struct Numbers {
  std::vector<long double> all;
  // How far each may be off, relative to the largest of them. It is 0 if all are integers.
  double tolerance = 0;

  template <class T> explicit Numbers(const T &value) { add(value, 0); }
  // A weighted sum, which a test records in place of a long list. It changes with the elements and their order.
  double checksum() const;
  // The checksum of the absolute values, which bounds the checksum's rounding error.
  double magnitude() const;

private:
  // The second argument ranks the overloads: the one for ranges is taken only if no other fits.
  template <class T> typename std::enable_if<std::is_scalar<T>::value>::type add(const T &value, int) {
    using Wide = typename std::conditional<std::is_enum<T>::value, long long, T>::type;
    if (std::is_floating_point<T>::value && tolerance < 1e-4) tolerance = sizeof(T) <= sizeof(float) ? 1e-4 : 1e-9;
    all.push_back(static_cast<long double>(static_cast<Wide>(value)));
  }
  template <class T> auto add(const T &value, int) -> decltype(value.imag(), void()) {
    add(value.real(), 0);
    add(value.imag(), 0);
  }
  template <class A, class B> void add(const std::pair<A, B> &pair, int) {
    add(pair.first, 0);
    add(pair.second, 0);
  }
  template <class T> void add(const T &range, long) {
    for (const auto &element : range) add(element, 0);
  }
};

template <class T> double checksum(const T &value) { return Numbers(value).checksum(); }

// Says how `actual` differs from `expected`, or gives an empty string.
std::string difference(const Numbers &actual, const std::vector<long double> &expected);

} // namespace vali

#endif
