set(VRNN_DATA_DIR "" CACHE PATH "Third-party data for some tests, which are skipped without it")
option(VRNN_TEST_EACH_BACKEND "Repeat the tests for each instruction set, and with OpenBLAS" ON)
set(VRNN_TEST_OPTIMISATION -O1 CACHE STRING "For the tests' own code, which spends far longer compiling than running")
option(VRNN_TEST_MPI "Test averaging over MPI, which must then be installed" OFF)

vrnn_find_header(VRNN_DOCTEST_DIR doctest/doctest.h doctest doctest-dev doctest)
if(VRNN_MISSING)
  message(FATAL_ERROR "${VRNN_MISSING}")
endif()
find_package(Python3 REQUIRED COMPONENTS Interpreter)

function(vrnn_test_executable name)
  vrnn_executable(${name} ${ARGN})
  target_include_directories(${name} SYSTEM PRIVATE ${VRNN_DOCTEST_DIR})
  target_compile_definitions(${name} PRIVATE VRNN_REFERENCE_DIR="${CMAKE_CURRENT_SOURCE_DIR}/reference")
  target_compile_options(${name} PRIVATE ${VRNN_TEST_OPTIMISATION})
  # Under Clang, Debian's doctest includes <ciso646>, which has a #warning.
  target_compile_options(${name} PRIVATE $<$<CXX_COMPILER_ID:Clang>:-Wno-cpp>)
endfunction()

# vrnn_test(NAME SOURCE... [STREAM_ONLY | HEADER_ONLY])
function(vrnn_test name)
  vrnn_test_executable(${name} ${ARGN})
  add_test(NAME ${name} COMMAND ${name})
endfunction()

# The same, and again for each narrower instruction set and for OpenBLAS.
function(vrnn_test_each_backend name)
  vrnn_test(${name} ${ARGN})
  set(settings VRNN_MAX_ISA=avx2 VRNN_MAX_ISA=baseline VRNN_GEMM_BACKEND=openblas)
  if(CMAKE_CROSSCOMPILING OR NOT VRNN_TEST_EACH_BACKEND)
    set(settings "")
  endif()
  foreach(setting ${settings})
    string(REGEX REPLACE ".*=" "" suffix ${setting})
    add_test(NAME ${name}-${suffix} COMMAND ${name})
    set_tests_properties(${name}-${suffix} PROPERTIES ENVIRONMENT ${setting})
  endforeach()
endfunction()

add_library(test-main OBJECT support/main.cpp)
target_include_directories(test-main SYSTEM PRIVATE ${VRNN_DOCTEST_DIR})
target_compile_options(test-main PRIVATE -O1 $<$<CXX_COMPILER_ID:Clang>:-Wno-cpp>)
set(main $<TARGET_OBJECTS:test-main>)

# The kernels, cells and gradients in brief, for each compiler, instruction set and set of dependencies.
vrnn_test_each_backend(test-core ${main} core/parallel_test.cpp kernel/math_test.cpp kernel/gemm_test.cpp
                       kernel/prepared_weights_test.cpp kernel/bf16_test.cpp nn/language_model_test.cpp)
if(CMAKE_CROSSCOMPILING_EMULATOR)
  target_compile_definitions(test-core PRIVATE VRNN_EMULATED)
endif()
vrnn_test_each_backend(test-layers ${main} cell/cell_test.cpp cell/plan_test.cpp dropout/variational_test.cpp
                       dropout/wrappers_test.cpp io/file_test.cpp nn/recurrent_test.cpp)
vrnn_test_each_backend(test-models ${main} autodiff/operations_test.cpp infer/monte_carlo_test.cpp io/layouts_test.cpp
                       optim/optimiser_test.cpp optim/rules_test.cpp text/text_test.cpp)
vrnn_test_each_backend(test-safety ${main} autodiff/numerics_test.cpp autodiff/parameter_test.cpp
                       dropout/mask_identity_test.cpp)
vrnn_test_each_backend(test-prepared ${main} infer/prepared_test.cpp infer/stream_test.cpp)
vrnn_test(test-files ${main} io/model_file_test.cpp nn/fields_test.cpp core/resources_test.cpp)

add_library(test-plugin MODULE core/plugin.cpp)
target_link_libraries(test-plugin PRIVATE vrnn::stream)
# GCC's unique symbols would keep the library loaded.
target_compile_options(test-plugin PRIVATE -O1 -fvisibility=hidden $<$<CXX_COMPILER_ID:GNU>:-fno-gnu-unique>)
add_dependencies(test-files test-plugin)
target_compile_definitions(test-files PRIVATE VRNN_PLUGIN_PATH="$<TARGET_FILE:test-plugin>")
target_link_libraries(test-files PRIVATE ${CMAKE_DL_LIBS})

vrnn_test_each_backend(test-fast-math fast_math/fast_math_test.cpp HEADER_ONLY)
target_compile_options(test-fast-math PRIVATE -O2 -ffast-math $<$<CXX_COMPILER_ID:Clang>:-Wno-nan-infinity-disabled>)

# Without optimisation no kernel is inlined, so vectors cross between functions with different target attributes.
vrnn_test(test-debug ${main} kernel/unoptimised_test.cpp HEADER_ONLY)
target_compile_options(test-debug PRIVATE -O0)

vrnn_test(test-real-time ${main} infer/real_time.cpp support/resource_counters.cpp STREAM_ONLY)
vrnn_test(test-serving ${main} infer/serving_test.cpp support/resource_counters.cpp)
foreach(name test-real-time test-serving)
  target_link_options(${name} PRIVATE LINKER:--wrap=mmap LINKER:--wrap=pthread_mutex_lock)
endforeach()

set(models "")
set(onnx_cases "")
if(VRNN_DATA_DIR)
  set(models ${VRNN_DATA_DIR}/reference/models)
  set(onnx_cases ${CMAKE_CURRENT_BINARY_DIR}/onnx_cases.json)
  add_test(NAME convert-onnx-cases COMMAND Python3::Interpreter ${CMAKE_CURRENT_SOURCE_DIR}/reference/convert_onnx_cases.py
                                           ${VRNN_DATA_DIR}/reference/onnx_node ${onnx_cases})
  set_tests_properties(convert-onnx-cases PROPERTIES FIXTURES_SETUP onnx)
  get_directory_property(model_tests TESTS)
  list(FILTER model_tests INCLUDE REGEX ^test-models)
  set_tests_properties(${model_tests} PROPERTIES FIXTURES_REQUIRED onnx)
endif()
target_compile_definitions(test-prepared PRIVATE VRNN_MODELS_DIR="${models}")
target_compile_definitions(test-models PRIVATE VRNN_MODELS_DIR="${models}" VRNN_ONNX_CASES="${onnx_cases}")

foreach(script cell/mistakes autodiff/float_ids)
  string(REGEX REPLACE "[/_]" "-" name ${script})
  add_test(NAME ${name} COMMAND Python3::Interpreter ${CMAKE_CURRENT_SOURCE_DIR}/${script}.py ${CMAKE_CXX_COMPILER}
                                -I${PROJECT_SOURCE_DIR}/include -I${VRNN_XTENSOR_DIR} -I${VRNN_JSON_DIR})
endforeach()

if(VRNN_TEST_MPI)
  set(MPI_CXX_SKIP_MPICXX ON)
  find_package(MPI REQUIRED COMPONENTS CXX)
  vrnn_test_executable(test-mpi optim/mpi.cpp)
  target_link_libraries(test-mpi PRIVATE MPI::MPI_CXX)
  add_test(NAME test-mpi COMMAND ${MPIEXEC_EXECUTABLE} -n 2 $<TARGET_FILE:test-mpi>)
  set_tests_properties(test-mpi PROPERTIES ENVIRONMENT
      "OMPI_ALLOW_RUN_AS_ROOT=1;OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1;OMPI_MCA_rmaps_base_oversubscribe=1;OMPI_MCA_btl=self,vader")
endif()

if(VRNN_PROGRAMS)
  add_test(NAME example-custom-cell COMMAND example-custom-cell)
  add_test(NAME example-attention COMMAND example-attention)
  foreach(program lm sentiment forecast bench)
    if(TARGET vrnn-${program})
      add_test(NAME vrnn-${program} COMMAND Python3::Interpreter -B ${CMAKE_CURRENT_SOURCE_DIR}/programs/test_${program}.py)
      set_tests_properties(vrnn-${program} PROPERTIES ENVIRONMENT "PROGRAM=$<TARGET_FILE:vrnn-${program}>;VRNN_DATA_DIR=${VRNN_DATA_DIR}")
    endif()
  endforeach()
endif()

get_directory_property(all_tests TESTS)
set_tests_properties(${all_tests} PROPERTIES TIMEOUT 900)
