add_dependencies(test_cpu_blas ane-train)
