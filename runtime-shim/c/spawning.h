/* The launcher starts a spawned process, so it is confined only if its command is put behind vali's own. */

/* Splits the prefix in place. Gives the words that follow its first, then `command` and `arguments`. */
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

/* Only the root's commands mean anything. */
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
