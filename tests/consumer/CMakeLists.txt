# A user's project. EXAMPLE is the README's program, and one of VRNN_GIT and VRNN_FOLDER may say where vrnn is.
cmake_minimum_required(VERSION 4.4)
project(consumer LANGUAGES CXX)

if(VRNN_GIT)
  include(FetchContent)
  FetchContent_Declare(vrnn GIT_REPOSITORY ${VRNN_GIT} GIT_TAG ${VRNN_TAG})
  FetchContent_MakeAvailable(vrnn)
elseif(VRNN_FOLDER)
  add_subdirectory(${VRNN_FOLDER} vrnn)
else()
  find_package(vrnn 0.1 REQUIRED)
endif()

if(TARGET vrnn-lm OR TARGET test-core)
  message(FATAL_ERROR "A consumer must get none of vrnn's programs or tests")
endif()
add_executable(example ${EXAMPLE})
target_link_libraries(example PRIVATE vrnn::vrnn)
