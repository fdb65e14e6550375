# The package's compiled parts. A wheel gets its Python files from pyproject.toml; a build of the
# tests lays the whole package out in build/python instead.
Python_add_library(pinledger_python MODULE WITH_SOABI native/block.cpp native/errors.cpp
                   native/frames.c native/module.cpp native/region.cpp)
target_link_libraries(pinledger_python PRIVATE pinledger::pinledger)
set(package ${CMAKE_CURRENT_BINARY_DIR}/pinledger)
set_target_properties(
  pinledger_python PROPERTIES OUTPUT_NAME _native LIBRARY_OUTPUT_DIRECTORY ${package}
                              C_VISIBILITY_PRESET hidden INSTALL_RPATH $ORIGIN)
# A RUNPATH would hide the interpreter's RPATH. Under conda that loads the system's older libstdc++,
# and a later `import torch` fails.
target_link_options(pinledger_python PRIVATE LINKER:--disable-new-dtags)

if(SKBUILD)
  install(TARGETS pinledger_python DESTINATION pinledger)
  # Under its SONAME, so that the loader gives a process one copy, whoever asks first.
  install(PROGRAMS $<TARGET_FILE:pinledger> DESTINATION pinledger
          RENAME $<TARGET_SONAME_FILE_NAME:pinledger>)
  install(DIRECTORY ${PROJECT_SOURCE_DIR}/include DESTINATION pinledger)
  install(FILES startup/pinledger.pth startup/_pinledger_autoinstall.py DESTINATION .)
else()
  file(MAKE_DIRECTORY ${package})
  file(GLOB parts CONFIGURE_DEPENDS pinledger/*.py pinledger/torch_adapter)
  foreach(part ${parts} ${PROJECT_SOURCE_DIR}/include)
    cmake_path(GET part FILENAME name)
    file(CREATE_LINK ${part} ${package}/${name} SYMBOLIC)
  endforeach()
  add_custom_command(TARGET pinledger_python POST_BUILD
                     COMMAND ${CMAKE_COMMAND} -E create_symlink $<TARGET_FILE:pinledger>
                             ${package}/$<TARGET_SONAME_FILE_NAME:pinledger>)
endif()
