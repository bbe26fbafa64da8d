/* Wrappers that log the texts which measured code compares, searches or hashes, in C and in C++. A part of
 * `process.c`. */

static int is_printable(char byte) { return (byte >= ' ' && byte <= '~') || byte == '\t' || byte == '\n' || byte == '\r'; }

/* Whether memory can be read. The kernel copies the signal set before it rejects the invalid first argument. */
static int is_readable(const void *address) {
  enum { KERNEL_SIGNAL_SET_SIZE = 8 };
  int saved = errno;
  int has_read = syscall(SYS_rt_sigprocmask, -1, address, NULL, KERNEL_SIGNAL_SET_SIZE) < 0 && errno == EINVAL;
  errno = saved;
  return has_read;
}

/* How many printable bytes start at `start`, up to `most`. Only the first byte need be known to be readable.
 * `ends_with_zero` is set to whether a zero byte follows them. */
static size_t printable_length(const char *start, size_t most, int *ends_with_zero) {
  enum { SMALLEST_PAGE = 4096 };
  *ends_with_zero = 0;
  for (size_t length = 0;; length++) {
    const char *next = start + length;
    if (length > 0 && (uintptr_t)next % SMALLEST_PAGE == 0 && !is_readable(next)) return length;
    if (length == most || !is_printable(*next)) {
      *ends_with_zero = *next == 0;
      return length;
    }
  }
}

/* A C string, if it is printable and short. */
static text short_string(const char *string) {
  int is_whole = 0;
  size_t length = string ? printable_length(string, MAX_TEXT, &is_whole) : 0;
  return (text){is_whole ? string : NULL, length};
}

/* Exactly `count` bytes, if they are printable and few. */
static text counted_text(const char *start, size_t count) {
  int ends_with_zero;
  if (count == 0) return empty_text;
  return (text){count <= MAX_TEXT && printable_length(start, count, &ends_with_zero) == count ? start : NULL, count};
}

/* One side of a comparison of `count` bytes. It is the whole string if there is one, since a comparison of two
 * `std::string`s covers only the length of the shorter. */
static text extended_text(const char *start, size_t count) {
  text whole = short_string(start);
  return whole.start ? whole : counted_text(start, count);
}

static void observe_comparison(text left, text right) {
  if (left.length || right.length) observe(COMPARED, 0, left, right);
}

static void observe_strings(const char *left, const char *right) {
  if (wants(COMPARED)) observe_comparison(short_string(left), short_string(right));
}

static void observe_prefixes(const char *left, const char *right, size_t count) {
  if (count && wants(COMPARED)) observe_comparison(extended_text(left, count), extended_text(right, count));
}

static void observe_bytes(const char *left, const char *right, size_t count) {
  if (!count || count > MAX_TEXT || !wants(COMPARED)) return;
  /* The last byte may end a string. Any earlier zero means binary data, such as a small integer. */
  if (counted_text(left, count - 1).start && counted_text(right, count - 1).start) observe_prefixes(left, right, count);
}

/* What is searched for is worth logging even where the text that is searched is not. */
static void observe_search(const char *searched, text wanted) {
  if (!wants(COMPARED)) return;
  text left = short_string(searched);
  observe_comparison(left.start ? left : empty_text, wanted);
}

#define STRING_COMPARISON(name)                             \
  WRAPPER(int, name, const char *left, const char *right) { \
    observe_strings(left, right);                           \
    return real_##name(left, right);                        \
  }
STRING_COMPARISON(strcmp)
STRING_COMPARISON(strcasecmp)

#define COUNTED_COMPARISON(name, observe_sides)                           \
  WRAPPER(int, name, const char *left, const char *right, size_t count) { \
    observe_sides(left, right, count);                                    \
    return real_##name(left, right, count);                               \
  }
COUNTED_COMPARISON(strncmp, observe_prefixes)
COUNTED_COMPARISON(strncasecmp, observe_prefixes)
COUNTED_COMPARISON(memcmp, observe_bytes)
COUNTED_COMPARISON(bcmp, observe_bytes)

#define STRING_SEARCH(name)                                         \
  WRAPPER(char *, name, const char *searched, const char *wanted) { \
    observe_search(searched, short_string(wanted));                 \
    return real_##name(searched, wanted);                           \
  }
STRING_SEARCH(strstr)
STRING_SEARCH(strcasestr)

WRAPPER(size_t, hash_bytes, const char *key, size_t length, size_t seed) {
  if (wants(COMPARED)) observe_comparison(counted_text(key, length), empty_text);
  return real_hash_bytes(key, length, seed);
}

/* The characters of a `std::string` of libstdc++, in either of its ABIs. */
static const char *libstdcxx_characters(const void *string) { return *(const char *const *)string; }

/* The same for libc++. A short string lies in the object, after a byte whose lowest bit is clear. */
static const char *libcxx_characters(const void *string) {
  return *(const char *)string & 1 ? ((const char *const *)string)[2] : (const char *)string + 1;
}

/* A comparison of the part of `string` that starts at `from`. */
static void observe_part(const char *string, size_t from, text right) {
  text whole = short_string(string);
  if (whole.start && from <= whole.length) observe_comparison((text){whole.start + from, whole.length - from}, right);
}

/* The wrappers of one of the methods `find` and `rfind`, in each of its overloads. */
#define SEARCH_METHODS(name, characters)                                                             \
  WRAPPER(size_t, name##_literal, const void *self, const char *wanted, size_t from) {               \
    observe_search(characters(self), short_string(wanted));                                          \
    return real_##name##_literal(self, wanted, from);                                                \
  }                                                                                                  \
  WRAPPER(size_t, name##_counted, const void *self, const char *wanted, size_t from, size_t count) { \
    observe_search(characters(self), counted_text(wanted, count));                                   \
    return real_##name##_counted(self, wanted, from, count);                                         \
  }                                                                                                  \
  WRAPPER(size_t, name##_string, const void *self, const void *wanted, size_t from) {                \
    observe_search(characters(self), short_string(characters(wanted)));                              \
    return real_##name##_string(self, wanted, from);                                                 \
  }

/* The wrappers of the methods of one implementation of `std::string`. */
#define STRING_METHODS(abi, characters)                                                                            \
  WRAPPER(int, abi##_compare_literal, const void *self, const char *other) {                                       \
    observe_strings(characters(self), other);                                                                      \
    return real_##abi##_compare_literal(self, other);                                                              \
  }                                                                                                                \
  WRAPPER(int, abi##_compare_string, const void *self, const void *other) {                                        \
    observe_strings(characters(self), characters(other));                                                          \
    return real_##abi##_compare_string(self, other);                                                               \
  }                                                                                                                \
  WRAPPER(int, abi##_part_literal, const void *self, size_t from, size_t length, const char *other) {              \
    observe_part(characters(self), from, short_string(other));                                                     \
    return real_##abi##_part_literal(self, from, length, other);                                                   \
  }                                                                                                                \
  WRAPPER(int, abi##_part_string, const void *self, size_t from, size_t length, const void *other) {               \
    observe_part(characters(self), from, short_string(characters(other)));                                         \
    return real_##abi##_part_string(self, from, length, other);                                                    \
  }                                                                                                                \
  WRAPPER(int, abi##_part_counted, const void *self, size_t from, size_t length, const char *other, size_t count) { \
    observe_part(characters(self), from, counted_text(other, count));                                              \
    return real_##abi##_part_counted(self, from, length, other, count);                                            \
  }                                                                                                                \
  SEARCH_METHODS(abi##_find, characters)                                                                           \
  SEARCH_METHODS(abi##_rfind, characters)

STRING_METHODS(cxx11, libstdcxx_characters)
STRING_METHODS(cxx98, libstdcxx_characters)
STRING_METHODS(libcxx, libcxx_characters)

/* `class` is how the mangled name of a const method starts, and `string` stands for a parameter of that class. */
#define REPLACE_STRING_METHODS(abi, class, string)                     \
  REPLACE_SYMBOL(class "7compareEPKc", abi##_compare_literal),         \
      REPLACE_SYMBOL(class "7compareE" string, abi##_compare_string),  \
      REPLACE_SYMBOL(class "7compareEmmPKc", abi##_part_literal),      \
      REPLACE_SYMBOL(class "7compareEmm" string, abi##_part_string),   \
      REPLACE_SYMBOL(class "7compareEmmPKcm", abi##_part_counted),     \
      REPLACE_SYMBOL(class "4findEPKcm", abi##_find_literal),          \
      REPLACE_SYMBOL(class "4findEPKcmm", abi##_find_counted),         \
      REPLACE_SYMBOL(class "4findE" string "m", abi##_find_string),    \
      REPLACE_SYMBOL(class "5rfindEPKcm", abi##_rfind_literal),        \
      REPLACE_SYMBOL(class "5rfindEPKcmm", abi##_rfind_counted),       \
      REPLACE_SYMBOL(class "5rfindE" string "m", abi##_rfind_string)

static const replacement observed_text[] = {
    REPLACE(strcmp),
    REPLACE(strcasecmp),
    REPLACE(strncmp),
    REPLACE(strncasecmp),
    REPLACE(memcmp),
    REPLACE(bcmp),
    REPLACE(strstr),
    REPLACE(strcasestr),
    REPLACE_SYMBOL("_ZSt11_Hash_bytesPKvmm", hash_bytes),
    REPLACE_STRING_METHODS(cxx11, "_ZNKSt7__cxx1112basic_stringIcSt11char_traitsIcESaIcEE", "RKS4_"),
    REPLACE_STRING_METHODS(cxx98, "_ZNKSs", "RKSs"),
    REPLACE_STRING_METHODS(libcxx, "_ZNKSt3__112basic_stringIcNS_11char_traitsIcEENS_9allocatorIcEEE", "RKS5_"),
    {NULL}};
