# Each example is a whole program that uses the public header only. The tests run them all.
if(NOT ANE_TRAIN_EXAMPLES)
  return()
endif()

function(ane_add_example name)
  add_executable(${name} ${name}.c)
  ane_configure_strict(${name})
  target_link_libraries(${name} PRIVATE ane_train::ane_train m)
endfunction()

file(GLOB sources CONFIGURE_DEPENDS *.c)
list(FILTER sources EXCLUDE REGEX "_mpi\\.c$")
foreach(source ${sources})
  get_filename_component(name ${source} NAME_WE)
  ane_add_example(${name})
endforeach()
include(mpi.cmake OPTIONAL)
