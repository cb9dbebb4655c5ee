# Open MPI keeps memory until exit, so this test is left out under the sanitizers.
if(TARGET data_parallel_mpi AND MPIEXEC_EXECUTABLE AND NOT ANE_TRAIN_SANITIZE)
  add_executable(test_mpi_data_parallel ${CMAKE_CURRENT_LIST_DIR}/data_parallel.c)
  ane_configure(test_mpi_data_parallel)
  target_link_libraries(test_mpi_data_parallel PRIVATE test_support)
  target_compile_definitions(test_mpi_data_parallel PRIVATE MPIEXEC="${MPIEXEC_EXECUTABLE}"
                             EXAMPLE="$<TARGET_FILE:data_parallel_mpi>")
  add_dependencies(test_mpi_data_parallel data_parallel_mpi)
  add_test(NAME mpi/data_parallel COMMAND test_mpi_data_parallel)
endif()
