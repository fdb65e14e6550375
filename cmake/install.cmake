# What `cmake --install` installs. The result can be moved to another prefix.
include(CMakePackageConfigHelpers)

set(package_folder ${CMAKE_INSTALL_LIBDIR}/cmake/pinledger)
set(data_folder ${CMAKE_INSTALL_DATADIR}/pinledger)

install(TARGETS pinledger pinledger_c pinledger_cuda_drop_in EXPORT pinledger-targets)
install(EXPORT pinledger-targets NAMESPACE pinledger:: DESTINATION ${package_folder})
install(DIRECTORY ${PROJECT_SOURCE_DIR}/include/ TYPE INCLUDE)
install(FILES ${PROJECT_SOURCE_DIR}/LICENSE DESTINATION ${CMAKE_INSTALL_DATADIR}/doc/pinledger)

write_basic_package_version_file(pinledger-config-version.cmake COMPATIBILITY SameMajorVersion)
install(FILES ${CMAKE_CURRENT_LIST_DIR}/pinledger-config.cmake
              ${PROJECT_BINARY_DIR}/pinledger-config-version.cmake DESTINATION ${package_folder})

set(pc_folder ${CMAKE_INSTALL_FULL_LIBDIR}/pkgconfig)
file(RELATIVE_PATH pc_to_headers ${pc_folder} ${CMAKE_INSTALL_FULL_INCLUDEDIR})
configure_file(${CMAKE_CURRENT_LIST_DIR}/pinledger.pc.in pinledger.pc @ONLY)
install(FILES ${PROJECT_BINARY_DIR}/pinledger.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)

if(NOT TARGET pinledger_command)
  return()
endif()

install(TARGETS pinledger_command)
install(TARGETS pinledger_preload pinledger_hooks LIBRARY DESTINATION ${CMAKE_INSTALL_LIBDIR})
install(DIRECTORY ${PROJECT_BINARY_DIR}/lib/pinledger DESTINATION ${CMAKE_INSTALL_LIBDIR}
        PATTERN __pycache__ EXCLUDE)
if(TARGET pinledger_watch)
  install(TARGETS pinledger_watch LIBRARY DESTINATION ${CMAKE_INSTALL_LIBDIR})
endif()
install(TARGETS pinledger_prometheus EXPORT pinledger-prometheus-targets)
install(EXPORT pinledger-prometheus-targets NAMESPACE pinledger:: DESTINATION ${package_folder})

set(dashboards ${PROJECT_SOURCE_DIR}/dashboards)
install(DIRECTORY ${dashboards}/chart/dashboards DESTINATION ${data_folder})
install(FILES ${dashboards}/prometheus/pinledger.rules.yml DESTINATION ${data_folder}/rules)
# The unit names /usr/bin/pinledger, so only the package has it.
install(FILES ${dashboards}/systemd/pinledger.service DESTINATION lib/systemd/system
        COMPONENT package_only EXCLUDE_FROM_ALL)
