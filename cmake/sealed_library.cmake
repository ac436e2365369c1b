# A static library of another target's objects, in which only the symbols that match `pattern` are
# global, so that none of ours can clash with a user's. AddressSanitizer's one flag must stay shared,
# or it registers every global twice.
function(weft_sealed_library target objects pattern)
  add_library(${target} STATIC)
  set_target_properties(${target} PROPERTIES LINKER_LANGUAGE C)
  weft_add_sealed_member(${target} ${objects} ${pattern})
endfunction()

# One more member, which only a program that refers to it links.
function(weft_add_sealed_member target objects pattern)
  set(sealed ${CMAKE_CURRENT_BINARY_DIR}/CMakeFiles/${objects}.o)
  add_custom_command(
    OUTPUT ${sealed}
    COMMAND ${CMAKE_LINKER} -r -o ${sealed} $<TARGET_OBJECTS:${objects}>
    COMMAND ${CMAKE_OBJCOPY} --wildcard --keep-global-symbol=${pattern}
            --keep-global-symbol=___asan_globals_registered ${sealed}
    DEPENDS ${objects} $<TARGET_OBJECTS:${objects}>
    COMMAND_EXPAND_LISTS VERBATIM)
  target_sources(${target} PRIVATE ${sealed})
endfunction()

# Makes a library lib`file_name`, which users link as weft::`name`, installed or not.
function(weft_publish target file_name name)
  add_library(weft::${name} ALIAS ${target})
  set_target_properties(${target} PROPERTIES OUTPUT_NAME ${file_name} EXPORT_NAME ${name})
  target_include_directories(${target} INTERFACE $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>
                                                 $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>)
  install(TARGETS ${target} EXPORT weft)
endfunction()
