cmake_minimum_required(VERSION 3.22)
project(vrnn VERSION 0.1.0 DESCRIPTION "Recurrent networks with variational dropout, fast on CPUs" LANGUAGES CXX)

option(VRNN_OPENMP "Use several threads" ON)
option(VRNN_PROGRAMS "Build the programs, examples and benchmarks" ${PROJECT_IS_TOP_LEVEL})
option(VRNN_TESTS "Build the tests" ${PROJECT_IS_TOP_LEVEL})
option(VRNN_INSTALL "Install the library, and the programs if they are built" ${PROJECT_IS_TOP_LEVEL})

include(GNUInstallDirs)
include(cmake/dependencies.cmake)
if(VRNN_MISSING)
  message(FATAL_ERROR "${VRNN_MISSING}")
endif()

# Everything but training: it needs neither OpenBLAS nor OpenMP.
add_library(vrnn_stream INTERFACE)
add_library(vrnn::stream ALIAS vrnn_stream)
set_target_properties(vrnn_stream PROPERTIES EXPORT_NAME stream)
target_compile_features(vrnn_stream INTERFACE cxx_std_20)
target_include_directories(vrnn_stream INTERFACE $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>
                                                 $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>)
target_link_libraries(vrnn_stream INTERFACE vrnn::headers)

add_library(vrnn INTERFACE)
add_library(vrnn::vrnn ALIAS vrnn)
target_link_libraries(vrnn INTERFACE vrnn_stream vrnn::backends)

if(VRNN_PROGRAMS OR VRNN_TESTS)
  include(cmake/programs.cmake)
endif()
if(VRNN_PROGRAMS)
  add_subdirectory(examples)
  add_subdirectory(benchmarks)
endif()
if(VRNN_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()
