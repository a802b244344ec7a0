cmake_minimum_required(VERSION 3.16)
project(triangle C)

add_library(triangle SHARED triangle.c)
target_link_libraries(triangle m)
add_executable(triangle_test triangle_test.c)
target_link_libraries(triangle_test triangle)

enable_testing()
add_test(NAME triangle COMMAND triangle_test)
