/* The predefined MPI handles that a file of state can name. Their values differ between MPIs, so the file has names. */
#ifndef VALI_MPI_HANDLES_H
#define VALI_MPI_HANDLES_H

#define VALI_COMMUNICATORS(X) X(MPI_COMM_WORLD) X(MPI_COMM_SELF) X(MPI_COMM_NULL)

#define VALI_DATATYPES(X)                                                                                            \
  X(MPI_DATATYPE_NULL) X(MPI_CHAR) X(MPI_SIGNED_CHAR) X(MPI_UNSIGNED_CHAR) X(MPI_BYTE) X(MPI_PACKED) X(MPI_SHORT)    \
  X(MPI_UNSIGNED_SHORT) X(MPI_INT) X(MPI_UNSIGNED) X(MPI_LONG) X(MPI_UNSIGNED_LONG) X(MPI_LONG_LONG)                 \
  X(MPI_UNSIGNED_LONG_LONG) X(MPI_FLOAT) X(MPI_DOUBLE) X(MPI_LONG_DOUBLE) X(MPI_C_BOOL) X(MPI_INT8_T) X(MPI_INT16_T) \
  X(MPI_INT32_T) X(MPI_INT64_T) X(MPI_UINT8_T) X(MPI_UINT16_T) X(MPI_UINT32_T) X(MPI_UINT64_T) X(MPI_AINT)           \
  X(MPI_OFFSET) X(MPI_C_FLOAT_COMPLEX) X(MPI_C_DOUBLE_COMPLEX) X(MPI_FLOAT_INT) X(MPI_DOUBLE_INT) X(MPI_LONG_INT)    \
  X(MPI_2INT)

/* The ways of making a derived datatype, each by the ending of its `MPI_COMBINER_` constant. */
#define VALI_COMBINERS(X)                                                                                        \
  X(DUP) X(CONTIGUOUS) X(VECTOR) X(HVECTOR) X(INDEXED) X(HINDEXED) X(INDEXED_BLOCK) X(HINDEXED_BLOCK) X(STRUCT) \
  X(SUBARRAY) X(RESIZED)

#define VALI_OPERATIONS(X)                                                                                \
  X(MPI_OP_NULL) X(MPI_MAX) X(MPI_MIN) X(MPI_SUM) X(MPI_PROD) X(MPI_LAND) X(MPI_BAND) X(MPI_LOR) X(MPI_BOR) \
  X(MPI_LXOR) X(MPI_BXOR) X(MPI_MINLOC) X(MPI_MAXLOC)

/* Of the other kinds of handle, only the null one has a meaning outside its run. */
#define VALI_NULL_HANDLES(X)                                                                              \
  X(MPI_REQUEST_NULL) X(MPI_GROUP_NULL) X(MPI_INFO_NULL) X(MPI_WIN_NULL) X(MPI_FILE_NULL) X(MPI_MESSAGE_NULL) \
  X(MPI_ERRHANDLER_NULL)

#endif
