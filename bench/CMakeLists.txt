find_package(benchmark CONFIG REQUIRED)
find_package(CLI11 CONFIG REQUIRED)
find_package(fmt CONFIG REQUIRED)

file(GLOB sources CONFIGURE_DEPENDS *.cpp)
if(TARGET pinledger_cudart)
  file(GLOB gpu_sources CONFIGURE_DEPENDS gpu/*.cpp)
endif()
add_executable(pinledger_bench ${sources} ${gpu_sources})
# The allocators stay apart from the loops that time them, so that none is inlined there.
set_source_files_properties(subjects.cpp gpu/subjects.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
# This file times nothing, and optimising CLI11 would be most of the build.
set_source_files_properties(main.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON COMPILE_OPTIONS -O0)
target_include_directories(pinledger_bench PRIVATE ${PROJECT_SOURCE_DIR})
target_include_directories(pinledger_bench SYSTEM PRIVATE ${PINLEDGER_BOOST_INCLUDE})
# Through the shared library, as users call it.
target_link_libraries(pinledger_bench PRIVATE pinledger::pinledger benchmark::benchmark CLI11::CLI11
                      fmt::fmt ${CMAKE_DL_LIBS} $<TARGET_NAME_IF_EXISTS:pinledger_cudart>)
