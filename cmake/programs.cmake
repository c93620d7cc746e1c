# How this project's own programs and tests are built. None of it reaches the library's users.

set(VRNN_ARCH "" CACHE STRING "Extra flags for the programs and tests, such as -march=native. By default they are portable")
option(VRNN_WERROR "Treat compiler warnings as errors" OFF)

if(PROJECT_IS_TOP_LEVEL AND NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "" FORCE)
endif()
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_CXX_STANDARD 23)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)  # there are none, and scanning would turn off the unity builds
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)

separate_arguments(vrnn_flags NATIVE_COMMAND "${VRNN_ARCH}")
list(APPEND vrnn_flags -Wall -Wextra -Wconversion $<$<BOOL:${VRNN_WERROR}>:-Werror>)
target_compile_options(vrnn_kernels PRIVATE ${vrnn_flags})

# vrnn_executable(NAME SOURCE... [STREAM_ONLY | HEADER_ONLY]): by default it links to the precompiled kernels.
function(vrnn_executable name)
  cmake_parse_arguments(PARSE_ARGV 1 given "STREAM_ONLY;HEADER_ONLY" "" "")
  add_executable(${name} ${given_UNPARSED_ARGUMENTS})
  # Most of the compiler's work is the library itself, so a target's files share it.
  set_target_properties(${name} PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 0)
  if(given_STREAM_ONLY)
    target_link_libraries(${name} PRIVATE vrnn::stream)
  elseif(given_HEADER_ONLY)
    target_link_libraries(${name} PRIVATE vrnn::vrnn)
  else()
    target_link_libraries(${name} PRIVATE vrnn_kernels)
  endif()
  target_include_directories(${name} PRIVATE ${PROJECT_SOURCE_DIR}/examples ${CMAKE_CURRENT_SOURCE_DIR})
  target_compile_options(${name} PRIVATE ${vrnn_flags})
endfunction()

# A program that has a command line, and is installed.
function(vrnn_program name)
  vrnn_find_header(VRNN_CLI11_DIR CLI/CLI.hpp CLI11 libcli11-dev cli11)
  if(VRNN_MISSING)
    message(FATAL_ERROR "${VRNN_MISSING}")
  endif()
  vrnn_executable(${name} ${ARGN})
  target_include_directories(${name} SYSTEM PRIVATE ${VRNN_CLI11_DIR})
  if(VRNN_INSTALL)
    install(TARGETS ${name})
  endif()
endfunction()
