# What the wheel holds beside its Python files. A wheel can hold no links.
if(SKBUILD)
  set_target_properties(weft_shared PROPERTIES VERSION ${PROJECT_VERSION_MAJOR})
  set_target_properties(weft PROPERTIES INSTALL_RPATH $ORIGIN/../lib)
  set_target_properties(weft weft_shared PROPERTIES INSTALL_RPATH_USE_LINK_PATH OFF)
  install(TARGETS weft weft_shared weft_rt weft_pjrt
          RUNTIME DESTINATION weft/bin COMPONENT wheel
          LIBRARY DESTINATION weft/lib COMPONENT wheel NAMELINK_SKIP
          ARCHIVE DESTINATION weft/lib COMPONENT wheel)
  foreach(module weft_mpi weft_ucx)
    if(TARGET ${module})
      install(TARGETS ${module} DESTINATION weft/lib COMPONENT wheel)
    endif()
  endforeach()
  install(DIRECTORY ../include DESTINATION weft COMPONENT wheel)
  return()
endif()

# The package as it would be installed, made of links, so that PYTHONPATH=build/python runs it from
# this build and these sources.
set(package ${CMAKE_CURRENT_BINARY_DIR}/weft)
file(MAKE_DIRECTORY ${package})
file(GLOB modules CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} weft/*.py)
foreach(path jax_plugins ${modules})
  file(CREATE_LINK ${CMAKE_CURRENT_SOURCE_DIR}/${path} ${CMAKE_CURRENT_BINARY_DIR}/${path} SYMBOLIC)
endforeach()
file(CREATE_LINK ${PROJECT_SOURCE_DIR}/include ${package}/include SYMBOLIC)
file(CREATE_LINK ${PROJECT_BINARY_DIR} ${package}/lib SYMBOLIC)
file(CREATE_LINK ${PROJECT_BINARY_DIR} ${package}/bin SYMBOLIC)
add_custom_target(weft_python)
add_dependencies(weft_python weft weft_pjrt weft_rt)
