# Gives CTest each case in this folder, as a test that runs `vali test`. vali never replaces this file.

find_program(VALI_EXECUTABLE vali)
if(NOT VALI_EXECUTABLE)
  message(WARNING "vali is not on the PATH, so its cases will fail. Set VALI_EXECUTABLE.")
endif()
set(VALI_PROGRAM "" CACHE STRING "The program to run the cases on, in place of the one that each case names")

# CTest runs this script each time, so it finds cases that were added after CMake ran.
string(CONFIGURE [=[
set(vali_folder [==[@CMAKE_CURRENT_LIST_DIR@]==])
set(vali_program [==[@VALI_PROGRAM@]==])
if(vali_program)
  set(vali_program -- "${vali_program}")
endif()
file(GLOB vali_cases RELATIVE "${vali_folder}" "${vali_folder}/*.toml")
foreach(vali_case IN LISTS vali_cases)
  string(REGEX REPLACE "[.]toml$" "" vali_name "${vali_case}")
  file(STRINGS "${vali_folder}/${vali_case}" vali_ranks REGEX "^ranks *= *[0-9]+" LIMIT_COUNT 1)
  string(REGEX MATCH "[0-9]+" vali_ranks "${vali_ranks} 1")
  add_test("${vali_name}" [==[@VALI_EXECUTABLE@]==] test "${vali_folder}/${vali_case}" ${vali_program})
  set_tests_properties("${vali_name}" PROPERTIES
    WORKING_DIRECTORY "${vali_folder}/.." PROCESSORS ${vali_ranks} LABELS vali)
endforeach()
]=] vali_script @ONLY)

# A generator expression in VALI_PROGRAM, such as $<TARGET_FILE:solver>, is expanded here.
file(GENERATE OUTPUT "${CMAKE_CURRENT_BINARY_DIR}/vali_cases_list.cmake" CONTENT "${vali_script}")
set_property(DIRECTORY APPEND PROPERTY TEST_INCLUDE_FILES "${CMAKE_CURRENT_BINARY_DIR}/vali_cases_list.cmake")
