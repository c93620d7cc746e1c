# Defines vrnn::precompiled, which compiles the cell-independent code once. It is built in the tree that uses it, with
# that tree's compiler, and only if something links to it.
if(TARGET vrnn::precompiled)
  return()
endif()

add_library(vrnn_kernels STATIC EXCLUDE_FROM_ALL ${CMAKE_CURRENT_LIST_DIR}/precompiled.cpp)
set_target_properties(vrnn_kernels PROPERTIES POSITION_INDEPENDENT_CODE ON CXX_SCAN_FOR_MODULES OFF)
target_link_libraries(vrnn_kernels PUBLIC vrnn::vrnn)
target_compile_definitions(vrnn_kernels PUBLIC VRNN_PRECOMPILED)
# A debug build gets fast kernels too.
target_compile_options(vrnn_kernels PRIVATE -O2)

add_library(vrnn::precompiled INTERFACE IMPORTED GLOBAL)
target_link_libraries(vrnn::precompiled INTERFACE vrnn_kernels)
target_precompile_headers(vrnn::precompiled INTERFACE "$<$<COMPILE_LANGUAGE:CXX>:<vrnn/vrnn.hpp$<ANGLE-R>>")
