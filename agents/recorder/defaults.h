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
