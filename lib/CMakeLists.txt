find_path(PINLEDGER_BOOST_INCLUDE boost/interprocess/mapped_region.hpp HINTS ${BOOST_ROOT}
          ${Boost_ROOT} PATH_SUFFIXES include)
if(NOT PINLEDGER_BOOST_INCLUDE)
  message(FATAL_ERROR "pinledger needs the Boost headers (libboost-dev), or BOOST_ROOT set to them.")
endif()

# The layers, lowest first. Each includes only those before it.
set(sources "")
foreach(layer base os heap driver backing stream slabs profile ledger pool api)
  file(GLOB layer_sources CONFIGURE_DEPENDS ${layer}/*.cpp)
  list(APPEND sources ${layer_sources})
endforeach()

add_library(pinledger_objects OBJECT ${sources})
target_include_directories(pinledger_objects PUBLIC ${PROJECT_SOURCE_DIR}/include
                                                    ${CMAKE_CURRENT_SOURCE_DIR})
target_include_directories(pinledger_objects SYSTEM PUBLIC ${PINLEDGER_BOOST_INCLUDE})
target_compile_definitions(pinledger_objects PUBLIC PINLEDGER_VERSION="${PROJECT_VERSION}")
target_compile_options(pinledger_objects PRIVATE -fno-semantic-interposition)
target_link_libraries(pinledger_objects PUBLIC Threads::Threads ${CMAKE_DL_LIBS})
pinledger_unite_by_folder(pinledger_objects)
# For users too: it builds in a third of the time, and the benchmarks must time the code they get.
if(NOT DEFINED CMAKE_UNITY_BUILD)
  set_target_properties(pinledger_objects PROPERTIES UNITY_BUILD ON)
endif()

# For the exporter and the tests, which reach below the API. Only this has the audit, so the
# allocator can't call it.
file(GLOB audit_sources CONFIGURE_DEPENDS audit/*.cpp)
add_library(pinledger_internals STATIC EXCLUDE_FROM_ALL ${audit_sources})
target_link_libraries(pinledger_internals PUBLIC pinledger_objects)

add_library(pinledger SHARED)
add_library(pinledger::pinledger ALIAS pinledger)
target_link_libraries(pinledger PRIVATE pinledger_objects)
set(public_headers $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>
                   $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>)
target_include_directories(pinledger PUBLIC ${public_headers})
# The condition lets a project that has only C use it.
target_compile_features(pinledger INTERFACE $<$<BOOL:$<CXX_COMPILER_ID>>:cxx_std_20>)
set(exports ${CMAKE_CURRENT_SOURCE_DIR}/exports.map)
set_target_properties(pinledger PROPERTIES VERSION ${PROJECT_VERSION} SOVERSION 0
                                           LINK_DEPENDS ${exports})
# nodelete: dlclose must not unmap the code of our threads, exit handlers and graph callbacks.
target_link_options(pinledger PRIVATE LINKER:-z,nodelete LINKER:--version-script=${exports})

# The same library for the C headers, which leaves its user's C++ standard alone.
add_library(pinledger_c INTERFACE)
add_library(pinledger::c ALIAS pinledger_c)
set_target_properties(pinledger_c PROPERTIES EXPORT_NAME c)
target_link_libraries(pinledger_c INTERFACE $<LINK_ONLY:pinledger>)
target_include_directories(pinledger_c INTERFACE ${public_headers})

add_library(pinledger_cuda_drop_in INTERFACE)
add_library(pinledger::cuda_drop_in ALIAS pinledger_cuda_drop_in)
set_target_properties(pinledger_cuda_drop_in PROPERTIES EXPORT_NAME cuda_drop_in)
target_link_libraries(pinledger_cuda_drop_in INTERFACE pinledger_c)
target_compile_options(
  pinledger_cuda_drop_in
  INTERFACE "$<$<COMPILE_LANGUAGE:C,CXX,CUDA>:SHELL:-include pinledger/cuda_drop_in.h>")
