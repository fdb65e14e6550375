# The tests build these elsewhere. This gives clang-tidy their flags.
add_library(install_users OBJECT EXCLUDE_FROM_ALL user.c user.cpp)
target_link_libraries(install_users PRIVATE pinledger::pinledger)

if(NOT TARGET pinledger_python OR NOT PINLEDGER_INSTALL)
  return()
endif()

foreach(name test_prefix test_subproject test_wheel)
  add_pytest(Install.${name} ${CMAKE_CURRENT_SOURCE_DIR}/${name}.py)
  set_tests_properties(Install.${name} PROPERTIES LABELS install)
endforeach()
