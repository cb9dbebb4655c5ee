if(NOT ANE_TRAIN_COMMAND)
  return()
endif()

# This is an object library so that the tests can link the same command to a stand-in framework.
file(GLOB_RECURSE cli_sources CONFIGURE_DEPENDS *.c)
add_library(ane_train_cli OBJECT ${cli_sources})
ane_configure_strict(ane_train_cli)
target_include_directories(ane_train_cli PRIVATE ${PROJECT_SOURCE_DIR} ${PROJECT_SOURCE_DIR}/include)
target_include_directories(ane_train_cli SYSTEM PRIVATE ${ANE_DEPENDENCY_INCLUDES})

add_executable(ane-train $<TARGET_OBJECTS:ane_train_cli>)
ane_configure(ane-train)
set_target_properties(ane-train PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
target_link_libraries(ane-train PRIVATE ane_train ${ANE_DEPENDENCY_LIBRARIES})
