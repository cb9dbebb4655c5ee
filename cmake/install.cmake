# What `cmake --install` puts in place. Nothing in it names the prefix, so the tree can be moved.
include(GNUInstallDirs)
include(CMakePackageConfigHelpers)
set(generated ${PROJECT_BINARY_DIR}/generated)

set_target_properties(ane_train PROPERTIES EXPORT_NAME static)
set_target_properties(ane_train_shared PROPERTIES EXPORT_NAME ane_train)
install(TARGETS ane_train ane_train_shared EXPORT ane_train
        INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
install(DIRECTORY ${PROJECT_SOURCE_DIR}/include/ TYPE INCLUDE
        FILES_MATCHING PATTERN *.h PATTERN module.modulemap)

set(package_folder ${CMAKE_INSTALL_LIBDIR}/cmake/ane_train)
install(EXPORT ane_train NAMESPACE ane_train:: FILE ane_train-targets.cmake
        DESTINATION ${package_folder})
write_basic_package_version_file(${generated}/ane_train-config-version.cmake
                                 COMPATIBILITY SameMajorVersion)
configure_file(${CMAKE_CURRENT_LIST_DIR}/ane_train-config.cmake.in
               ${generated}/ane_train-config.cmake @ONLY)
install(FILES ${generated}/ane_train-config.cmake
        ${generated}/ane_train-config-version.cmake DESTINATION ${package_folder})

file(RELATIVE_PATH pc_to_includes ${CMAKE_INSTALL_FULL_LIBDIR}/pkgconfig
     ${CMAKE_INSTALL_FULL_INCLUDEDIR})
list(REMOVE_DUPLICATES ANE_DEPENDENCY_FOLDERS)
list(TRANSFORM ANE_DEPENDENCY_FOLDERS PREPEND -L OUTPUT_VARIABLE pc_folders)
list(TRANSFORM ANE_DEPENDENCY_NAMES PREPEND -l OUTPUT_VARIABLE pc_names)
set(pc_libraries ${pc_folders} ${pc_names} ${ANE_DEPENDENCY_FRAMEWORKS} -lpthread -lm)
if(CMAKE_DL_LIBS)
  list(APPEND pc_libraries -l${CMAKE_DL_LIBS})
endif()
list(JOIN pc_libraries " " pc_libraries)
# From macOS 14 on, a program without an rpath does not find the library even in /usr/local/lib.
if(APPLE)
  set(pc_rpath " -Wl,-rpath,\${libdir}")
endif()
configure_file(${CMAKE_CURRENT_LIST_DIR}/ane_train.pc.in ${generated}/ane_train.pc @ONLY)
install(FILES ${generated}/ane_train.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)

set(doc_folder ${CMAKE_INSTALL_DATAROOTDIR}/doc/ane-train)
install(FILES ${PROJECT_SOURCE_DIR}/LICENSE DESTINATION ${doc_folder} RENAME copyright)
install(FILES ${PROJECT_SOURCE_DIR}/datasets/sample/README.md DESTINATION ${doc_folder}
        RENAME built-in-digits.md)
install(FILES ${PROJECT_SOURCE_DIR}/README.md DESTINATION ${doc_folder} OPTIONAL)
install(DIRECTORY ${PROJECT_SOURCE_DIR}/docs ${PROJECT_SOURCE_DIR}/examples
        DESTINATION ${doc_folder} OPTIONAL PATTERN CMakeLists.txt EXCLUDE PATTERN *.cmake EXCLUDE)

if(NOT TARGET ane-train)
  return()
endif()
install(TARGETS ane-train)
if(CMAKE_CROSSCOMPILING AND NOT CMAKE_CROSSCOMPILING_EMULATOR)
  return()
endif()

# Installs as `path` what the command prints when it is given the other arguments.
function(ane_install_printed path)
  get_filename_component(name ${path} NAME)
  get_filename_component(folder ${path} DIRECTORY)
  add_custom_command(OUTPUT ${generated}/${name} COMMAND ane-train ${ARGN} > ${generated}/${name}
                     DEPENDS ane-train VERBATIM)
  target_sources(ane_train_manual PRIVATE ${generated}/${name})
  install(FILES ${generated}/${name} DESTINATION ${folder})
endfunction()

add_custom_target(ane_train_manual ALL)
set(data ${CMAKE_INSTALL_DATADIR})
ane_install_printed(${CMAKE_INSTALL_MANDIR}/man1/ane-train.1 man)
ane_install_printed(${data}/bash-completion/completions/ane-train completion bash)
ane_install_printed(${data}/zsh/site-functions/_ane-train completion zsh)
ane_install_printed(${data}/fish/vendor_completions.d/ane-train.fish completion fish)
