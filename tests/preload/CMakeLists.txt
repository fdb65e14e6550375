# One source, which finds the driver at run time or is linked to it.
foreach(program unmodified unmodified_linked)
  add_executable(${program} unmodified.cpp)
  target_include_directories(${program} PRIVATE ${PROJECT_SOURCE_DIR}/lib
                                                ${PROJECT_SOURCE_DIR}/include)
  target_compile_options(${program} PRIVATE -g)
  target_link_libraries(${program} PRIVATE Threads::Threads ${CMAKE_DL_LIBS})
endforeach()
target_compile_definitions(unmodified_linked PRIVATE LINKED_TO_THE_DRIVER)
target_link_libraries(unmodified_linked PRIVATE test_driver)
# So that only LD_LIBRARY_PATH brings the stand-in in.
set_target_properties(unmodified_linked PROPERTIES SKIP_BUILD_RPATH ON)

add_library(test_neighbour MODULE neighbour.c)
target_compile_options(test_neighbour PRIVATE -O2 -fno-sanitize=all -Wno-pedantic)
target_link_options(test_neighbour PRIVATE -fno-sanitize=all)
target_link_libraries(test_neighbour PRIVATE ${CMAKE_DL_LIBS})

add_executable(preload_tests preload_test.cpp verdict_test.cpp)
target_link_libraries(preload_tests PRIVATE test_support pinledger_watching)
add_dependencies(preload_tests pinledger_command unmodified unmodified_linked test_neighbour)
if(TARGET test_cupti)
  add_dependencies(preload_tests test_cupti)
endif()
gtest_discover_tests(preload_tests ${discovery} PROPERTIES TIMEOUT 300 ${on_stand_in})
gtest_discover_tests(preload_tests ${discovery} TEST_PREFIX gpu. TEST_FILTER Preload*:Each/Preload*
                     PROPERTIES TIMEOUT 300 LABELS gpu RESOURCE_LOCK gpu)
