add_test(NAME structure/source COMMAND ${CMAKE_CURRENT_LIST_DIR}/check.sh ${PROJECT_SOURCE_DIR})
add_test(NAME structure/self_test COMMAND ${CMAKE_CURRENT_LIST_DIR}/self_test.sh)
