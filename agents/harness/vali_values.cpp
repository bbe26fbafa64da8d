// Implements vali_values.hpp.
#include "vali_values.hpp"

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <cmath>
#include <iostream>

// It exists only under AddressSanitizer, which watches both ends of a block, so that no guard page is needed.
extern "C" void __asan_init() __attribute__((weak));

namespace vali {
namespace {

const std::size_t page = static_cast<std::size_t>(sysconf(_SC_PAGESIZE));
// Each guarded block takes two of a process's memory mappings, which are limited. Further blocks get no guard.
const long most_guarded = 4096;
// The blocks that end at a guard page.
std::vector<void *> guarded;

std::size_t whole_pages(std::size_t bytes) { return (bytes + page - 1) / page * page; }

void flush() {
  std::cout.flush();
  std::fflush(stdout);
}

} // namespace

void *allocate(std::size_t bytes) {
  if (__asan_init || static_cast<long>(guarded.size()) >= most_guarded) return ::operator new(bytes);
  void *start = mmap(nullptr, whole_pages(bytes) + page, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (start == MAP_FAILED) throw std::bad_alloc();
  char *end = static_cast<char *>(start) + whole_pages(bytes);
  mprotect(end, page, PROT_NONE);
  guarded.push_back(end - bytes);
  return guarded.back();
}

void release(void *memory, std::size_t bytes) {
  const auto found = std::find(guarded.begin(), guarded.end(), memory);
  if (found == guarded.end()) return ::operator delete(memory);
  guarded.erase(found);
  munmap(static_cast<char *>(memory) + bytes - whole_pages(bytes), whole_pages(bytes) + page);
}

std::FILE *reading(const char *text) {
  std::FILE *file = std::tmpfile();
  if (!file) std::abort();
  std::fputs(text, file);
  std::rewind(file);
  return file;
}

Output::Output() : saved_((flush(), dup(STDOUT_FILENO))), file_(reading("")) { dup2(fileno(file_), STDOUT_FILENO); }

Output::~Output() { text(); }

const std::string &Output::text() {
  if (!file_) return text_;
  flush();
  dup2(saved_, STDOUT_FILENO);
  close(saved_);
  std::rewind(file_);
  for (int c; (c = std::fgetc(file_)) != EOF;) text_ += static_cast<char>(c);
  std::fclose(file_);
  file_ = nullptr;
  return text_;
}

double Numbers::checksum() const {
  long double sum = 0;
  for (std::size_t i = 0; i < all.size(); ++i) sum += all[i] * static_cast<int>(1 + i % 13);
  return static_cast<double>(sum);
}

double Numbers::magnitude() const {
  Numbers absolute = *this;
  for (long double &number : absolute.all) number = std::fabs(number);
  return absolute.checksum();
}

std::string difference(const Numbers &actual, const std::vector<long double> &expected) {
  char text[200] = "";
  if (actual.all.size() != expected.size()) {
    std::snprintf(text, sizeof text, "there are %zu values, not %zu", actual.all.size(), expected.size());
    return text;
  }
  // The tolerance is relative to the largest expected value. The floor keeps it above 0 where all are near 0.
  long double largest = 1e-3;
  for (long double number : expected) largest = std::max(largest, std::fabs(number));
  for (std::size_t i = 0; i < expected.size() && !*text; ++i) {
    const long double got = actual.all[i], wanted = expected[i];
    if (got != wanted && !(std::fabs(got - wanted) <= actual.tolerance * largest))
      std::snprintf(text, sizeof text, "value %zu is %.17Lg, not %.17Lg", i, got, wanted);
  }
  return text;
}

} // namespace vali
