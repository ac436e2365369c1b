# Each way of getting Weft, tried by a C and a C++ program outside the checkout.
foreach(way prefix deb git)
  if(WEFT_SANITIZE)
    weft_skip_test(install_${way} "a sanitized build is not for installing")
  else()
    weft_add_test(install_${way} ${CMAKE_CURRENT_SOURCE_DIR}/install.sh ${way} ${PROJECT_SOURCE_DIR}
                  ${PROJECT_BINARY_DIR})
  endif()
endforeach()
set_tests_properties(install_deb install_git PROPERTIES LABELS packages) # for ./dev packages
