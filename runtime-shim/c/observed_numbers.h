/* Logs the numbers that code compares, which `comparison_callbacks.c` passes on. A part of `process.c`. */

/* A loop compares new numbers in each iteration, so each comparison in the code logs only its first few. */
enum { PAIRS_PER_SITE = 4, SITE_SLOTS = 1 << 18 };

/* How many pairs each comparison has logged, by its address. Comparisons that are far apart may share a count. */
static unsigned char site_counts[SITE_SLOTS];

/* The count of the comparison at the address `site`. A call takes at least four bytes of code. */
static unsigned char *count_at(void *site) { return &site_counts[(uintptr_t)site / 4 % SITE_SLOTS]; }

static int site_has_room(const unsigned char *count) { return __atomic_load_n(count, __ATOMIC_RELAXED) < PAIRS_PER_SITE; }

/* Gives whether the pair was logged. */
static int observe_numbers(int64_t left, int64_t right) {
  if (left == right) return 0;
  return observe(COMPARED_NUMBERS, 0, (text){(char *)&left, sizeof left}, (text){(char *)&right, sizeof right});
}

void __vali_compared_integers(void *site, int64_t left, int64_t right) {
  unsigned char *count = count_at(site);
  if (site_has_room(count) && observe_numbers(left, right)) __atomic_fetch_add(count, 1, __ATOMIC_RELAXED);
}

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

void __vali_compared_decimals(void *site, double left, double right) {
  int64_t whole_left, whole_right;
  if (site_has_room(count_at(site)) && whole_part(left, &whole_left) && whole_part(right, &whole_right))
    __vali_compared_integers(site, whole_left, whole_right);
}

/* `cases` holds the number of labels, the width of the value in bits, and then the labels. All pairs of one
 * value count as one. */
void __vali_switched(void *site, uint64_t value, const uint64_t *cases) {
  unsigned char *count = count_at(site);
  if (!site_has_room(count) || !wants(COMPARED_NUMBERS)) return;
  int unused_bits = cases[1] == 16 || cases[1] == 32 ? 64 - cases[1] : 0, has_logged = 0;
  for (uint64_t i = 0; i < cases[0]; i++)
    has_logged |= observe_numbers((int64_t)(value << unused_bits) >> unused_bits, (int64_t)(cases[2 + i] << unused_bits) >> unused_bits);
  if (has_logged) __atomic_fetch_add(count, 1, __ATOMIC_RELAXED);
}
