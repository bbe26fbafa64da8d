/* Describes the derived datatypes that captured calls pass to MPI, in the words of a file of state. `docs/state.md` has
   their grammar. */
#ifdef VALI_RECORDS_MPI

/* A datatype with more blocks than this, or a longer description, is not brought back. */
#define MAX_TYPE_ARGUMENTS 8192
#define MAX_TYPE_TEXT (64u << 10)

typedef struct {
  char characters[MAX_TYPE_TEXT];
  size_t length;
  int has_failed;
} TypeText;

static void add_word(TypeText *text, const char *word) {
  const size_t length = word ? strlen(word) : 0;
  text->has_failed |= !word || text->length + length >= MAX_TYPE_TEXT;
  if (text->has_failed) return;
  copy_bytes(text->characters + text->length, word, length);
  text->length += length;
  text->characters[text->length++] = ' ';
}

static void add_integer(TypeText *text, long number) {
  char word[24];
  snprintf(word, sizeof word, "%ld", number);
  add_word(text, word);
}

/* These two give null for what a test can't make. */
static const char *predefined_name(MPI_Datatype type) {
#define NAME_IF_EQUAL(name) if (type == name) return #name;
  VALI_DATATYPES(NAME_IF_EQUAL)
  return 0;
}
static const char *constructor_name(int combiner) {
#define NAME_OF_COMBINER(name) if (combiner == MPI_COMBINER_##name) return #name;
  VALI_COMBINERS(NAME_OF_COMBINER)
  return 0;
}

static int is_derived(MPI_Datatype type) {
  int unused, combiner;
  PMPI_Type_get_envelope(type, &unused, &unused, &unused, &combiner);
  return combiner != MPI_COMBINER_NAMED;
}

static void add_datatype(TypeText *text, MPI_Datatype type) {
  int integer_count, address_count, type_count, combiner, position;
  PMPI_Type_get_envelope(type, &integer_count, &address_count, &type_count, &combiner);
  add_word(text, combiner == MPI_COMBINER_NAMED ? predefined_name(type) : constructor_name(combiner));
  text->has_failed |= integer_count + address_count + type_count > MAX_TYPE_ARGUMENTS;
  if (combiner != MPI_COMBINER_NAMED && !text->has_failed) {
    int integers[integer_count + 1];
    MPI_Aint addresses[address_count + 1];
    MPI_Datatype types[type_count + 1];
    PMPI_Type_get_contents(type, integer_count, address_count, type_count, integers, addresses, types);
    /* The constants for the order differ between MPIs. */
    if (combiner == MPI_COMBINER_SUBARRAY) integers[integer_count - 1] = integers[integer_count - 1] != MPI_ORDER_C;
    add_integer(text, integer_count);
    for (position = 0; position < integer_count; position++) add_integer(text, integers[position]);
    add_integer(text, address_count);
    for (position = 0; position < address_count; position++) add_integer(text, (long)addresses[position]);
    add_integer(text, type_count);
    for (position = 0; position < type_count; position++) {
      add_datatype(text, types[position]);
      if (is_derived(types[position])) PMPI_Type_free(&types[position]);
    }
  }
}

static int has_datatype(const Capture *capture, MPI_Datatype type) {
  const Word *words = capture->datatype_words, *end = words + capture->datatype_word_count;
  while (words < end && *words != BITS_OF(type)) words += 2 + (words[1] + 7) / 8;
  return words < end;
}

/* Adds the handle and the description of a derived datatype to each captured call that lacks it. */
__attribute__((unused)) static void note_datatype(Word handle) {
  static TypeText text;
  const MPI_Datatype type = (MPI_Datatype)handle;
  int position;
  if (!is_capturing() || type == MPI_DATATYPE_NULL || !is_derived(type)) return;
  for (position = 0; position < call_count; position++) {
    Capture *capture = calls[position].capture;
    Record record = {capture->datatype_words, capture->datatype_word_count};
    if (has_datatype(capture, type)) continue;
    text.length = 0, text.has_failed = 0;
    add_datatype(&text, type);
    if (text.has_failed || record.length + 3 + text.length / 8 > MAX_MPI_WORDS) continue;
    put(&record, BITS_OF(type));
    put_bytes(&record, text.characters, text.length - 1);
    capture->datatype_word_count = record.length;
  }
}

#endif
