# Builds test programs, and gives CTest each test at each of its rank counts.

find_package(GTest REQUIRED)
find_package(Threads REQUIRED)
set(VALI_HARNESS "${CMAKE_CURRENT_LIST_DIR}" CACHE INTERNAL "")

# Finds the program `name` unless the user has set `variable`, since find_program would take a bare name there for a path.
macro(vali_find_unless_set variable name)
  if(NOT ${variable})
    find_program(${variable} "${name}" HINTS "${vali_folder}")
  endif()
endmacro()

# Where several MPIs are installed, FindMPI may take the C library, the C++ library and the launcher from
# different ones. So all are named after one wrapper: the user's, else the first of these that exists.
macro(vali_find_mpi)
  foreach(vali_wrapper "${MPI_CXX_COMPILER}" "${MPI_C_COMPILER}" "${CMAKE_CXX_COMPILER}" "${CMAKE_C_COMPILER}" ${ARGN})
    if(NOT MPI_FOUND AND vali_wrapper MATCHES "^(.*/)?mpi(cc|cxx|c\\+\\+|CC)([^/]*)$")
      set(vali_folder "${CMAKE_MATCH_1}")
      set(vali_suffix "${CMAKE_MATCH_3}")
      vali_find_unless_set(MPI_C_COMPILER "mpicc${vali_suffix}")
      vali_find_unless_set(MPI_CXX_COMPILER "mpicxx${vali_suffix}")
      vali_find_unless_set(MPIEXEC_EXECUTABLE "mpiexec${vali_suffix}")
    endif()
  endforeach()
  find_package(MPI REQUIRED COMPONENTS C CXX)
endmacro()

# Gives a target the include folders and options of the user's build.
function(vali_configure target)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "" "INCLUDES;OPTIONS")
  target_include_directories(${target} PRIVATE ${arg_INCLUDES})
  target_compile_options(${target} PRIVATE -ffunction-sections -fdata-sections ${arg_OPTIONS})
endfunction()

# vali_test(NAME [MPI THREAD_LEVEL] [INCLUDES ...] [OPTIONS ...] [LIBRARIES ...]) builds NAME.cpp.
function(vali_test name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "MPI" "INCLUDES;OPTIONS;LIBRARIES")
  set(harness vali_harness${arg_MPI})
  if(NOT TARGET ${harness})
    add_library(${harness} OBJECT
      "${VALI_HARNESS}/vali_test.cpp" "${VALI_HARNESS}/vali_parallel.cpp" "${VALI_HARNESS}/vali_values.cpp")
    target_include_directories(${harness} PUBLIC "${VALI_HARNESS}")
    target_link_libraries(${harness} PUBLIC GTest::GTest Threads::Threads ${CMAKE_DL_LIBS})
    if(arg_MPI)
      target_compile_definitions(${harness} PUBLIC VALI_TEST_MPI=${arg_MPI})
      target_link_libraries(${harness} PUBLIC MPI::MPI_CXX)
    endif()
  endif()
  add_executable(${name} ${name}.cpp)
  vali_configure(${name} INCLUDES ${arg_INCLUDES} OPTIONS ${arg_OPTIONS})
  # What only untested functions need doesn't have to be linked.
  target_link_libraries(${name} PRIVATE ${harness} ${arg_LIBRARIES} -Wl,--gc-sections)
  set_target_properties(${name} PROPERTIES VALI_MPI "${arg_MPI}" VALI_PARTS 0)

  # The tests and their rank counts are read from the file's text, so CMake must run again when that changes.
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${name}.cpp)
  file(READ ${name}.cpp text)
  string(REGEX MATCHALL "\nTEST(_F)?\\([^)]*\\)[ \t\r\n]*{([ \t\r\n]*ON_RANKS\\([^)]*\\))?" heads "${text}")
  foreach(head IN LISTS heads)
    string(REGEX MATCH "\\([ \t\r\n]*([A-Za-z0-9_]+)[ \t\r\n]*,[ \t\r\n]*([A-Za-z0-9_]+)" unused "${head}")
    set(test "${CMAKE_MATCH_1}.${CMAKE_MATCH_2}")
    if(head MATCHES "ON_RANKS\\(([^)]*)\\)")
      string(REGEX MATCHALL "[0-9]+" counts "${CMAKE_MATCH_1}")
      foreach(ranks IN LISTS counts)
        add_test(NAME ${name}.${test}.n${ranks} COMMAND "${MPIEXEC_EXECUTABLE}" ${MPIEXEC_NUMPROC_FLAG} ${ranks}
          ${MPIEXEC_PREFLAGS} $<TARGET_FILE:${name}> ${MPIEXEC_POSTFLAGS} --gtest_filter=${test})
        vali_set_up(${name}.${test}.n${ranks} ${ranks})
      endforeach()
    else()
      add_test(NAME ${name}.${test} COMMAND ${name} --gtest_filter=${test})
      vali_set_up(${name}.${test} 0)
    endif()
  endforeach()
endfunction()

# vali_sources(NAME C|CXX FILES ... [INCLUDES ...] [OPTIONS ...]) adds the code under test to the program NAME.
function(vali_sources name language)
  cmake_parse_arguments(PARSE_ARGV 2 arg "" "" "FILES;INCLUDES;OPTIONS")
  get_target_property(count ${name} VALI_PARTS)
  math(EXPR count "${count} + 1")
  set_target_properties(${name} PROPERTIES VALI_PARTS ${count})
  set_source_files_properties(${arg_FILES} PROPERTIES LANGUAGE ${language})
  add_library(${name}_part${count} OBJECT ${arg_FILES})
  vali_configure(${name}_part${count} INCLUDES ${arg_INCLUDES} OPTIONS ${arg_OPTIONS})
  get_target_property(mpi ${name} VALI_MPI)
  if(mpi)
    target_link_libraries(${name}_part${count} PRIVATE MPI::MPI_C)
  endif()
  target_link_libraries(${name} PRIVATE ${name}_part${count})
endfunction()

# Tests may have more ranks and threads than the machine has cores, and may run as root in a container.
function(vali_set_up test ranks)
  set(environment VALI_TEST_RANKS=${ranks} OMP_WAIT_POLICY=passive
    OMPI_MCA_rmaps_base_oversubscribe=1 PRTE_MCA_rmaps_default_mapping_policy=:oversubscribe
    OMPI_MCA_hwloc_base_binding_policy=none PRTE_MCA_hwloc_default_binding_policy=none
    OMPI_MCA_mpi_yield_when_idle=1 OMPI_ALLOW_RUN_AS_ROOT=1 OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1)
  set_tests_properties(${test} PROPERTIES ENVIRONMENT "${environment}" TIMEOUT 120)
endfunction()
