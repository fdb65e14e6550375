# Defines pinledger_cudart if the CUDA Toolkit is there. The examples, tests and benchmarks use its
# headers and its runtime, but no compiler, so a partial install will do.
include_guard(GLOBAL)
find_program(PINLEDGER_NVCC nvcc)
if(PINLEDGER_NVCC)
  file(REAL_PATH ${PINLEDGER_NVCC} nvcc_path)
  cmake_path(GET nvcc_path PARENT_PATH nvcc_folder)
  cmake_path(GET nvcc_folder PARENT_PATH nvcc_root)
endif()
set(cuda_roots ${CUDAToolkit_ROOT} $ENV{CUDA_HOME} $ENV{CUDA_PATH} ${nvcc_root} /usr/local/cuda)
set(cuda_target targets/${CMAKE_SYSTEM_PROCESSOR}-linux)
find_path(PINLEDGER_CUDA_INCLUDE cuda_runtime_api.h HINTS ${cuda_roots}
          PATH_SUFFIXES include ${cuda_target}/include)
find_library(PINLEDGER_CUDART libcudart_static.a HINTS ${cuda_roots}
             PATH_SUFFIXES lib64 lib ${cuda_target}/lib)

if(PINLEDGER_CUDA_INCLUDE AND PINLEDGER_CUDART)
  file(STRINGS ${PINLEDGER_CUDA_INCLUDE}/cuda_runtime_api.h cudart_version
       REGEX "^#define CUDART_VERSION")
  string(REGEX MATCH "[0-9]+" cudart_version "${cudart_version}")
endif()

if(cudart_version GREATER_EQUAL 12020 AND NOT PINLEDGER_WITHOUT_CUDA)
  add_library(pinledger_cudart INTERFACE)
  target_include_directories(pinledger_cudart SYSTEM INTERFACE ${PINLEDGER_CUDA_INCLUDE})
  target_link_libraries(pinledger_cudart INTERFACE ${PINLEDGER_CUDART} Threads::Threads
                                                   ${CMAKE_DL_LIBS} rt)
  target_compile_definitions(pinledger_cudart INTERFACE PINLEDGER_HAVE_CUDA)
elseif(PINLEDGER_REQUIRE_CUDA)
  message(FATAL_ERROR "No CUDA Toolkit 12.2 or later was found. Set CUDA_HOME to it.")
else()
  message(NOTICE "No CUDA Toolkit 12.2 or later was found (set CUDA_HOME to it). Left out: the "
          "demo's GPU copies, the CUDA examples, the GPU benchmarks and the tests that need CUDA's "
          "headers. The library and the metrics are whole.")
endif()
