// Implements vali_state.hpp. The section "Files of state" in vali's docs/state.md describes the files.
#include "vali_state.hpp"

#include <dirent.h>
#include <dlfcn.h>
#include <ftw.h>
#include <gtest/gtest.h>
#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <cmath>
#include <cstdint>
#include <cstring>
#include <fstream>
#include <mutex>
#include <sstream>
#include <stdexcept>

#include "vali_mpi_handles.h"
#include "vali_parallel.hpp"
#include "vali_values.hpp"

#include "vali_state_output.hpp"
#include "vali_state_text.hpp"

namespace vali {
namespace state {
namespace {

// The names that the tests have declared.

struct Field {
  std::size_t offset;
  const Type &(*type)();
};

struct Declarations {
  std::map<const Type *, std::map<std::string, Field>> records;
  // By their names, without spaces.
  std::map<std::string, const Type *> classes;
  std::map<std::string, Place> globals;
  std::map<std::string, char *> symbols;
  // All that has been loaded. It is never freed, since the function may have freed it, or kept it in a global.
  std::vector<void *> loaded;
};

// It is made on first use, since tests declare their names before `main`.
Declarations &declarations() {
  static Declarations *const all = new Declarations;
  return *all;
}

// Each word of a record's stand-in holds this plus its offset. So the address of a reference member gives that offset.
const std::size_t stand_in_mark = 4096;

template <class Map> const typename Map::mapped_type &named(const Map &map, const std::string &name, const char *kind) {
  const auto found = map.find(name);
  if (found == map.end()) refuse("has the " + std::string(kind) + " `" + name + "`, which the test does not declare");
  return found->second;
}

Place field_of(Place record, const std::string &name) {
  const Field &field = named(declarations().records[record.type], name, "field");
  return {record.address + field.offset, &field.type()};
}

// The type of a list's elements: the derived class that its one element names, or else the declared type.
const Type &element_type(const Value &list, const Type &declared) {
  const Value *object = list.items.size() == 1 ? &list.items[0].value : nullptr;
  if (!object || object->items.empty() || object->items[0].name != "class:") return declared;
  return *named(declarations().classes, bytes_in(object->items[0].value.word), "class");
}

// Numbers in memory.

template <class T> void store(char *address, T value) { std::memcpy(address, &value, sizeof value); }
template <class T> T fetch(const char *address) {
  T value;
  std::memcpy(&value, address, sizeof value);
  return value;
}

void set_number(Place place, const char *text) {
  const unsigned long long whole = std::strtoull(text, nullptr, 10);
  const bool is_real = place.type->kind == Type::Real;
  switch (place.type->size) {
  case 1: return store<std::uint8_t>(place.address, whole);
  case 2: return store<std::uint16_t>(place.address, whole);
  case 4: return is_real ? store(place.address, std::strtof(text, nullptr)) : store<std::uint32_t>(place.address, whole);
  case 8: return is_real ? store(place.address, std::strtod(text, nullptr)) : store<std::uint64_t>(place.address, whole);
  default: refuse("has a number where the code has a type of " + std::to_string(place.type->size) + " bytes");
  }
}

template <class Signed> long double whole_at(Place place) {
  if (place.type->kind == Type::Signed) return fetch<Signed>(place.address);
  return fetch<typename std::make_unsigned<Signed>::type>(place.address);
}

void add_number(Numbers &numbers, Place place) {
  const std::size_t size = place.type->size;
  if (place.type->kind == Type::Real) {
    const Numbers real = size == 4 ? Numbers(fetch<float>(place.address)) : Numbers(fetch<double>(place.address));
    numbers.tolerance = std::max(numbers.tolerance, real.tolerance);
    numbers.all.push_back(real.all[0]);
  } else {
    numbers.all.push_back(size == 1   ? whole_at<std::int8_t>(place)
                          : size == 2 ? whole_at<std::int16_t>(place)
                          : size == 4 ? whole_at<std::int32_t>(place)
                                      : whole_at<std::int64_t>(place));
  }
}

Numbers no_numbers() { return Numbers(std::vector<int>()); }

} // namespace
} // namespace state
} // namespace vali

#include "vali_state_clock.hpp"
#include "vali_state_handles.hpp"

namespace vali {
namespace state {
namespace {

// Each loaded block is followed by these bytes, so that a function which goes past its end reads odd values or leaves a
// trace. AddressSanitizer sees such an access by itself.
#if defined(__has_feature)
#if __has_feature(address_sanitizer)
#define VALI_HAS_ADDRESS_SANITIZER
#endif
#endif
#if defined(__SANITIZE_ADDRESS__) || defined(VALI_HAS_ADDRESS_SANITIZER)
const std::size_t guard_length = 0;
#else
const std::size_t guard_length = 16;
#endif
const char guard_byte = 0x3f;

// Puts the values from before the call into memory.
class Loader {
public:
  Handles handles;
  // The rank whose part of the file is loaded.
  long recorded_rank = 0;

  // Makes an object in zeroed memory.
  Place make(const Value &value, const Type &type) {
    const Place place{allocate("malloc", type.size), &type};
    replace(value, place);
    return place;
  }

  // Overwrites an object, without destroying it.
  void replace(const Value &value, Place place) {
    construct(place);
    load(value, place);
    for (std::size_t position = 0; position < aliases_.size();) {
      const auto target = labels_.find(aliases_[position].label);
      if (target == labels_.end()) {
        ++position;
        continue;
      }
      point(aliases_[position].pointer, target->second + aliases_[position].offset);
      aliases_[position] = aliases_.back();
      aliases_.pop_back();
    }
  }

  // Whether `address` is in a loaded block past whose end something has been written. The block must not have been freed.
  bool is_overrun(const char *address) const {
    auto block = blocks_.upper_bound(address);
    if (block == blocks_.begin()) return false;
    --block;
    const char *end = block->first + block->second;
    return address < end && std::any_of(end, end + guard_length, [](char byte) { return byte != guard_byte; });
  }

private:
  // A pointer to a labelled value, which may be loaded later.
  struct Alias {
    Place pointer;
    std::string label;
    long offset;
  };
  std::vector<Alias> aliases_;
  std::map<std::string, char *> labels_;
  std::uint64_t random_ = 0;

  // The length of each block, by its start.
  std::map<const char *, std::size_t> blocks_;

  char *allocate(const std::string &allocator, std::size_t bytes) {
    const std::size_t length = bytes + guard_length;
    char *memory = static_cast<char *>(starts_with(allocator, "malloc")  ? std::malloc(length)
                                       : starts_with(allocator, "new[]") ? ::operator new[](length)
                                                                         : ::operator new(length));
    std::fill_n(std::fill_n(memory, bytes, 0), guard_length, guard_byte);
    declarations().loaded.push_back(memory);
    blocks_[memory] = bytes;
    return memory;
  }

  static void point(Place pointer, char *target) {
    if (pointer.type->point && target) pointer.type->point(pointer.address, target);
    else std::memset(pointer.address, 0, pointer.type->size), store(pointer.address, target);
  }

  // Gives the containers inside an object their empty state, for which zeros are not enough.
  static void construct(Place place) {
    const Type &type = *place.type;
    if (type.construct) type.construct(place.address, 0);
    if (type.kind == Type::Array) construct_all({place.address, &type.element()}, type.size);
    if (type.kind != Type::Record) return;
    for (const auto &field : declarations().records[&type]) construct(field_of(place, field.first));
  }

  static void construct_all(Place first, std::size_t bytes) {
    const Type::Kind kind = first.type->kind;
    if (!first.type->size || (kind != Type::Record && kind != Type::Array && !first.type->construct)) return;
    for (std::size_t offset = 0; offset + first.type->size <= bytes; offset += first.type->size)
      construct({first.address + offset, first.type});
  }

  void load(const Value &value, Place place) {
    const std::string &word = value.word;
    const Type &type = *place.type;
    if (!value.label.empty()) labels_[value.label] = place.address;
    if (word == "_" || (std::strchr("Mct", word[0]) && handles.set(place.address, word))) return;
    if (word[0] == '~') return make_up_number(word, place);
    if (word == "bytes[") return load_bytes(value, place.address);
    switch (type.kind) {
    case Type::Record: return load_fields(value, place);
    case Type::Pointer: return load_pointer(value, place);
    case Type::Array: return load_elements(value, {place.address, &type.element()});
    case Type::Sequence: return load_sequence(value, place);
    case Type::Lookup: return load_lookup(value, place);
    case Type::Text: return static_cast<void>(*reinterpret_cast<std::string *>(place.address) = bytes_in(word));
    default: return set_number(place, word.c_str());
    }
  }

  // The word is `~LEAST:GREATEST`. Each rank gets other numbers, and every run the same ones.
  void make_up_number(const std::string &word, Place place) {
    char *colon;
    const double least = std::strtod(word.c_str() + 1, &colon), greatest = std::strtod(colon + 1, nullptr);
    random_ = random_ * 6364136223846793005u + 1442695040888963407u + 2 * static_cast<std::uint64_t>(recorded_rank);
    const double number = least + (greatest - least) * std::ldexp(static_cast<double>(random_ >> 40), -24);
    if (place.type->size == sizeof(float)) store(place.address, static_cast<float>(number));
    else store(place.address, number);
  }

  void load_fields(const Value &value, Place record) {
    for (const Value::Item &item : value.items) {
      // The pointer to a table of virtual functions has no name, so it is known by its offset.
      if (starts_with(item.name, "vptr:")) load(item.value, {record.address + std::atol(&item.name[5]), &type_of<char *>()});
      else if (item.name != "class:") load(item.value, field_of(record, item.name));
    }
  }

  void load_elements(const Value &list, Place first) {
    const long size = static_cast<long>(first.type->size);
    for_each_element(list, [&](long index, const Value &value) { load(value, {first.address + index * size, first.type}); });
  }

  void load_bytes(const Value &list, char *start) {
    for_each_element(list, [&](long offset, const Value &value) {
      if (value.word[0] != '#' && value.word[0] != '"') return load(value, {start + offset, &type_of<char *>()});
      const std::string bytes = bytes_in(value.word);
      bytes.copy(start + offset, bytes.size());
    });
  }

  void load_sequence(const Value &value, Place place) {
    place.type->construct(place.address, value.number(0));
    const std::vector<void *> elements = place.type->elements(place.address);
    if (value.holds_bytes() && !elements.empty()) return load_bytes(value, static_cast<char *>(elements[0]));
    for_each_element(value, [&](long index, const Value &element) {
      load(element, {static_cast<char *>(elements.at(index)), &place.type->element()});
    });
  }

  // An element of a set is its key. That of a map is a record of `first` and `second`.
  void load_lookup(const Value &value, Place place) {
    const Type &type = *place.type;
    for_each_element(value, [&](long, const Value &element) {
      const Place key = make(type.mapped ? element.items.at(0).value : element, type.key());
      char *mapped = static_cast<char *>(type.insert(place.address, key.address));
      if (element.items.size() > 1 && mapped) load(element.items[1].value, {mapped, &type.mapped()});
    });
  }

  void load_pointer(const Value &value, Place pointer) {
    const std::string &word = value.word;
    const std::size_t plus = std::min(word.find('+'), word.size());
    const std::string name = word.substr(1, plus - 1);
    const long offset = std::atol(word.c_str() + plus);
    const Type &element = element_type(value, pointer.type->element());
    point(pointer, nullptr);
    if (word[0] == '*') aliases_.push_back({pointer, name, offset});
    if (word[0] == '&') point(pointer, named(declarations().symbols, name, "symbol") + offset);
    if (word == "stdout") point(pointer, reinterpret_cast<char *>(stdout));
    if (word.back() != '[') return;
    // The word gives the block's length, and how much of it lies before the pointer.
    const std::size_t size = value.holds_bytes() ? 1 : element.size;
    char *start = allocate(word, value.number(0) * size), *target = start + value.number(1) * size;
    point(pointer, target);
    if (value.holds_bytes()) return load_bytes(value, target);
    construct_all({start, &element}, value.number(0) * size);
    load_elements(value, {target, &element});
  }
};

// Collects the results after the call. `shape` says where they are: `?3` stands for a number of the result 3.
// A result that the shape expects and the memory lacks stays short, and so fails its assertion.
void collect(const Value &shape, Place place, const Loader &loader, std::map<long, Numbers> &results) {
  const Type &type = *place.type;
  const auto result = [&](const std::string &word) -> Numbers & {
    return results.emplace(std::atol(&word[word.find('?') + 1]), no_numbers()).first->second;
  };
  if (shape.word[0] == '?') return add_number(result(shape.word), place);
  if (shape.word == "{") {
    for (const Value::Item &item : shape.items)
      if (item.name != "class:") collect(item.value, field_of(place, item.name), loader, results);
    return;
  }
  char *start = place.address;
  const bool is_loaded_block = starts_with(shape.word, "=>");
  if (is_loaded_block || starts_with(shape.word, "->"))
    start = static_cast<char *>(type.target ? type.target(start) : fetch<void *>(start));
  if (!start) return;
  if (is_loaded_block && loader.is_overrun(start)) ADD_FAILURE() << "The call has written past the end of an array.";
  std::vector<void *> elements;
  const bool is_container = starts_with(shape.word, "size") && type.elements;
  if (is_container) {
    elements = type.elements(start);
    if (starts_with(shape.word, "size?")) result(shape.word).all.push_back(elements.size());
  }
  for_each_element(shape, [&](long index, const Value &value) {
    if (is_container && index >= static_cast<long>(elements.size())) return;
    char *at = is_container ? static_cast<char *>(elements[index]) : start + index;
    if (shape.holds_bytes()) return collect(value, {at, value.word[0] == '?' ? &type_of<unsigned char>() : &type_of<char *>()}, loader, results);
    if (!type.element) refuse("has a list where the code has none");
    const Type &element = element_type(shape, type.element());
    collect(value, {is_container ? at : start + index * static_cast<long>(element.size), &element}, loader, results);
  });
}

void fail(Assertion assertion, const std::string &how) {
  ADD_FAILURE_AT(assertion.file, assertion.line) << "In " << assertion.path << ", " << how;
}

std::vector<long double> row_of_rank(Rows rows) { return rows.begin()[rows.size() == 1 ? 0 : rank()]; }

// A message between the function and a rank that only plays its part.
struct Message {
  bool is_sent_by_function;
  int function_rank, peer, tag, count;
  std::string datatype, bytes;
};

} // namespace

Fields::Fields(const Type &record, const char *name) : record_(record), stand_in_(record.size / sizeof(std::size_t) + 1) {
  std::string without_spaces = name;
  without_spaces.erase(std::remove(without_spaces.begin(), without_spaces.end(), ' '), without_spaces.end());
  declarations().classes[without_spaces] = &record;
  for (std::size_t word = 0; word < stand_in_.size(); ++word) stand_in_[word] = stand_in_mark + word * sizeof word;
}

void Fields::add(const char *name, char *address, bool is_reference, const Type &(*type)()) {
  const std::size_t origin = is_reference ? stand_in_mark : reinterpret_cast<std::size_t>(stand_in());
  declarations().records[&record_][name] = {reinterpret_cast<std::size_t>(address) - origin, type};
}

void add_global(const char *name, Place place) { declarations().globals[name] = place; }
void add_symbol(const char *name, char *address) { declarations().symbols[name] = address; }

} // namespace state

using namespace state;

struct State::Call {
  std::map<std::string, long> result_numbers;
  std::map<std::string, Value> arguments;
  std::vector<std::pair<std::string, Value>> globals, shapes;
  std::vector<Message> messages;
  std::vector<long long> readings;
  std::string expected_output;
  bool is_peer = false;

  Loader loader;
  std::map<std::string, Place> roots;
  // The bytes that each global had before the test.
  std::vector<std::pair<char *, std::string>> saved_globals;
  std::unique_ptr<WorkingFolder> folder;
  // It is null once the results have been collected.
  std::unique_ptr<Output> printed;

  std::map<long, Numbers> results;
  std::string output;

  ~Call() {
    recorded_clock().replay({});
    for (const auto &saved : saved_globals) saved.second.copy(saved.first, saved.second.size());
  }

  void read(std::istream &text) {
    if (next_word(text) != "vali-state" || next_word(text) != "1") refuse("is not of the version 1 that this harness reads");
    // A file for one rank serves every process, so that its test may share a job with the tests of several ranks.
    long ranks = 1, section = 0;
    for (std::string key; text >> key;) {
      const bool is_mine = ranks == 1 || section == rank();
      if (key == "ranks") ranks = next_number(text);
      else if (key == "rank") section = next_number(text);
      else if (key == "communicator") loader.handles.add_communicator(text);
      else if (key == "datatype") loader.handles.add_datatype(text);
      else if (key == "result") read_result_name(text);
      else if (key == "sends" || key == "receives") read_message(text, key == "sends", section);
      else if (key == "peer") is_peer |= is_mine;
      else read_entry(text, key, is_mine);
    }
    loader.recorded_rank = ranks == 1 ? 0 : rank();
  }

  void read_result_name(std::istream &text) {
    const long number = next_number(text);
    result_numbers[next_word(text)] = number;
  }

  void read_message(std::istream &text, bool is_sent, long section) {
    const auto number = [&] { return static_cast<int>(next_number(text)); };
    messages.push_back({is_sent, static_cast<int>(section), number(), number(), number(), next_word(text), bytes_in(next_word(text))});
  }

  void read_entry(std::istream &text, const std::string &key, bool is_mine) {
    const std::string name = key == "output" || key == "clock" ? key : next_word(text);
    Value value = read_value(text, next_word(text));
    if (!is_mine) return;
    if (key == "global") globals.emplace_back(name, std::move(value));
    else if (key == "argument") arguments[name] = std::move(value);
    else if (key == "after") shapes.emplace_back(name, std::move(value));
    else if (key == "output") expected_output += bytes_in(value.word) + "\n";
    else if (key == "clock") read_clock(value);
    else refuse("has the unknown entry `" + key + "`");
  }

  // The list has the ticks from each reading to the next.
  void read_clock(const Value &list) {
    for_each_element(list, [&](long, const Value &step) {
      readings.push_back((readings.empty() ? 0 : readings.back()) + std::atoll(step.word.c_str()));
    });
  }

  void load_globals() {
    for (const auto &global : globals) {
      const Place place = roots[global.first] = named(declarations().globals, global.first, "global");
      saved_globals.emplace_back(place.address, std::string(place.address, place.type->size));
      loader.replace(global.second, place);
    }
  }

  // With VALI_STATE_REPORT, a test prints its results. That is how vali learns which of them are steady.
  void report() const {
    for (const auto &result : results) {
      std::printf("\nvali-result %ld", result.first);
      for (long double number : result.second.all) std::printf(" %.17Lg", number);
    }
    std::printf("\nvali-output ");
    for (unsigned char byte : output) std::printf("%02x", byte);
    std::printf("\n");
  }

  Numbers result(const char *path) {
    return results.emplace(named(result_numbers, path, "result"), no_numbers()).first->second;
  }
};

State::State(const char *test_file, const char *state_file) : call_(new Call) {
  const std::string test = test_file;
  const char *folder = std::getenv("VALI_TEST_DATA");
  const std::string path = (folder ? std::string(folder) + "/" : test.substr(0, test.rfind('/') + 1)) + state_file;
  std::ifstream text(path);
  if (!text) refuse(path + " can't be read; VALI_TEST_DATA can name the folder of the tests");
  call_->read(text);
  call_->load_globals();
  // Earlier tests must not decide which random numbers this one gets.
  std::srand(1);
  srand48(0);
  call_->folder.reset(new WorkingFolder);
  call_->printed.reset(new Output);
  recorded_clock().replay(call_->readings);
}

State::~State() {
  if (std::getenv("VALI_STATE_REPORT") && !testing::Test::HasFailure()) finish({});
}

void *State::load(const char *name, const Type &type) {
  return (call_->roots[name] = call_->loader.make(named(call_->arguments, name, "argument"), type)).address;
}

void *State::add_root(const char *name, const Type &type) {
  return (call_->roots[name] = call_->loader.make({"", "_", {}}, type)).address;
}

void State::end_set_up() {
  call_->printed.reset();
  call_->printed.reset(new Output);
  call_->folder->ignore_present_files();
  recorded_clock().replay(call_->readings);
}

void State::finish(Place result) {
  if (!call_->printed) return;
  call_->output = call_->printed->text() + call_->folder->contents();
  call_->printed.reset();
  if (result.address) call_->roots["result"] = result;
  for (const auto &shape : call_->shapes) {
    const auto root = call_->roots.find(shape.first);
    if (root != call_->roots.end()) collect(shape.second, root->second, call_->loader, call_->results);
  }
  if (std::getenv("VALI_STATE_REPORT")) call_->report();
}

bool State::has_played_peer() {
  if (!call_->is_peer) return false;
  finish({});
#ifdef VALI_TEST_MPI
  for (const Message &message : call_->messages) {
    if (message.peer != rank()) continue;
    MPI_Datatype type = MPI_BYTE;
    call_->loader.handles.set(reinterpret_cast<char *>(&type), message.datatype);
    std::string bytes = message.bytes;
    if (!message.is_sent_by_function) {
      MPI_Send(&bytes[0], message.count, type, message.function_rank, message.tag, MPI_COMM_WORLD);
      continue;
    }
    bytes.assign(bytes.size(), 0);
    MPI_Recv(&bytes[0], message.count, type, message.function_rank, message.tag, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    const Type &element = type == MPI_DOUBLE ? type_of<double>() : type == MPI_FLOAT ? type_of<float>()
                          : type == MPI_INT  ? type_of<int>()    : type_of<unsigned char>();
    Numbers actual = no_numbers(), expected = no_numbers();
    for (std::size_t offset = 0; offset < bytes.size(); offset += element.size) {
      add_number(actual, {&bytes[offset], &element});
      add_number(expected, {bytes_at(&message.bytes[offset]), &element});
    }
    EXPECT_EQ(difference(actual, expected.all), "") << "in a message with the tag " << message.tag;
  }
#endif
  return true;
}

void State::expect_values(Assertion assertion, Rows expected) {
  finish({});
  const std::string how = difference(call_->result(assertion.path), row_of_rank(expected));
  if (!how.empty()) fail(assertion, how);
}

void State::expect_checksum(Assertion assertion, Rows expected) {
  finish({});
  const Numbers actual = call_->result(assertion.path);
  const std::vector<long double> wanted = row_of_rank(expected);
  // Even a sum of integers is rounded, once it has more digits than a double.
  const double allowed = std::max(actual.tolerance, 1e-15) * std::max(actual.magnitude(), 1e-3);
  if (actual.all.size() == wanted.at(0) && std::fabs(actual.checksum() - wanted.at(1)) <= allowed && std::isfinite(allowed)) return;
  std::ostringstream how;
  how.precision(15);
  how << "the length and the checksum are {" << actual.all.size() << ", " << actual.checksum() << "}, not {" << wanted[0]
      << ", " << wanted[1] << "}";
  fail(assertion, how.str());
}

void State::expect_output(Assertion assertion) {
  finish({});
  std::istringstream expected(call_->expected_output), actual(call_->output);
  std::string wanted, got;
  for (long line = 1; !std::getline(expected, wanted).fail() | !std::getline(actual, got).fail(); ++line) {
    if (!line_matches(wanted, got)) return fail(assertion, "line " + std::to_string(line) + " is\n" + got + "\nand not\n" + wanted);
    wanted = got = "";
  }
}

} // namespace vali

#ifdef VALI_TEST_MPI
// A program's own set-up may start MPI, which the harness has done already. Any other call goes on to a profiler or to MPI.
// The functions are weak, so that a project may define them itself.
extern "C" __attribute__((weak)) int MPI_Init_thread(int *argc, char ***argv, int required, int *provided) {
  int is_started = 0;
  PMPI_Initialized(&is_started);
  if (is_started) return PMPI_Query_thread(provided);
  const auto next = reinterpret_cast<decltype(&PMPI_Init_thread)>(dlsym(RTLD_NEXT, "MPI_Init_thread"));
  return (next ? next : PMPI_Init_thread)(argc, argv, required, provided);
}

extern "C" __attribute__((weak)) int MPI_Init(int *argc, char ***argv) {
  int provided;
  return MPI_Init_thread(argc, argv, MPI_THREAD_SINGLE, &provided);
}
#endif
