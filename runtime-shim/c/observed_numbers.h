/* The callbacks of `-fsanitize-coverage=trace-cmp`, which log the numbers that code compares. They are weak, so
 * those of a sanitizer or a fuzzer take their place. A part of `process.c`. */

/* A loop compares new numbers in each iteration, so each comparison in the code logs only its first few. */
enum { PAIRS_PER_SITE = 4, SITE_SLOTS = 1 << 18 };

/* How many pairs each comparison has logged, by its address. Comparisons that are far apart may share a count. */
static unsigned char site_counts[SITE_SLOTS];

/* The count of the comparison that has called this callback. A call takes at least four bytes of code. */
#define SITE_COUNT (&site_counts[(uintptr_t)__builtin_return_address(0) / 4 % SITE_SLOTS])

static int site_has_room(const unsigned char *count) { return __atomic_load_n(count, __ATOMIC_RELAXED) < PAIRS_PER_SITE; }

/* Gives whether the pair was logged. */
static int observe_numbers(int64_t left, int64_t right) {
  if (left == right) return 0;
  return observe(COMPARED_NUMBERS, 0, (text){(char *)&left, sizeof left}, (text){(char *)&right, sizeof right});
}

static inline void observe_at_site(unsigned char *count, int64_t left, int64_t right) {
  if (site_has_room(count) && observe_numbers(left, right)) __atomic_fetch_add(count, 1, __ATOMIC_RELAXED);
}

/* The compiler doesn't say whether the operands are signed, so `read_as` is the likelier type of that size. */
#define INTEGER_CALLBACKS(size, type, read_as)                                                  \
  __attribute__((weak)) void __sanitizer_cov_trace_cmp##size(type left, type right) {           \
    observe_at_site(SITE_COUNT, (read_as)left, (read_as)right);                                 \
  }                                                                                             \
  __attribute__((weak)) void __sanitizer_cov_trace_const_cmp##size(type constant, type value) { \
    observe_at_site(SITE_COUNT, (read_as)value, (read_as)constant);                             \
  }
INTEGER_CALLBACKS(1, uint8_t, uint8_t)
INTEGER_CALLBACKS(2, uint16_t, int16_t)
INTEGER_CALLBACKS(4, uint32_t, int32_t)
INTEGER_CALLBACKS(8, uint64_t, int64_t)

/* Gives whether `number` fits in 64 bits, and its whole part if so. It works on the bits, since a conversion
 * would raise floating-point exceptions, which the program may test or trap. */
static int whole_part(double number, int64_t *whole) {
  enum { FRACTION_BITS = 52, EXPONENT_BIAS = 1023 };
  uint64_t bits;
  memcpy(&bits, &number, sizeof bits);
  int exponent = (int)(bits >> FRACTION_BITS & 0x7ff) - EXPONENT_BIAS;
  if (exponent > 62) return 0;
  uint64_t significand = bits << (63 - FRACTION_BITS) | 1ull << 63;
  int64_t magnitude = exponent < 0 ? 0 : significand >> (63 - exponent);
  *whole = bits >> 63 ? -magnitude : magnitude;
  return 1;
}

static inline void observe_decimals(unsigned char *count, double left, double right) {
  int64_t whole_left, whole_right;
  if (site_has_room(count) && whole_part(left, &whole_left) && whole_part(right, &whole_right))
    observe_at_site(count, whole_left, whole_right);
}

__attribute__((weak)) void __sanitizer_cov_trace_cmpf(float left, float right) { observe_decimals(SITE_COUNT, left, right); }

__attribute__((weak)) void __sanitizer_cov_trace_cmpd(double left, double right) { observe_decimals(SITE_COUNT, left, right); }

/* `cases` holds the number of labels, the width of the value in bits, and then the labels. All pairs of one
 * value count as one. */
__attribute__((weak)) void __sanitizer_cov_trace_switch(uint64_t value, uint64_t *cases) {
  unsigned char *count = SITE_COUNT;
  if (!site_has_room(count) || !wants(COMPARED_NUMBERS)) return;
  int unused_bits = cases[1] == 16 || cases[1] == 32 ? 64 - cases[1] : 0, has_logged = 0;
  for (uint64_t i = 0; i < cases[0]; i++)
    has_logged |= observe_numbers((int64_t)(value << unused_bits) >> unused_bits, (int64_t)(cases[2 + i] << unused_bits) >> unused_bits);
  if (has_logged) __atomic_fetch_add(count, 1, __ATOMIC_RELAXED);
}

/* clang traces comparisons only if it also traces functions or edges, which the probes do already. */
__attribute__((weak)) void __sanitizer_cov_trace_pc_guard_init(uint32_t *first, uint32_t *end) {}
__attribute__((weak)) void __sanitizer_cov_trace_pc_guard(uint32_t *guard) {}
