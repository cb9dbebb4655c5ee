# The data-parallel example, where there is an MPI. The library itself never needs one.
if(NOT CMAKE_CROSSCOMPILING)
  find_package(MPI QUIET COMPONENTS C)
endif()
if(MPI_C_FOUND)
  ane_add_example(data_parallel_mpi)
  target_link_libraries(data_parallel_mpi PRIVATE MPI::MPI_C)
endif()
