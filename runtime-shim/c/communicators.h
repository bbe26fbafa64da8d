/* Tells the core which world ranks each new communicator holds, so that traces name every peer by world rank. */

/* The world rank of each member, in memory for the caller to free. Frees `group`. */
static int *world_ranks(MPI_Group group, int *size) {
  MPI_Group world;
  PMPI_Group_size(group, size);
  int *ranks = malloc(2 * sizeof(int) * (size_t)*size);
  if (ranks) {
    int *group_ranks = ranks + *size;
    for (int i = 0; i < *size; i++) group_ranks[i] = i;
    PMPI_Comm_group(MPI_COMM_WORLD, &world);
    PMPI_Group_translate_ranks(group, *size, group_ranks, world, ranks);
    PMPI_Group_free(&world);
    for (int i = 0; i < *size; i++)
      if (ranks[i] == MPI_UNDEFINED) ranks[i] = __vali_invalid;
  } else {
    *size = 0;
  }
  PMPI_Group_free(&group);
  return ranks;
}

/* `inherits` says that all ranks of `parent` make this call. */
static void add_communicator(MPI_Comm comm, MPI_Comm parent, int inherits) {
  /* A program that only opens sessions has no world to take ranks from. */
  if (!initialized) return;
  if (comm == MPI_COMM_NULL) {
    if (inherits) __vali_comm_skip(HANDLE(parent));
    return;
  }
  MPI_Group group;
  int inter, locals, remotes = 0, *remote = NULL;
  PMPI_Comm_group(comm, &group);
  int *local = world_ranks(group, &locals);
  PMPI_Comm_test_inter(comm, &inter);
  if (inter) {
    PMPI_Comm_remote_group(comm, &group);
    remote = world_ranks(group, &remotes);
  }
  __vali_comm_add(HANDLE(comm), HANDLE(parent), inherits, local, locals, remote, remotes);
  free(local);
  free(remote);
}
