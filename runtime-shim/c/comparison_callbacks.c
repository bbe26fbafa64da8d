/* The callbacks of `-fsanitize-coverage=trace-cmp`, which pass their operands to `observed_numbers.h`. They are
 * linked only into the variants that vali builds with that option, so the runtime never takes the place of a
 * sanitizer's or a fuzzer's callbacks. This file is compiled as C or as C++. */
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

void __vali_compared_integers(void *site, int64_t left, int64_t right);
void __vali_compared_decimals(void *site, double left, double right);
void __vali_switched(void *site, uint64_t value, const uint64_t *cases);

#define CALLBACK(name) __attribute__((weak)) void __sanitizer_cov_trace_##name
#define SITE __builtin_return_address(0)

/* The compiler doesn't say whether the operands are signed, so `read_as` is the likelier type of that size. */
#define INTEGER_CALLBACKS(size, type, read_as)                         \
  CALLBACK(cmp##size)(type left, type right) {                         \
    __vali_compared_integers(SITE, (read_as)left, (read_as)right);     \
  }                                                                    \
  CALLBACK(const_cmp##size)(type constant, type value) {               \
    __vali_compared_integers(SITE, (read_as)value, (read_as)constant); \
  }
INTEGER_CALLBACKS(1, uint8_t, uint8_t)
INTEGER_CALLBACKS(2, uint16_t, int16_t)
INTEGER_CALLBACKS(4, uint32_t, int32_t)
INTEGER_CALLBACKS(8, uint64_t, int64_t)

CALLBACK(cmpf)(float left, float right) { __vali_compared_decimals(SITE, left, right); }
CALLBACK(cmpd)(double left, double right) { __vali_compared_decimals(SITE, left, right); }
CALLBACK(switch)(uint64_t value, void *cases) { __vali_switched(SITE, value, (const uint64_t *)cases); }

/* clang traces comparisons only if it also traces functions or edges, which the probes do already. */
CALLBACK(pc)(void) {}

#ifdef __cplusplus
}
#endif
