find_package(prometheus-cpp CONFIG REQUIRED)
find_package(CLI11 CONFIG REQUIRED)
find_package(fmt CONFIG REQUIRED)
find_package(nlohmann_json CONFIG REQUIRED)
find_library(PINLEDGER_LIBDW dw REQUIRED)

file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_library(pinledger_exporter STATIC ${sources})
target_include_directories(pinledger_exporter PUBLIC ${PROJECT_SOURCE_DIR})
target_link_libraries(pinledger_exporter PUBLIC pinledger_internals prometheus-cpp::core
                                                prometheus-cpp::pull)

file(GLOB sources CONFIGURE_DEPENDS command/*.cpp)
add_executable(pinledger_command ${sources})
set_target_properties(pinledger_command PROPERTIES OUTPUT_NAME pinledger)
# It only parses options and formats reports. Optimising CLI11 further doubles the time to build it.
if(PINLEDGER_SANITIZE)
  target_compile_options(pinledger_command PRIVATE -O0)
else()
  target_compile_options(pinledger_command PRIVATE $<$<CONFIG:Release>:-Og>)
endif()
target_link_libraries(pinledger_command PRIVATE pinledger_exporter CLI11::CLI11 fmt::fmt
                                                nlohmann_json::nlohmann_json ${PINLEDGER_LIBDW})

add_subdirectory(embedded)

include(${PROJECT_SOURCE_DIR}/cmake/cuda_toolkit.cmake)
add_subdirectory(${PROJECT_SOURCE_DIR}/lib/watch watch)
if(TARGET pinledger_watch)
  add_dependencies(pinledger_command pinledger_watch)
endif()
