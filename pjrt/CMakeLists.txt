# The PJRT plugin, which finds libweft beside itself.
file(GLOB sources CONFIGURE_DEPENDS *.c)
add_library(weft_pjrt MODULE ${sources})
target_include_directories(weft_pjrt PRIVATE ${PROJECT_SOURCE_DIR})
target_link_libraries(weft_pjrt PRIVATE weft_shared -pthread)
set_target_properties(weft_pjrt PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}
                      INSTALL_RPATH $ORIGIN)
install(TARGETS weft_pjrt DESTINATION ${CMAKE_INSTALL_LIBDIR})
