/* Gives the core each datatype's signature: the basic types that it is made of, in order. */

static const MPI_Datatype basic_types[] = {BASIC_TYPES};
enum { BASICS = sizeof basic_types / sizeof *basic_types, MAX_RUNS = 64 };

/* Pairs of a position in `basic_types` and a count. */
typedef struct {
  int count;
  unsigned words[2 * MAX_RUNS];
} runs;

/* The number of each basic type, once it has one, and the last one that was used. */
static unsigned basic_numbers[BASICS];
static int latest_basic;

static int basic_index(MPI_Datatype type) {
  int index = 0;
  while (index < BASICS && basic_types[index] != type) index++;
  return index;
}

static int add_run(runs *into, unsigned basic, unsigned long count) {
  int merges = into->count && into->words[2 * into->count - 2] == basic;
  if (merges) count += into->words[2 * --into->count + 1];
  if (into->count == MAX_RUNS || count >> 32) return 0;
  into->words[2 * into->count] = basic;
  into->words[2 * into->count++ + 1] = (unsigned)count;
  return 1;
}

/* The lengths of what a type was made from. It gives 0 for one that only large counts could tell. */
static int envelope_of(MPI_Datatype type, int *integers, int *addresses, int *types, int *combiner) {
#if MPI_VERSION >= 4
  MPI_Count lengths[4];
  if (PMPI_Type_get_envelope_c(type, lengths, lengths + 1, lengths + 2, lengths + 3, combiner) || lengths[2]) return 0;
#endif
  return PMPI_Type_get_envelope(type, integers, addresses, types, combiner) == MPI_SUCCESS;
}

/* Fills in `into`, and gives how often that repeats in `type`; 0 if the signature is unknown or too long. */
static unsigned long flatten(MPI_Datatype type, runs *into) {
  int integers, addresses, types, combiner;
  MPI_Count size, inner_size;
  into->count = 0;
  if (basic_index(type) < BASICS) return (unsigned long)add_run(into, (unsigned)basic_index(type), 1);
  if (!envelope_of(type, &integers, &addresses, &types, &combiner) || !types) return 0;
  int *counts = malloc(sizeof(int) * (size_t)(integers + 1));
  MPI_Aint *places = malloc(sizeof(MPI_Aint) * (size_t)(addresses + 1));
  MPI_Datatype *inner = malloc(sizeof(MPI_Datatype) * (size_t)types);
  int has_parts = counts && places && inner &&
                  PMPI_Type_get_contents(type, integers, addresses, types, counts, places, inner) == MPI_SUCCESS;
  unsigned long times = (unsigned long)has_parts;
  for (int i = 0; has_parts && i < types; i++) {
    runs own;
    if (combiner != MPI_COMBINER_STRUCT) {
      PMPI_Type_size_x(type, &size);
      PMPI_Type_size_x(inner[i], &inner_size);
      times = size > 0 && inner_size > 0 ? flatten(inner[i], into) * (unsigned long)(size / inner_size) : 0;
    } else if (times && counts[i + 1]) {
      unsigned long repeats = flatten(inner[i], &own) * (unsigned long)counts[i + 1];
      if (repeats && own.count == 1)
        times = (unsigned long)add_run(into, own.words[0], own.words[1] * repeats);
      else
        for (times = repeats > 0; times && repeats--;)
          for (int run = 0; run < own.count; run++) times &= add_run(into, own.words[2 * run], own.words[2 * run + 1]);
    }
    int unused, kind = -1;
    envelope_of(inner[i], &unused, &unused, &unused, &kind);
    int is_own = kind == MPI_COMBINER_NAMED || kind == MPI_COMBINER_F90_REAL || kind == MPI_COMBINER_F90_COMPLEX ||
                 kind == MPI_COMBINER_F90_INTEGER;
    if (!is_own) PMPI_Type_free(&inner[i]);
  }
  free(counts), free(places), free(inner);
  return times >> 32 ? 0 : times;
}

static unsigned narrowed(MPI_Count count) { return count < 0 ? 0 : count > -1u ? -1u : (unsigned)count; }

static unsigned check_any_buffer(const site *here, const void *buffer, MPI_Count count, MPI_Datatype type) {
  int basic = basic_index(type);
  MPI_Count size = 0;
  if (count < 0) return INVALID(here, "is given the count %lld", (long long)count);
  if (!type || type == MPI_DATATYPE_NULL) return count ? INVALID(here, "is given a null datatype") : 0;
  if (!buffer && count && basic < BASICS) return INVALID(here, "is given a null buffer");
  if (!initialized || finalized) return 0;

  if (basic < BASICS) __atomic_store_n(&latest_basic, basic, __ATOMIC_RELAXED);
  unsigned number = basic < BASICS ? __atomic_load_n(&basic_numbers[basic], __ATOMIC_RELAXED) : __vali_type(HANDLE(type));
  if (number == -1u) return count ? INVALID(here, "is given a datatype that is not committed") : 0;
  if (number) return number;
  runs signature;
  unsigned times = (unsigned)flatten(type, &signature);
  PMPI_Type_size_x(type, &size);
  number = __vali_add_type(HANDLE(type), narrowed(size), times, signature.words, times ? signature.count : 0);
  if (basic < BASICS) __atomic_store_n(&basic_numbers[basic], number, __ATOMIC_RELAXED);
  return number;
}

/* The number of the type of a buffer, or 0 if there is something wrong with either. Most programs send few types. */
HOT unsigned check_buffer(const site *here, const void *buffer, MPI_Count count, MPI_Datatype type) {
  int basic = __atomic_load_n(&latest_basic, __ATOMIC_RELAXED);
  unsigned number = __atomic_load_n(&basic_numbers[basic], __ATOMIC_RELAXED);
  int is_usual = number && basic_types[basic] == type && buffer && count >= 0 && !finalized;
  return is_usual ? number : check_any_buffer(here, buffer, count, type);
}
