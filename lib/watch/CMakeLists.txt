# The books of an unmodified program, for the preload's hooks and for CUPTI.
add_library(pinledger_watching STATIC piles.cpp pin_book.cpp pin_judge.cpp python.cpp watcher.cpp)
target_link_libraries(pinledger_watching PUBLIC pinledger_internals)

# libpinledger_watch.so, which the driver loads into a program under `pinledger run`.
find_path(PINLEDGER_CUPTI_INCLUDE cupti.h HINTS ${PINLEDGER_CUDA_INCLUDE}
          ${PINLEDGER_CUDA_INCLUDE}/../extras/CUPTI/include)
if(NOT TARGET pinledger_cudart OR NOT PINLEDGER_CUPTI_INCLUDE)
  if(PINLEDGER_REQUIRE_CUDA)
    message(FATAL_ERROR "The CUDA Toolkit has no cupti.h.")
  endif()
  message(NOTICE "No cupti.h was found. Left out: the library with which `pinledger run` watches "
          "processes that its preload does not reach.")
  return()
endif()

add_library(pinledger_cupti_headers INTERFACE)
target_include_directories(pinledger_cupti_headers SYSTEM INTERFACE ${PINLEDGER_CUDA_INCLUDE}
                                                                    ${PINLEDGER_CUPTI_INCLUDE})

add_library(pinledger_watch MODULE injection.cpp)
target_link_libraries(pinledger_watch PRIVATE pinledger_watching pinledger_cupti_headers)
target_link_options(pinledger_watch PRIVATE LINKER:-z,nodelete LINKER:--exclude-libs,ALL)
