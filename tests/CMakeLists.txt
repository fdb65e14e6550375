find_package(GTest CONFIG REQUIRED)
find_package(nlohmann_json CONFIG REQUIRED)
find_library(PINLEDGER_RAPIDCHECK rapidcheck REQUIRED)
include(GoogleTest)
if(NOT TARGET pinledger_command)
  message(FATAL_ERROR "The tests need PINLEDGER_BUILD_EXPORTER.")
endif()

# Tests are not timed, and this halves their build.
add_compile_options(-O0)
include_directories(${CMAKE_CURRENT_SOURCE_DIR})

# The stand-in has a folder of its own, so that only LD_LIBRARY_PATH brings it in.
set(test_driver_folder ${PROJECT_BINARY_DIR}/test_driver)
file(GLOB sources CONFIGURE_DEPENDS test_driver/*.cpp)
add_library(test_driver SHARED ${sources})
target_include_directories(test_driver PRIVATE ${PROJECT_SOURCE_DIR}/lib)
target_link_libraries(test_driver PRIVATE Threads::Threads ${CMAKE_DL_LIBS})
set_target_properties(test_driver PROPERTIES OUTPUT_NAME cuda SOVERSION 1
                                             LIBRARY_OUTPUT_DIRECTORY ${test_driver_folder})

if(TARGET pinledger_watch)
  add_library(test_cupti SHARED test_driver/cupti/cupti.cpp)
  target_link_libraries(test_cupti PRIVATE test_driver pinledger_cupti_headers)
  set_target_properties(test_cupti PROPERTIES OUTPUT_NAME cupti SOVERSION 13
                                              LIBRARY_OUTPUT_DIRECTORY ${test_driver_folder})
endif()

add_executable(puppet programs/puppet.cpp)
target_include_directories(puppet SYSTEM PRIVATE ${PINLEDGER_BOOST_INCLUDE})
add_executable(late_frees programs/late_frees.cpp)
add_executable(c_user programs/c_user.c)
add_executable(leaky_loader programs/leaky_loader.cpp)
add_executable(careless programs/careless.cpp)
foreach(program puppet late_frees c_user leaky_loader careless)
  target_link_libraries(${program} PRIVATE pinledger::pinledger Threads::Threads ${CMAKE_DL_LIBS})
endforeach()
# Reports must find lines in optimised code too.
target_compile_options(leaky_loader PRIVATE -g -O2)
target_compile_options(careless PRIVATE -g -O2)
add_executable(built_for_v1 programs/built_for_v1.cpp)
target_include_directories(built_for_v1 SYSTEM PRIVATE fixtures/v1/include)
# By its file, since linking the target would bring in today's headers.
target_link_libraries(built_for_v1 PRIVATE $<TARGET_LINKER_FILE:pinledger::pinledger>)
set_target_properties(built_for_v1 PROPERTIES BUILD_RPATH $<TARGET_FILE_DIR:pinledger::pinledger>)
add_dependencies(built_for_v1 pinledger)
add_executable(plugin_host programs/plugin_host.cpp)
target_include_directories(plugin_host PRIVATE ${PROJECT_SOURCE_DIR}/include)
target_link_libraries(plugin_host PRIVATE Threads::Threads ${CMAKE_DL_LIBS})

file(GLOB sources CONFIGURE_DEPENDS support/*.cpp)
add_library(test_support STATIC ${sources})
target_link_libraries(test_support PUBLIC pinledger_internals GTest::gmock GTest::gtest_main rt)
add_dependencies(test_support test_driver puppet late_frees plugin_host leaky_loader careless c_user)

# These need a driver. They run on the stand-in, and again as gpu.* on the real one.
file(GLOB sources CONFIGURE_DEPENDS pool/*_test.cpp driver/conformance_test.cpp)
add_executable(driver_tests ${sources})
pinledger_unite_by_folder(driver_tests)
target_link_libraries(driver_tests PRIVATE test_support ${PINLEDGER_RAPIDCHECK})

# It replaces operator new and wraps mmap, so it stands apart.
add_executable(fault_tests faults/faults.cpp faults/faults_test.cpp)
target_link_libraries(fault_tests PRIVATE test_support)
target_link_options(fault_tests PRIVATE LINKER:--wrap=mmap)

add_executable(soak programs/soak.cpp)
target_compile_options(soak PRIVATE -O2)
target_link_libraries(soak PRIVATE test_support)

file(GLOB sources CONFIGURE_DEPENDS verdicts/*.cpp)
add_executable(verdict_bench ${sources})
target_compile_options(verdict_bench PRIVATE -O1)
target_link_libraries(verdict_bench PRIVATE pinledger_internals)

add_library(fuzz_targets OBJECT fuzz/targets.cpp ../bench/csv.cpp ../bench/trace.cpp)
target_link_libraries(fuzz_targets PUBLIC pinledger_exporter)
add_library(fuzzer_entry OBJECT fuzz/fuzzer.cpp)
if(PINLEDGER_SANITIZE MATCHES fuzzer)
  add_executable(fuzzer support/temp_dir.cpp $<TARGET_OBJECTS:fuzz_targets>)
  target_link_libraries(fuzzer PRIVATE fuzzer_entry pinledger_exporter)
  target_link_options(fuzzer PRIVATE -fsanitize=fuzzer)
endif()

# Each of these groups is compiled as one file. GoogleTest costs ten seconds for each such file.
file(GLOB with_threads CONFIGURE_DEPENDS base/*_test.cpp os/*_test.cpp heap/*_test.cpp slabs/*_test.cpp
     ledger/*_test.cpp)
list(APPEND with_threads driver/abi_test.cpp) # last, since cuda.h renames calls with macros
file(GLOB with_command CONFIGURE_DEPENDS exporter/*_test.cpp)
file(GLOB with_one_thread CONFIGURE_DEPENDS profile/*_test.cpp api/*_test.cpp audit/*_test.cpp
     project/*_test.cpp bench/*_test.cpp fuzz/*_test.cpp ../bench/trace_names.cpp verdicts/habits.cpp
     verdicts/simulated_pool.cpp)
if(PINLEDGER_SANITIZE MATCHES thread)
  # TSan can find nothing in a test with one thread, and makes these slow.
  set(with_one_thread "")
  set(not_under_tsan *Leanness*:Recorder.*:*LargeBlocksReserveWithin*:*OneCopyCovers*:*ThousandsAreOnTheBooks*)
endif()
add_executable(host_tests ${with_threads} ${with_command} ${with_one_thread})
set_target_properties(host_tests PROPERTIES UNITY_BUILD_MODE GROUP)
foreach(group with_threads with_command with_one_thread)
  set_source_files_properties(${${group}} PROPERTIES UNITY_GROUP ${group})
endforeach()
target_link_libraries(host_tests PRIVATE test_support fuzz_targets nlohmann_json::nlohmann_json
                                         $<TARGET_NAME_IF_EXISTS:pinledger_cudart>)
target_compile_definitions(host_tests PRIVATE PINLEDGER_SOURCE_DIR="${PROJECT_SOURCE_DIR}")
add_dependencies(host_tests pinledger_command built_for_v1)
if(TARGET test_cupti)
  add_dependencies(host_tests test_cupti)
endif()

set(on_stand_in ENVIRONMENT LD_LIBRARY_PATH=${test_driver_folder})
set(discovery DISCOVERY_MODE PRE_TEST DISCOVERY_TIMEOUT 60 NO_PRETTY_VALUES)
gtest_discover_tests(host_tests ${discovery} TEST_FILTER -${not_under_tsan}
                     PROPERTIES TIMEOUT 900 ${on_stand_in})
# These allocate terabytes in all, and touch none of it. ASan would spend minutes on marking each
# block as in or out of bounds, so that alone is switched off for them.
set(untouched SimulatedGrowth.*:Sampling.AThreadThatWasHeldBack*)
gtest_discover_tests(driver_tests ${discovery} TEST_FILTER ${untouched}
                     PROPERTIES TIMEOUT 900 ${on_stand_in} ENVIRONMENT_MODIFICATION
                     ASAN_OPTIONS=path_list_append:allow_user_poisoning=0)
gtest_discover_tests(driver_tests ${discovery} TEST_FILTER -${untouched}:${not_under_tsan}
                     PROPERTIES TIMEOUT 900 ${on_stand_in})
gtest_discover_tests(driver_tests ${discovery} TEST_PREFIX gpu. TEST_FILTER -*Simulated*
                     PROPERTIES TIMEOUT 300 LABELS gpu RESOURCE_LOCK gpu)
# These fork and then start threads, which TSan can't follow.
# Failing each heap allocation takes a minute for a backing, and three under ASan. So each backing
# has that done in one preset.
set(under_asan *EachHeapAllocation/auto)
set(in_release *EachHeapAllocation/host_alloc:*EachHeapAllocation/vmm)
if(PINLEDGER_SANITIZE MATCHES address)
  gtest_discover_tests(fault_tests ${discovery} TEST_FILTER -${in_release}
                       PROPERTIES TIMEOUT 900 COST 200 ${on_stand_in})
elseif(NOT PINLEDGER_SANITIZE)
  gtest_discover_tests(fault_tests ${discovery} TEST_FILTER -${under_asan}:${in_release}
                       PROPERTIES TIMEOUT 900 ${on_stand_in})
  gtest_discover_tests(fault_tests ${discovery} TEST_FILTER ${in_release}
                       PROPERTIES TIMEOUT 900 LABELS long ${on_stand_in})
endif()
add_test(NAME Soak.EndsWithTheKernelsFigure COMMAND soak 2e6 8 copies)
set_tests_properties(Soak.EndsWithTheKernelsFigure PROPERTIES TIMEOUT 900 ${on_stand_in})
# It has one thread, and its targets are shares of many runs, which a sanitizer makes too slow.
if(NOT PINLEDGER_SANITIZE)
  add_test(NAME Verdicts.NameLeaksAndSpareHealthyPrograms COMMAND verdict_bench 16)
endif()
add_test(NAME CApi.WorksFromC COMMAND c_user)

if(TARGET pinledger_demo)
  add_test(NAME Demo.TheLedgerAgreesWithTheKernel
           COMMAND ${PROJECT_SOURCE_DIR}/examples/run_demo $<TARGET_FILE_DIR:pinledger_demo>)
  set_tests_properties(Demo.TheLedgerAgreesWithTheKernel PROPERTIES TIMEOUT 300)
endif()

add_subdirectory(adapters)
add_subdirectory(preload)
add_subdirectory(python)
add_subdirectory(install)
