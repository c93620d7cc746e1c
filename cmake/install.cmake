include(CMakePackageConfigHelpers)

set(config_dir ${CMAKE_INSTALL_DATADIR}/cmake/vrnn)
set(pkgconfig_dir ${CMAKE_INSTALL_DATADIR}/pkgconfig)

install(DIRECTORY include/vrnn TYPE INCLUDE)
install(FILES LICENSE TYPE DOC)
install(TARGETS vrnn vrnn_stream EXPORT vrnn-targets)
install(EXPORT vrnn-targets NAMESPACE vrnn:: DESTINATION ${config_dir})

configure_file(cmake/vrnn-config.cmake.in vrnn-config.cmake @ONLY)
write_basic_package_version_file(vrnn-config-version.cmake COMPATIBILITY SameMinorVersion ARCH_INDEPENDENT)
install(FILES ${PROJECT_BINARY_DIR}/vrnn-config.cmake ${PROJECT_BINARY_DIR}/vrnn-config-version.cmake cmake/dependencies.cmake
              cmake/precompiled.cmake cmake/precompiled.cpp
        DESTINATION ${config_dir})

cmake_path(RELATIVE_PATH CMAKE_INSTALL_FULL_INCLUDEDIR BASE_DIRECTORY ${CMAKE_INSTALL_FULL_DATADIR}/pkgconfig
           OUTPUT_VARIABLE include_from_pkgconfig)
configure_file(cmake/vrnn.pc.in vrnn.pc @ONLY)
install(FILES ${PROJECT_BINARY_DIR}/vrnn.pc DESTINATION ${pkgconfig_dir})

if(PROJECT_IS_TOP_LEVEL)
  set(CPACK_GENERATOR TGZ)
  include(CPack)
endif()
