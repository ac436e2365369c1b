# The library as its users meet it: through the public headers and the exported symbols alone.
set(compile ${CMAKE_C_COMPILER} -std=c17 -I${PROJECT_SOURCE_DIR}/include)
if(WEFT_SANITIZE)
  list(APPEND compile -fsanitize=${WEFT_SANITIZE})
endif()
set(here ${CMAKE_CURRENT_SOURCE_DIR})

weft_add_test(snippets ${here}/snippets.sh ${PROJECT_SOURCE_DIR} ${PROJECT_BINARY_DIR} ${compile})
if(WEFT_SANITIZE)
  foreach(name headers exports interface ctypes)
    weft_skip_test(${name} "it is for a build without sanitizers")
  endforeach()
  return()
endif()

weft_add_test(headers ${here}/headers.sh ${PROJECT_SOURCE_DIR}/include ${CMAKE_C_COMPILER} c++)
weft_add_test(exports ${here}/exports.sh ${PROJECT_SOURCE_DIR}/include $<TARGET_FILE:weft_shared>
              $<TARGET_FILE:weft_static>)
weft_add_test(interface python3 ${here}/interface.py check ${PROJECT_SOURCE_DIR}/include c++)
weft_add_test(ctypes python3 ${here}/from_ctypes.py $<TARGET_FILE:weft_shared>)
