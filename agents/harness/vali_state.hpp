// Gives a test the arguments and the globals that a function had in a real run, and checks what the function writes.
//
// A file of state names fields and globals, and holds no addresses or offsets. So it fits any compiler and any MPI, and
// it stays valid when a struct gains a field. VALI_RECORD and VALI_GLOBALS say where those names lead in this build.
#ifndef VALI_STATE_HPP
#define VALI_STATE_HPP

#include <array>
#include <complex>
#include <initializer_list>
#include <list>
#include <map>
#include <memory>
#include <set>
#include <string>
#include <tuple>
#include <type_traits>
#include <unordered_map>
#include <unordered_set>
#include <utility>
#include <vector>

// Loads this rank's part of a file of state, whose path is relative to the test's own file, or to VALI_TEST_DATA.
// The globals get their earlier values back when `state` goes out of scope.
#define LOAD_STATE(state, file) vali::State state(__FILE__, file)

// The values that the call has written at `path` are these. Floating-point ones may differ by rounding.
#define EXPECT_RESULT(state, path, ...) (state).expect_values({__FILE__, __LINE__, path}, {__VA_ARGS__})
#define EXPECT_RESULT_BY_RANK(state, path, ...) (state).expect_values({__FILE__, __LINE__, path}, __VA_ARGS__)
// The same for a long list, which is given as its length and its vali::checksum.
#define EXPECT_CHECKSUM(state, path, ...) (state).expect_checksum({__FILE__, __LINE__, path}, {__VA_ARGS__})
#define EXPECT_CHECKSUM_BY_RANK(state, path, ...) (state).expect_checksum({__FILE__, __LINE__, path}, __VA_ARGS__)
// What the call has printed and written to files is the `output` in the file of state.
#define EXPECT_RECORDED_OUTPUT(state) (state).expect_output({__FILE__, __LINE__, "the output"})

// Starts a block that lists a struct's or a class's fields with VALI_FIELDS.
#define VALI_RECORD(...) VALI_RECORD_NAMED(VALI_JOIN(vali_list_, __LINE__), __VA_ARGS__)
// Each of these takes from one to eight names.
#define VALI_FIELDS(...) VALI_EACH(VALI_FIELD, __VA_ARGS__) static_assert(true, "")
#define VALI_GLOBALS(...) VALI_AT_START(VALI_EACH(VALI_GLOBAL, __VA_ARGS__))
// A function or a table of virtual functions that the state points to, by the linker's name for it.
#define VALI_SYMBOL(name)                           \
  extern char vali_symbol_##name[] __asm__(#name); \
  VALI_AT_START(vali::state::add_symbol(#name, vali_symbol_##name);)

#define VALI_FIELD(name) vali_fields.add<decltype(vali_record.name)>(#name, std::addressof(vali_record.name));
#define VALI_GLOBAL(name) vali::state::add_global(#name, vali::state::place_of(name));
#define VALI_RECORD_NAMED(list, ...)                                           \
  static void list(vali::state::Fields &, __VA_ARGS__ &);                       \
  static const bool VALI_JOIN(list, _added) = vali::state::add_record(list, #__VA_ARGS__); \
  static void list(vali::state::Fields &vali_fields, __VA_ARGS__ &vali_record)
#define VALI_AT_START(...) static const bool VALI_JOIN(vali_start_, __COUNTER__) = [] { __VA_ARGS__ return true; }()
#define VALI_JOIN(a, b) VALI_PASTE(a, b)
#define VALI_PASTE(a, b) a##b
#define VALI_NINTH(a, b, c, d, e, f, g, h, ninth, ...) ninth
#define VALI_EACH(X, ...) VALI_JOIN(VALI_EACH_, VALI_NINTH(__VA_ARGS__, 8, 7, 6, 5, 4, 3, 2, 1, 0))(X, __VA_ARGS__)
#define VALI_EACH_1(X, a) X(a)
#define VALI_EACH_2(X, a, ...) X(a) VALI_EACH_1(X, __VA_ARGS__)
#define VALI_EACH_3(X, a, ...) X(a) VALI_EACH_2(X, __VA_ARGS__)
#define VALI_EACH_4(X, a, ...) X(a) VALI_EACH_3(X, __VA_ARGS__)
#define VALI_EACH_5(X, a, ...) X(a) VALI_EACH_4(X, __VA_ARGS__)
#define VALI_EACH_6(X, a, ...) X(a) VALI_EACH_5(X, __VA_ARGS__)
#define VALI_EACH_7(X, a, ...) X(a) VALI_EACH_6(X, __VA_ARGS__)
#define VALI_EACH_8(X, a, ...) X(a) VALI_EACH_7(X, __VA_ARGS__)

namespace vali {
namespace state {

// What the loader has to know of a C++ type. Types that it does not look into are records with no fields.
struct Type {
  enum Kind { Record, Signed, Unsigned, Real, Pointer, Array, Sequence, Lookup, Text };
  Kind kind = Record;
  // It is 0 for a type that is not complete.
  std::size_t size = 0;
  // The type of what a pointer leads to, or of the elements. These are functions, since a type may contain itself.
  const Type &(*element)() = nullptr;
  // For a map or a set, the type of its keys, and for a map that of its values.
  const Type &(*key)() = nullptr;
  const Type &(*mapped)() = nullptr;
  // Constructs a container with so many elements.
  void (*construct)(void *at, std::size_t length) = nullptr;
  std::vector<void *> (*elements)(void *container) = nullptr;
  // Adds a key to a map or a set. For a map, it returns the key's value.
  void *(*insert)(void *container, void *key) = nullptr;
  // Constructs a pointer, which may be a smart one, and reads it.
  void (*point)(void *at, void *target) = nullptr;
  void *(*target)(void *at) = nullptr;
};

// An object with its type.
struct Place {
  char *address;
  const Type *type;
};

template <class T> const Type &type_of();

inline char *bytes_at(const volatile void *address) { return static_cast<char *>(const_cast<void *>(address)); }
template <class T> Place place_of(T &object) { return {bytes_at(std::addressof(object)), &type_of<T>()}; }

// The fields of one record. Their offsets are measured on a stand-in for the record, which is never constructed.
class Fields {
public:
  // `name` is needed for a class that a pointer to its base may lead to.
  explicit Fields(const Type &record, const char *name = "");
  void *stand_in() { return stand_in_.data(); }
  // A reference counts as a pointer.
  template <class Declared> void add(const char *name, const volatile void *address) {
    constexpr bool is_reference = std::is_reference<Declared>::value;
    using Stored = typename std::conditional<is_reference, typename std::remove_reference<Declared>::type *, Declared>::type;
    add(name, bytes_at(address), is_reference, type_of<Stored>);
  }

private:
  void add(const char *name, char *address, bool is_reference, const Type &(*type)());
  const Type &record_;
  std::vector<std::size_t> stand_in_;
};

template <class Record> bool add_record(void (*list)(Fields &, Record &), const char *name) {
  Fields fields(type_of<Record>(), name);
  list(fields, *static_cast<Record *>(fields.stand_in()));
  return true;
}
void add_global(const char *name, Place place);
void add_symbol(const char *name, char *address);

// Each `describe` fills in the description of the type that its second argument points to.
template <class T> struct Of {};

template <class T> constexpr auto size_of(int) -> decltype(sizeof(T)) { return sizeof(T); }
template <class T> constexpr std::size_t size_of(long) { return 0; }

template <class T, bool = std::is_enum<T>::value> struct Underlying { using type = T; };
template <class T> struct Underlying<T, true> { using type = typename std::underlying_type<T>::type; };

template <class T> void describe(Type &type, Of<T>) {
  using Number = typename Underlying<T>::type;
  if (std::is_floating_point<Number>::value) type.kind = Type::Real;
  if (std::is_integral<Number>::value) type.kind = std::is_signed<Number>::value ? Type::Signed : Type::Unsigned;
}

// A pointer to `void` or to a function leads to bytes.
template <class T> using Target = typename std::conditional<std::is_object<T>::value, T, char>::type;

template <class T> void describe(Type &type, Of<T *>) {
  type.kind = Type::Pointer;
  type.element = type_of<Target<T>>;
}

// The test never frees what it has loaded, since the function may have done that. So this pointer frees nothing.
template <class T> void describe(Type &type, Of<std::shared_ptr<T>>) {
  using Element = typename std::shared_ptr<T>::element_type;
  describe(type, Of<Element *>());
  type.point = [](void *at, void *target) { new (at) std::shared_ptr<T>(static_cast<Element *>(target), [](Element *) {}); };
  type.target = [](void *at) -> void * { return bytes_at(static_cast<std::shared_ptr<T> *>(at)->get()); };
}

// With its usual deleter, it is laid out as a plain pointer.
template <class T> void describe(Type &type, Of<std::unique_ptr<T>>) {
  describe(type, Of<typename std::unique_ptr<T>::element_type *>());
}

template <class T, std::size_t N> void describe(Type &type, Of<T[N]>) {
  type.kind = Type::Array;
  type.element = type_of<T>;
}
template <class T> void describe(Type &type, Of<T[]>) { describe(type, Of<T[1]>()); }
template <class T, std::size_t N> void describe(Type &type, Of<std::array<T, N>>) { describe(type, Of<T[1]>()); }
template <class T> void describe(Type &type, Of<std::complex<T>>) { describe(type, Of<T[2]>()); }

template <class Container> void describe_container(Type &type, Type::Kind kind) {
  type.kind = kind;
  type.element = type_of<typename Container::value_type>;
  type.construct = [](void *at, std::size_t) { new (at) Container(); };
  type.elements = [](void *container) {
    std::vector<void *> all;
    for (auto &element : *static_cast<Container *>(container)) all.push_back(bytes_at(std::addressof(element)));
    return all;
  };
}

template <class Sequence> void describe_sequence(Type &type, std::true_type /* has default elements */) {
  describe_container<Sequence>(type, Type::Sequence);
  type.construct = [](void *at, std::size_t length) { new (at) Sequence(length); };
}

// Elements that have no default constructor are moved out of zeros.
template <class Sequence> void describe_sequence(Type &type, std::false_type) {
  using Element = typename Sequence::value_type;
  describe_container<Sequence>(type, Type::Sequence);
  type.construct = [](void *at, std::size_t length) {
    std::vector<char> zeros(length * sizeof(Element));
    const auto first = std::make_move_iterator(reinterpret_cast<Element *>(zeros.data()));
    new (at) Sequence(first, first + length);
  };
}

template <class T, class A> void describe(Type &type, Of<std::vector<T, A>>) {
  describe_sequence<std::vector<T, A>>(type, std::is_default_constructible<T>());
}
template <class A> void describe(Type &, Of<std::vector<bool, A>>) {}
template <class T, class A> void describe(Type &type, Of<std::list<T, A>>) {
  describe_sequence<std::list<T, A>>(type, std::is_default_constructible<T>());
}
inline void describe(Type &type, Of<std::string>) { describe_container<std::string>(type, Type::Text); }

template <class Set> void describe_set(Type &type) {
  describe_container<Set>(type, Type::Lookup);
  type.key = type.element;
  type.insert = [](void *set, void *key) -> void * {
    static_cast<Set *>(set)->insert(std::move(*static_cast<typename Set::key_type *>(key)));
    return nullptr;
  };
}
template <class... T> void describe(Type &type, Of<std::set<T...>>) { describe_set<std::set<T...>>(type); }
template <class... T> void describe(Type &type, Of<std::unordered_set<T...>>) { describe_set<std::unordered_set<T...>>(type); }

template <class Map> void describe_map(Type &, std::false_type) {}
template <class Map> void describe_map(Type &type, std::true_type /* has default values */) {
  describe_container<Map>(type, Type::Lookup);
  type.key = type_of<typename Map::key_type>;
  type.mapped = type_of<typename Map::mapped_type>;
  type.insert = [](void *map, void *key) -> void * {
    return std::addressof((*static_cast<Map *>(map))[std::move(*static_cast<typename Map::key_type *>(key))]);
  };
}
template <class K, class V, class... T> void describe(Type &type, Of<std::map<K, V, T...>>) {
  describe_map<std::map<K, V, T...>>(type, std::is_default_constructible<V>());
}
template <class K, class V, class... T> void describe(Type &type, Of<std::unordered_map<K, V, T...>>) {
  describe_map<std::unordered_map<K, V, T...>>(type, std::is_default_constructible<V>());
}

template <class A, class B> void describe(Type &type, Of<std::pair<A, B>>) {
  Fields vali_fields(type);
  auto &vali_record = *static_cast<std::pair<A, B> *>(vali_fields.stand_in());
  VALI_FIELDS(first, second);
}

// The fields of a tuple are named by their positions.
template <class... T, std::size_t... I> void describe_tuple(Type &type, std::index_sequence<I...>) {
  Fields fields(type);
  auto &tuple = *static_cast<std::tuple<T...> *>(fields.stand_in());
  const int added[] = {0, (fields.add<T>(std::to_string(I).c_str(), std::addressof(std::get<I>(tuple))), 0)...};
  (void)added, (void)tuple;
}
template <class... T> void describe(Type &type, Of<std::tuple<T...>>) {
  describe_tuple<T...>(type, std::index_sequence_for<T...>());
}

template <class T> const Type &type_of() {
  using Plain = typename std::remove_cv<T>::type;
  if (!std::is_same<T, Plain>::value) return type_of<Plain>();
  static Type type;
  static const bool is_described = (type.size = size_of<Plain>(0), describe(type, Of<Plain>()), true);
  (void)is_described;
  return type;
}

// An assertion's place in the test, and the result that it is about.
struct Assertion {
  const char *file;
  int line;
  const char *path;
};

// A list of numbers for each rank. A single list is for every rank.
using Rows = std::initializer_list<std::initializer_list<long double>>;

} // namespace state

// One recorded call. While it lives, the test works in an empty folder of its own, and what it prints is kept.
class State {
public:
  State(const char *test_file, const char *state_file);
  State(const State &) = delete;
  ~State();

  // An argument that is passed by value.
  template <class T> T &argument(const char *name) { return *static_cast<T *>(load(name, state::type_of<T>())); }
  // An argument that is passed by reference, or the object whose member function is called.
  template <class T> T &object(const char *name) { return *argument<T *>(name); }
  // For a test that makes the arguments itself: the argument `name` is this pointer, or refers to what it points to.
  template <class T> void watch(const char *name, T *pointer) {
    *static_cast<T **>(add_root(name, state::type_of<T *>())) = pointer;
  }
  // What such a test has printed and written so far is no part of the call's output.
  void end_set_up();
  // Gives the call's result the name "result".
  template <class T> void returned(T &result) { finish(state::place_of(result)); }
  void returned() { finish({}); }

  // Whether this rank only stands in for the other side of the function's messages. If so, it has now played them.
  bool has_played_peer();

  void expect_values(state::Assertion assertion, state::Rows expected);
  void expect_checksum(state::Assertion assertion, state::Rows expected);
  void expect_output(state::Assertion assertion);

private:
  void *load(const char *name, const state::Type &type);
  void *add_root(const char *name, const state::Type &type);
  void finish(state::Place result);
  struct Call;
  std::unique_ptr<Call> call_;
};

} // namespace vali

#endif
