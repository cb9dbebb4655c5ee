add_dependencies(test_datasets_fetch ane-train)
