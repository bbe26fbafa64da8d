/* The wrappers of MPI_Comm_spawn. The launcher starts a spawned process, outside the confinement of its parent.
 * So in a confined job, its command is put behind VALI_SPAWN_PREFIX, which confines it in turn. */

/* Splits the prefix at its line breaks, in place, which leaves its first word as the command to spawn. Gives that
 * command's arguments: the prefix's other words, then `command` and `arguments`. */
static char **confined_arguments(char *prefix, const char *command, char **arguments) {
  size_t count = 0, length = 0;
  while (arguments != MPI_ARGV_NULL && arguments[count]) count++;
  char **words = calloc(strlen(prefix) + count + 2, sizeof *words);
  if (!words) abort();
  for (char *end = prefix; (end = strchr(end, '\n'));) {
    *end++ = 0;
    words[length++] = end;
  }
  words[length++] = (char *)command;
  for (size_t i = 0; i < count; i++) words[length++] = arguments[i];
  return words;
}

/* The prefix, or null if there is none or this rank is not the root, whose commands alone count. */
static const char *spawn_prefix(int root, MPI_Comm comm) {
  int rank;
  return is_usable(comm) && PMPI_Comm_rank(comm, &rank) == MPI_SUCCESS && rank == root ? getenv("VALI_SPAWN_PREFIX") : NULL;
}

int MPI_Comm_spawn_multiple(int count, char *commands[], char **arguments[], const int processes[],
                            const MPI_Info infos[], int root, MPI_Comm comm, MPI_Comm *children, int errors[]) {
  const char *prefix = spawn_prefix(root, comm);
  if (!prefix || count <= 0)
    return PMPI_Comm_spawn_multiple(count, commands, arguments, processes, infos, root, comm, children, errors);
  char *starters[count], **words[count];
  for (int i = 0; i < count; i++) {
    if (!(starters[i] = strdup(prefix))) abort();
    words[i] = confined_arguments(starters[i], commands[i], arguments == MPI_ARGVS_NULL ? MPI_ARGV_NULL : arguments[i]);
  }
  int error = PMPI_Comm_spawn_multiple(count, starters, words, processes, infos, root, comm, children, errors);
  for (int i = 0; i < count; i++) free(starters[i]), free(words[i]);
  return error;
}

int MPI_Comm_spawn(const char *command, char *arguments[], int processes, MPI_Info info, int root, MPI_Comm comm,
                   MPI_Comm *children, int errors[]) {
  const char *prefix = spawn_prefix(root, comm);
  if (!prefix) return PMPI_Comm_spawn(command, arguments, processes, info, root, comm, children, errors);
  char *starter = strdup(prefix);
  if (!starter) abort();
  char **words = confined_arguments(starter, command, arguments);
  int error = PMPI_Comm_spawn(starter, words, processes, info, root, comm, children, errors);
  free(starter), free(words);
  return error;
}
