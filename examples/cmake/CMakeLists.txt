cmake_minimum_required(VERSION 3.16)
project(checksum C)
enable_testing()

add_library(checksum checksum.c)
add_executable(checksum_test checksum_test.c)
target_link_libraries(checksum_test checksum)

# CMake runs this through CMAKE_CROSSCOMPILING_EMULATOR.
add_test(NAME checksum COMMAND checksum_test)
