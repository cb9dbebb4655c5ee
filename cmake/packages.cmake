# `cpack` in the build folder makes a tarball and, where dpkg is, a Debian package.
set(CPACK_PACKAGE_NAME ane-train)
set(CPACK_PACKAGE_VENDOR "The ane-train authors")
set(CPACK_PACKAGE_CONTACT ${CPACK_PACKAGE_VENDOR} CACHE STRING "The packages' maintainer")
set(CPACK_PACKAGE_DESCRIPTION
    "The ane-train command, and the C library behind it with its headers and its manual.")
set(CPACK_RESOURCE_FILE_LICENSE ${PROJECT_SOURCE_DIR}/LICENSE)
set(CPACK_SYSTEM_NAME ${CMAKE_SYSTEM_NAME}-${CMAKE_SYSTEM_PROCESSOR})
set(CPACK_STRIP_FILES ON)
set(CPACK_VERBATIM_VARIABLES ON)

set(CPACK_GENERATOR TGZ)
find_program(ANE_DPKG_SHLIBDEPS dpkg-shlibdeps)
if(ANE_DPKG_SHLIBDEPS AND NOT APPLE)
  list(APPEND CPACK_GENERATOR DEB)
endif()
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SECTION science)
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
set(CPACK_DEBIAN_PACKAGE_GENERATE_SHLIBS ON)
set(CPACK_DEBIAN_PACKAGE_GENERATE_SHLIBS_POLICY ">=")
# Downloads need the certificates, and linking statically needs the development files.
set(CPACK_DEBIAN_PACKAGE_RECOMMENDS ca-certificates)
list(JOIN ANE_DEPENDENCY_DEBIAN_PACKAGES ", " CPACK_DEBIAN_PACKAGE_SUGGESTS)

set(CPACK_SOURCE_GENERATOR TGZ)
set(CPACK_SOURCE_PACKAGE_FILE_NAME ane-train-${PROJECT_VERSION})
string(REGEX REPLACE "[][+.*?^$()|]" "\\\\\\0" source_pattern ${PROJECT_SOURCE_DIR})
set(CPACK_SOURCE_IGNORE_FILES "^${source_pattern}/(build[^/]*|runs|\\.git|\\.cache)(/|$)"
    "/(__pycache__|\\.mypy_cache|\\.DS_Store)(/|$)")
include(CPack)
