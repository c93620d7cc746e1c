# Finds what the library stands on, both for its own build and for find_package(vrnn).
# Defines vrnn::headers and, unless VRNN_STREAM_ONLY, vrnn::backends. VRNN_MISSING says what to install, if anything.

set(VRNN_MISSING "")

if((CMAKE_CXX_COMPILER_ID STREQUAL "GNU" AND CMAKE_CXX_COMPILER_VERSION VERSION_LESS 16)
   OR (CMAKE_CXX_COMPILER_ID STREQUAL "Clang" AND CMAKE_CXX_COMPILER_VERSION VERSION_LESS 22))
  string(APPEND VRNN_MISSING "vrnn needs GCC 16, or Clang 22 with GCC 16's library, but ${CMAKE_CXX_COMPILER} is version"
                             " ${CMAKE_CXX_COMPILER_VERSION}. Set CXX to a newer one, and configure a fresh build folder.\n")
endif()

macro(vrnn_note_missing what debian conda)
  string(APPEND VRNN_MISSING "vrnn needs ${what}. Install it with `sudo apt-get install ${debian}`"
                             " or `conda install -c conda-forge ${conda}`.\n")
endmacro()

# The packages' own CMake files are not used: xtensor's adds -march and TBB options to whatever links to it.
macro(vrnn_find_header variable header what debian conda)
  find_path(${variable} ${header} PATH_SUFFIXES ${ARGN})
  mark_as_advanced(${variable})
  if(NOT ${variable})
    vrnn_note_missing(${what} ${debian} ${conda})
  endif()
endmacro()

vrnn_find_header(VRNN_XTENSOR_DIR xtensor.hpp xtensor libxtensor-dev xtensor)
vrnn_find_header(VRNN_JSON_DIR nlohmann/json.hpp nlohmann_json nlohmann-json3-dev nlohmann_json)
find_package(Threads REQUIRED)

if(NOT VRNN_STREAM_ONLY)
  vrnn_find_header(VRNN_XTENSOR_BLAS_DIR xtensor-blas/xblas_config.hpp xtensor-blas libxtensor-blas-dev xtensor-blas)
  vrnn_find_header(VRNN_OPENBLAS_DIR openblas_config.h OpenBLAS libopenblas-dev openblas openblas)
  find_library(VRNN_OPENBLAS openblas)
  if(VRNN_OPENBLAS_DIR AND NOT VRNN_OPENBLAS)
    vrnn_note_missing(OpenBLAS libopenblas-dev openblas)
  endif()
  if(VRNN_OPENMP)
    find_package(OpenMP QUIET COMPONENTS CXX)
    if(NOT OpenMP_CXX_FOUND)
      vrnn_note_missing("OpenMP, unless VRNN_OPENMP is OFF" libomp-dev llvm-openmp)
    endif()
  endif()
endif()

if(NOT VRNN_MISSING AND NOT TARGET vrnn::headers)
  add_library(vrnn::headers INTERFACE IMPORTED GLOBAL)
  target_include_directories(vrnn::headers INTERFACE ${VRNN_XTENSOR_DIR} ${VRNN_JSON_DIR})
  target_link_libraries(vrnn::headers INTERFACE Threads::Threads)
endif()

if(NOT VRNN_MISSING AND NOT VRNN_STREAM_ONLY AND NOT TARGET vrnn::backends)
  add_library(vrnn::backends INTERFACE IMPORTED GLOBAL)
  target_include_directories(vrnn::backends INTERFACE ${VRNN_XTENSOR_BLAS_DIR} ${VRNN_OPENBLAS_DIR})
  target_compile_definitions(vrnn::backends INTERFACE HAVE_CBLAS=1)
  target_link_libraries(vrnn::backends INTERFACE ${VRNN_OPENBLAS} $<$<BOOL:${VRNN_OPENMP}>:OpenMP::OpenMP_CXX>)
endif()
