// Sets up a test's surroundings: globals that get their values back, input files and a command line.
// It needs neither GoogleTest nor MPI.
#ifndef VALI_FIXTURES_HPP
#define VALI_FIXTURES_HPP

#include <string.h>
#include <unistd.h>

#include <fstream>
#include <functional>
#include <list>
#include <memory>

#include "vali_values.hpp"

namespace vali {

// When it goes out of scope, the given variables get back the values that they have now. So tests pass in any order.
class Restore {
public:
  template <class... T> explicit Restore(T &...variables) {
    const int saved[] = {0, (save(variables, 0), 0)...};
    static_cast<void>(saved);
  }
  Restore(const Restore &) = delete;
  ~Restore() {
    for (const auto &restore : restorers_) restore();
  }

private:
  // The second argument ranks the overloads. A variable that can't be copied is left as the test leaves it.
  template <class T> auto save(T &variable, int) -> decltype(variable = T(variable), void()) {
    const auto before = std::make_shared<typename std::remove_volatile<T>::type>(variable);
    restorers_.push_back([&variable, before] { variable = *before; });
  }
  template <class T, std::size_t N> void save(T (&array)[N], int) { save_array(array, std::is_trivially_copyable<T>()); }
  template <class T> void save(T &, long) {}

  template <class Array> void save_array(Array &array, std::true_type /* is plain bytes */) {
    char *const bytes = static_cast<char *>(const_cast<void *>(static_cast<const volatile void *>(&array)));
    const std::string before(bytes, sizeof array);
    restorers_.push_back([bytes, before] { before.copy(bytes, before.size()); });
  }
  template <class Array> void save_array(Array &array, std::false_type) {
    for (auto &element : array) save(element, 0);
  }

  std::vector<std::function<void()>> restorers_;
};

// The path of a file that holds `text`, for code that opens its input by name. The file ends with the process.
inline const char *file_holding(const char *text) {
  static std::vector<std::unique_ptr<std::string>> paths;
  paths.emplace_back(new std::string("/proc/self/fd/" + std::to_string(fileno(reading(text)))));
  return paths.back()->c_str();
}

// Writes a file to the working folder, which a vali::State has made empty.
template <std::size_t N> void write_file(const char *name, const char (&text)[N]) {
  std::ofstream(name, std::ios::binary).write(text, N - 1);
}

// The `argv` of a `main` that is given these words. It lasts until the process ends, and `getopt` starts afresh.
inline char **command_line(std::initializer_list<const char *> words) {
  static auto *const lines = new std::list<std::vector<char *>>;
  lines->emplace_back();
  for (const char *word : words) lines->back().push_back(strdup(word));
  lines->back().push_back(nullptr);
  optind = 1;
  return lines->back().data();
}

// Memory that converts to any pointer, as the result of `malloc` does in C.
struct Untyped {
  void *memory;
  template <class T> operator T *() const { return static_cast<T *>(memory); }
};
inline Untyped untyped(void *memory) { return {memory}; }

} // namespace vali

#endif
