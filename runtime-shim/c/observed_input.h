/* Wrappers that log how measured code takes its input: the words that it reads as numbers, its tables of
 * options, the variables that it looks up and the files that it opens. A part of `process.c`. */
#include <getopt.h>
#include <stdarg.h>

static int is_one_of(char byte, const char *set) { return byte && strchr(set, byte); }

static const char white_space[] = " \t\n\r";

/* Logs the first word of `input` as one that is read as a number. */
static void observe_conversion(const char *input, int is_decimal) {
  if (!input || !wants(CONVERTED)) return;
  while (is_one_of(*input, white_space)) input++;
  int ends_with_zero;
  size_t length = 0, printable = printable_length(input, MAX_TEXT, &ends_with_zero);
  while (length < printable && !is_one_of(input[length], " \t\n\r,;)]}\"'<")) length++;
  if (length > 0 && length < MAX_TEXT) observe(CONVERTED, is_decimal, (text){input, length}, empty_text);
}

#define CONVERSION(result, name, is_decimal) \
  WRAPPER(result, name, const char *input) { \
    observe_conversion(input, is_decimal);   \
    return real_##name(input);               \
  }
CONVERSION(int, atoi, 0)
CONVERSION(long, atol, 0)
CONVERSION(long long, atoll, 0)
CONVERSION(double, atof, 1)

#define DECIMAL_CONVERSION(result, name)                 \
  WRAPPER(result, name, const char *input, char **end) { \
    observe_conversion(input, 1);                        \
    return real_##name(input, end);                      \
  }
DECIMAL_CONVERSION(float, strtof)
DECIMAL_CONVERSION(double, strtod)
DECIMAL_CONVERSION(long double, strtold)

#define INTEGER_CONVERSION(result, name)                           \
  WRAPPER(result, name, const char *input, char **end, int base) { \
    observe_conversion(input, 0);                                  \
    return real_##name(input, end, base);                          \
  }
/* From version 2.38 on, glibc has a second name for each of these. */
#define INTEGER_CONVERSIONS(result, name) INTEGER_CONVERSION(result, name) INTEGER_CONVERSION(result, __isoc23_##name)
#define REPLACE_INTEGER_CONVERSIONS(name) REPLACE(name), REPLACE(__isoc23_##name)
INTEGER_CONVERSIONS(long, strtol)
INTEGER_CONVERSIONS(long long, strtoll)
INTEGER_CONVERSIONS(intmax_t, strtoimax)
INTEGER_CONVERSIONS(unsigned long, strtoul)
INTEGER_CONVERSIONS(unsigned long long, strtoull)
INTEGER_CONVERSIONS(uintmax_t, strtoumax)

/* How far into `input` the first `length` bytes of `format` lead, or -1 if they don't match. They assign
 * nothing, and `format` has room for three more bytes. */
static int scanned_length(const char *input, char *format, size_t length) {
  int scanned = -1, saved = errno;
  memcpy(format + length, "%n", sizeof "%n");
  sscanf(input, format, &scanned);
  errno = saved;
  return scanned;
}

/* The last byte of the conversion whose flags start at `flags`, or null if it is not understood. */
static const char *conversion_end(const char *flags) {
  const char *letter = flags + strspn(flags, "0123456789'hlLqjzt");
  if (*letter != '[') return is_one_of(*letter, "diouxXaAeEfFgGscpn") ? letter : NULL;
  const char *members = letter + 1 + (letter[1] == '^');
  return *members ? strchr(members + 1, ']') : NULL;
}

/* Logs the words that the numeric conversions of a call of `sscanf` meet. Each is found by scanning the input
 * with the part of the format that precedes its conversion, with every assignment suppressed. */
static void observe_scan(const char *input, const char *format) {
  if (!input || !wants(CONVERTED) || !short_string(format).start) return;
  char suppressed[2 * MAX_TEXT + sizeof "%n"];
  size_t length = 0;
  while (*format) {
    if (format[0] != '%' || format[1] == '%') {
      if (*format == '%') suppressed[length++] = *format++;
      suppressed[length++] = *format++;
      continue;
    }
    const char *flags = format + 1 + (format[1] == '*'), *end = conversion_end(flags);
    if (!end) return;
    if (is_one_of(*end, "diouxXaAeEfFgG")) {
      int offset = scanned_length(input, suppressed, length);
      if (offset < 0) return;
      observe_conversion(input + offset, !is_one_of(*end, "diouxX"));
    }
    if (*end != 'n') {
      suppressed[length++] = '%';
      suppressed[length++] = '*';
      while (flags <= end) suppressed[length++] = *flags++;
    }
    format = end + 1;
  }
}

#define SCAN(name)                                                            \
  static int (*real_##name)(const char *, const char *, va_list);             \
  static int wrapped_##name(const char *input, const char *format, ...) {     \
    observe_scan(input, format);                                              \
    va_list places;                                                           \
    va_start(places, format);                                                 \
    int assigned = real_##name(input, format, places);                        \
    va_end(places);                                                           \
    return assigned;                                                          \
  }
SCAN(scan)
SCAN(scan_c99)
SCAN(scan_c23)

/* `argument` is `no_argument`, `required_argument` or `optional_argument`. */
static void observe_option(const char *name, int argument) {
  if (argument != required_argument) observe(OPTION, 0, whole_text(name), empty_text);
  if (argument != no_argument) observe(OPTION, 1, whole_text(name), empty_text);
}

static void observe_options(const char *letters, const struct option *long_options) {
  for (const char *letter = letters; letter && *letter; letter++) {
    if (is_one_of(*letter, "+-:; ")) continue;
    int argument = letter[1] != ':' ? no_argument : letter[2] == ':' ? optional_argument : required_argument;
    observe_option((char[]){'-', *letter, 0}, argument);
  }
  for (const struct option *option = long_options; option && option->name; option++) {
    char name[MAX_TEXT];
    if (snprintf(name, sizeof name, "--%s", option->name) < MAX_TEXT) observe_option(name, option->has_arg);
  }
}

#define SHORT_OPTIONS(name)                                                    \
  WRAPPER(int, name, int count, char *const *arguments, const char *letters) { \
    observe_options(letters, NULL);                                            \
    return real_##name(count, arguments, letters);                             \
  }
SHORT_OPTIONS(getopt)
SHORT_OPTIONS(__posix_getopt)

#define LONG_OPTIONS(name)                                                                                             \
  WRAPPER(int, name, int count, char *const *arguments, const char *letters, const struct option *table, int *index) { \
    observe_options(letters, table);                                                                                   \
    return real_##name(count, arguments, letters, table, index);                                                       \
  }
LONG_OPTIONS(getopt_long)
LONG_OPTIONS(getopt_long_only)

/* The variables of vali's own are read by the code that it adds to the program, and are no input. */
#define VARIABLE_LOOKUP(name)                                                                    \
  WRAPPER(char *, name, const char *variable) {                                                  \
    if (!starts_with(variable, "VALI_")) observe(VARIABLE, 0, whole_text(variable), empty_text); \
    return real_##name(variable);                                                                \
  }
VARIABLE_LOOKUP(getenv)
VARIABLE_LOOKUP(secure_getenv)

/* Logs an attempt to read a file, straight after that attempt. */
static void observe_opening(const char *path, int is_open) {
  if (path && (is_open || errno != EFAULT))
    observe(OPENED, is_open || (errno != ENOENT && errno != ENOTDIR), whole_text(path), empty_text);
}

#define STREAM_OPENING(name)                                   \
  WRAPPER(FILE *, name, const char *path, const char *mode) {  \
    FILE *stream = real_##name(path, mode);                    \
    if (*mode == 'r') observe_opening(path, stream != NULL);   \
    return stream;                                             \
  }
STREAM_OPENING(fopen)
STREAM_OPENING(fopen64)

#define STREAM_REOPENING(name)                                            \
  WRAPPER(FILE *, name, const char *path, const char *mode, FILE *old) {  \
    FILE *stream = real_##name(path, mode, old);                          \
    if (*mode == 'r') observe_opening(path, stream != NULL);              \
    return stream;                                                        \
  }
STREAM_REOPENING(freopen)
STREAM_REOPENING(freopen64)

static int opens_for_reading(int flags) {
  return (flags & O_ACCMODE) != O_WRONLY && !(flags & (O_CREAT | O_TRUNC | O_DIRECTORY | O_PATH));
}

/* The forms that `_FORTIFY_SOURCE` calls take no mode, and ignore the one that they are given. */
#define DESCRIPTOR_OPENING(name)                                                                \
  WRAPPER(int, name, const char *path, int flags, ...) {                                        \
    va_list rest;                                                                               \
    va_start(rest, flags);                                                                      \
    mode_t mode = flags & O_CREAT || (flags & O_TMPFILE) == O_TMPFILE ? va_arg(rest, int) : 0;  \
    va_end(rest);                                                                               \
    int descriptor = real_##name(path, flags, mode);                                            \
    if (opens_for_reading(flags)) observe_opening(path, descriptor >= 0);                       \
    return descriptor;                                                                          \
  }
DESCRIPTOR_OPENING(open)
DESCRIPTOR_OPENING(open64)
DESCRIPTOR_OPENING(__open_2)
DESCRIPTOR_OPENING(__open64_2)

static const replacement observed_input[] = {
    REPLACE(atoi),
    REPLACE(atol),
    REPLACE(atoll),
    REPLACE(atof),
    REPLACE(strtof),
    REPLACE(strtod),
    REPLACE(strtold),
    REPLACE_INTEGER_CONVERSIONS(strtol),
    REPLACE_INTEGER_CONVERSIONS(strtoll),
    REPLACE_INTEGER_CONVERSIONS(strtoimax),
    REPLACE_INTEGER_CONVERSIONS(strtoul),
    REPLACE_INTEGER_CONVERSIONS(strtoull),
    REPLACE_INTEGER_CONVERSIONS(strtoumax),
    REPLACE_SYMBOL("sscanf", scan, .real_name = "vsscanf"),
    REPLACE_SYMBOL("__isoc99_sscanf", scan_c99, .real_name = "__isoc99_vsscanf"),
    REPLACE_SYMBOL("__isoc23_sscanf", scan_c23, .real_name = "__isoc23_vsscanf"),
    REPLACE(getopt),
    REPLACE(__posix_getopt),
    REPLACE(getopt_long),
    REPLACE(getopt_long_only),
    REPLACE(getenv),
    REPLACE(secure_getenv),
    REPLACE(fopen),
    REPLACE(fopen64),
    REPLACE(freopen),
    REPLACE(freopen64),
    REPLACE(open),
    REPLACE(open64),
    REPLACE(__open_2),
    REPLACE(__open64_2),
    {NULL}};
