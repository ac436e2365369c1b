# `cmake --install`, find_package(weft), pkg-config, and the Debian package.
include(CMakePackageConfigHelpers)

# The command finds the MPI and UCX modules through its run path.
file(RELATIVE_PATH bin_to_lib ${CMAKE_INSTALL_FULL_BINDIR} ${CMAKE_INSTALL_FULL_LIBDIR})
set_target_properties(weft PROPERTIES INSTALL_RPATH $ORIGIN/${bin_to_lib} EXPORT_NAME command)
set_target_properties(weft weft_shared PROPERTIES INSTALL_RPATH_USE_LINK_PATH ON)
add_executable(weft::command ALIAS weft)
install(TARGETS weft EXPORT weft)
foreach(module weft_mpi weft_ucx)
  if(TARGET ${module})
    install(TARGETS ${module} DESTINATION ${CMAKE_INSTALL_LIBDIR})
  endif()
endforeach()
install(DIRECTORY include/weft TYPE INCLUDE)
install(FILES LICENSE DESTINATION ${CMAKE_INSTALL_DATAROOTDIR}/doc/weft)

set(package_dir ${CMAKE_INSTALL_LIBDIR}/cmake/weft)
install(EXPORT weft NAMESPACE weft:: FILE weft-config.cmake DESTINATION ${package_dir})
write_basic_package_version_file(weft-config-version.cmake COMPATIBILITY SameMajorVersion)
install(FILES ${PROJECT_BINARY_DIR}/weft-config-version.cmake DESTINATION ${package_dir})

# Paths are relative to the file, so that the prefix can be chosen when installing.
file(RELATIVE_PATH lib_to_include ${CMAKE_INSTALL_FULL_LIBDIR} ${CMAKE_INSTALL_FULL_INCLUDEDIR})
set(private_libraries ${llvm_libraries} ${system_libraries})
list(TRANSFORM private_libraries PREPEND -l REGEX "^[a-z]")
list(JOIN private_libraries " " private_libraries)
configure_file(cmake/weft.pc.in weft.pc @ONLY)
install(FILES ${PROJECT_BINARY_DIR}/weft.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)

if(PROJECT_IS_TOP_LEVEL)
  set(CPACK_GENERATOR DEB)
  set(CPACK_PACKAGE_CONTACT "The Weft authors")
  set(CPACK_STRIP_FILES ON)
  set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
  set(CPACK_DEBIAN_PACKAGE_SECTION devel)
  set(CPACK_DEBIAN_PACKAGE_DESCRIPTION "The C library, its headers, and the weft command.")
  set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
  set(CPACK_DEBIAN_PACKAGE_GENERATE_SHLIBS ON) # which also runs ldconfig on installing
  include(CPack)
endif()
