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
# This benchmark is a program of the same kind, and is built on request.
add_executable(small_models EXCLUDE_FROM_ALL ../bench/small_models.c)
ane_configure_strict(small_models)
target_link_libraries(small_models PRIVATE ane_train::ane_train)
include(mpi.cmake OPTIONAL)
