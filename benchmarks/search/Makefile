# Builds one program of the benchmark in the current folder, as `program`:
#
#   make -f THIS_FILE PROGRAM=ij SOURCE=$(scripts/debian-source hypre) TOOL=vali
#
# Objects depend on their sources alone, so a new vali-cc or a new adapter costs only a link.

HERE := $(dir $(lastword $(MAKEFILE_LIST)))
CFLAGS := -O0 -w
LIBRARIES := -lm

# The sources in the folders $(1) whose names are words of the build files $(2).
listed = $(foreach file,$(wildcard $(addsuffix /*.c,$(1))),$(if $(filter $(notdir $(file)),$(2)),$(file)))

ifeq ($(PROGRAM),ij)
  # The driver and the libraries that it calls, without the wrappers for Fortran and the code for GPUs.
  FOLDERS := $(addprefix $(SOURCE)/src/,utilities multivector krylov seq_mv parcsr_mv parcsr_block_mv parcsr_ls IJ_mv \
    distributed_matrix matrix_matrix distributed_ls/Euclid distributed_ls/ParaSails distributed_ls/pilut)
  LISTED := $(foreach folder,$(FOLDERS),$(call listed,$(folder),$(notdir $(file <$(folder)/CMakeLists.txt))))
  SOURCES := $(SOURCE)/src/test/ij.c $(foreach file,$(LISTED),$(if $(filter F90_%,$(notdir $(file))),,$(file)))
  CFLAGS += -I. $(addprefix -I,$(SOURCE)/src $(FOLDERS) $(SOURCE)/src/blas $(SOURCE)/src/lapack)
  LIBRARIES += -llapack -lblas
  HEADERS := HYPRE_config.h
  objects/src/test/ij.o: CFLAGS += -DHYPRE_TIMING
else ifeq ($(PROGRAM),hpcc)
  SOURCES := $(wildcard $(addprefix $(SOURCE)/,hpl/src/*/*.c hpl/testing/*/*.c src/*.c DGEMM/*.c FFT/*.c PTRANS/*.c \
    RandomAccess/*.c STREAM/*.c))
  CFLAGS += -DHPL_CALL_FBLAS -DAdd_ -DF77_INTEGER=int -DStringSunStyle -I$(SOURCE)/include -I$(SOURCE)/hpl/include
  LIBRARIES += -lblas
else ifeq ($(PROGRAM),tree-puzzle)
  NAMES := gamma ml1 ml2 mlparam model1 model2 puzzle1 puzzle2 pstep util consensus treesort treetest
  # Debian's source lacks SPRNG, so the program uses its own random numbers.
  CFLAGS += -DNOSPRNG -fcommon -I$(SOURCE)/src
  # The MPI build refuses one rank. AFL++ fuzzes the serial build, which reads the same menu.
  ifeq ($(TOOL),vali)
    NAMES += ppuzzle sched
    CFLAGS += -DPARALLEL
    # Without SPRNG, this file uses a variable that it does not declare.
    objects/src/util.o: CFLAGS += '-DPP_IamMaster=(PP_Myid == 0)'
  endif
  SOURCES := $(NAMES:%=$(SOURCE)/src/%.c)
endif

OBJECTS := $(SOURCES:$(SOURCE)/%.c=objects/%.o)

ifeq ($(TOOL),vali)
  export VALI_CC := mpicc.mpich
  export VALI_WARNINGS := off
  CC := vali-cc
else
  export MPICH_CC := afl-clang-fast
  export AFL_QUIET := 1
  export AFL_LLVM_CMPLOG := 1
  export AFL_LLVM_DICT2FILE := $(CURDIR)/dictionary
  CC := mpicc.mpich
  ADAPTER := $(HERE)afl_adapter.c -Wl,--wrap=main,--wrap=getc,--wrap=fgetc,--wrap=getchar
endif

.PHONY: program
.DELETE_ON_ERROR:

program: $(OBJECTS)
	$(CC) $(CFLAGS) $(OBJECTS) $(ADAPTER) $(LIBRARIES) -o $@

objects/%.o: $(SOURCE)/%.c | $(HEADERS)
	mkdir -p $(@D)
	$(CC) $(CFLAGS) -c $< -o $@

HYPRE_config.h:
	printf '#define HYPRE_%s\n' 'RELEASE_NAME "hypre"' 'RELEASE_VERSION "0"' 'RELEASE_NUMBER 0' 'RELEASE_DATE ""' \
	  'RELEASE_TIME ""' 'RELEASE_BUGS ""' 'MAXDIM 3' 'HAVE_MPI 1' 'USING_HOST_MEMORY 1' 'FMANGLE 2' 'FMANGLE_BLAS 2' \
	  'FMANGLE_LAPACK 2' >$@
