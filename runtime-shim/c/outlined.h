/* From here on, wrappers call the common steps as functions. Only sends, receives and their completion are
 * frequent enough to gain from inlining, and the copies in all the other wrappers would make the runtime much
 * slower to build. */
#define OUTLINED static __attribute__((noinline))

OUTLINED site outlined_take_site(const char *name) { return take_site(name); }
OUTLINED site outlined_enter_call(const char *name, int blocks) { return enter_call(name, blocks); }
OUTLINED int outlined_leave(int blocked, int result) { return leave(blocked, result); }
OUTLINED int outlined_check_comm(const site *here, MPI_Comm comm) { return check_comm(here, comm); }
OUTLINED unsigned outlined_check_data(const site *here, int side, const void *buffer, MPI_Count count, MPI_Datatype type) {
  return check_data(here, side, buffer, count, type);
}

#define take_site outlined_take_site
#define enter_call outlined_enter_call
#define leave outlined_leave
#define check_comm outlined_check_comm
#define check_data outlined_check_data
