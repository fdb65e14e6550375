# A library of its own, so that libpinledger needs no prometheus-cpp.
add_library(pinledger_prometheus SHARED collector.cpp)
add_library(pinledger::prometheus ALIAS pinledger_prometheus)
target_link_libraries(pinledger_prometheus PUBLIC prometheus-cpp::core PRIVATE pinledger_exporter)
target_include_directories(
  pinledger_prometheus PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>
                              $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>)
set(exports ${CMAKE_CURRENT_SOURCE_DIR}/exports.map)
set_target_properties(pinledger_prometheus PROPERTIES VERSION ${PROJECT_VERSION} SOVERSION 0
                                                      EXPORT_NAME prometheus LINK_DEPENDS ${exports})
target_link_options(pinledger_prometheus PRIVATE LINKER:-z,nodelete LINKER:--as-needed
                    LINKER:--version-script=${exports})
