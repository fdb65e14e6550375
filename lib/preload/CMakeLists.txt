# libpinledger_preload.so goes into every process, shells too. So it needs no C++ runtime and no
# sanitizer's, and its dlsym is always optimised into a jump.
add_library(pinledger_preload MODULE interpose.cpp loader.cpp)
target_include_directories(pinledger_preload PRIVATE ${PROJECT_SOURCE_DIR}/lib)
target_compile_options(pinledger_preload PRIVATE -O2 -foptimize-sibling-calls -fno-exceptions
                       -fno-sanitize=all -U_GLIBCXX_ASSERTIONS)
target_link_libraries(pinledger_preload PRIVATE ${CMAKE_DL_LIBS})
target_link_options(pinledger_preload PRIVATE -fno-sanitize=all LINKER:--as-needed
                    LINKER:-Bsymbolic LINKER:-z,nodelete LINKER:-z,defs)

# It opens libpinledger.so.0 only to serve.
add_library(pinledger_hooks MODULE contexts.cpp gpu_pools.cpp hooks.cpp process.cpp server.cpp)
target_link_libraries(pinledger_hooks PRIVATE pinledger_watching)
target_link_options(pinledger_hooks PRIVATE LINKER:-z,nodelete LINKER:--exclude-libs,ALL)

# What `pinledger run --pool` puts on PYTHONPATH. It lies beside the libraries.
foreach(file sitecustomize.py _pinledger_autoinstall.py)
  configure_file(${PROJECT_SOURCE_DIR}/python/startup/${file}
                 ${PROJECT_BINARY_DIR}/lib/pinledger/python/${file} COPYONLY)
endforeach()

add_dependencies(pinledger_preload pinledger_hooks pinledger)
add_dependencies(pinledger_command pinledger_preload)
