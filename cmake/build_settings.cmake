# How everything in this project is compiled. None of it reaches a project that includes this one.
if(NOT CMAKE_SYSTEM_NAME STREQUAL "Linux")
  message(FATAL_ERROR "pinledger runs on Linux only.")
endif()

if(PROJECT_IS_TOP_LEVEL)
  if(NOT CMAKE_BUILD_TYPE AND NOT CMAKE_CONFIGURATION_TYPES)
    set(CMAKE_BUILD_TYPE Release CACHE STRING "" FORCE)
  endif()
  set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
  set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
  set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)
  # So that a build folder still works after it is moved or copied to another machine.
  set(CMAKE_BUILD_RPATH_USE_ORIGIN ON)
endif()

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_VISIBILITY_INLINES_HIDDEN ON)

add_compile_options(-Wall -Wextra -Wpedantic -Wconversion -Wshadow)
if(PINLEDGER_WARNINGS_AS_ERRORS)
  add_compile_options(-Werror)
endif()
if(PINLEDGER_SANITIZE)
  add_compile_options(-fsanitize=${PINLEDGER_SANITIZE} -fno-sanitize-recover=all
                      -fno-omit-frame-pointer -D_GLIBCXX_ASSERTIONS)
  add_link_options(-fsanitize=${PINLEDGER_SANITIZE})
endif()

find_package(Threads REQUIRED)

# The presets set CMAKE_UNITY_BUILD, which compiles a target's files as one and so parses the
# system's headers once. No fixed batch size: a new file would change which others meet.
set(CMAKE_UNITY_BUILD_BATCH_SIZE 0)

# For a large target: in a unity build, each of its folders is compiled as one file.
function(pinledger_unite_by_folder target)
  set_target_properties(${target} PROPERTIES UNITY_BUILD_MODE GROUP)
  get_target_property(sources ${target} SOURCES)
  foreach(source ${sources})
    cmake_path(GET source PARENT_PATH folder)
    cmake_path(GET folder FILENAME name)
    set_source_files_properties(${source} PROPERTIES UNITY_GROUP "${name}")
  endforeach()
endfunction()
