# Builds the unit tests here: cmake -S . -B build && cmake --build build && ctest --test-dir build
# vali only ever adds lines at the end of this file.
cmake_minimum_required(VERSION 3.16)
project(unit_tests C CXX)
enable_testing()
include(harness/vali_tests.cmake)

vali_test(share_test
  OPTIONS "-iquote${CMAKE_CURRENT_SOURCE_DIR}/.." -DMPICH_SKIP_MPICXX -DOMPI_SKIP_MPICXX)
vali_sources(share_test C
  FILES ../share.c)
