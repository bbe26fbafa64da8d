/* Tells the program which of its options get another value than their default; see `unit/state/defaults`.

   `VALI_STATE_DEFAULTS` has an entry `;NAME DEFAULT=POSITION` for each of them. */

/* `option` is `NAME DEFAULT`. The result is its position in the variable, or 0 if it has no entry. */
DEFINE(int, vali_default, (const char *option)) {
  const size_t length = strlen(option);
  const char *entry = getenv("VALI_STATE_DEFAULTS");
  for (; entry && *entry; entry = strchr(entry + 1, ';'))
    if (!strncmp(entry + 1, option, length) && entry[1 + length] == '=') return atoi(entry + length + 2);
  return 0;
}

/* A new block of `count` floating-point numbers of `size` bytes. They lie between 1 and 2, and neighbours differ. */
DEFINE(void *, vali_made_up, (unsigned long count, unsigned long size)) {
  void *block = malloc(count * size);
  unsigned long index;
  for (index = 0; block && index < count; index++) {
    const double number = 1 + (double)(index * 5 % 8) / 8;
    if (size == sizeof(float)) ((float *)block)[index] = (float)number;
    else ((double *)block)[index] = number;
  }
  return block;
}
