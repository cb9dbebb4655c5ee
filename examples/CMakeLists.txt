# Each example is a whole program that uses the public header only. The tests run them all.
if(NOT ANE_TRAIN_EXAMPLES)
  return()
endif()

function(ane_add_example name)
  add_executable(${name} ${name}.c)
  ane_configure_strict(${name})
  target_link_libraries(${name} PRIVATE ane_train::ane_train m)
endfunction()

foreach(name mnist_mlp mnist_loop recompile_per_update gradient_step custom_loss autoencoder
        adversarial fine_tune cnn gpt)
  ane_add_example(${name})
endforeach()
include(mpi.cmake OPTIONAL)
