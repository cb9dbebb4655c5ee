# The library: one set of objects, made into a static and a shared library.
set(folders ane_train datasets models optim)
list(TRANSFORM folders PREPEND ${PROJECT_SOURCE_DIR}/)
list(TRANSFORM folders APPEND /*.c)
file(GLOB_RECURSE sources CONFIGURE_DEPENDS ${folders})
set(isa_sources ${sources})
list(FILTER sources EXCLUDE REGEX "\\.isa\\.c$")
list(FILTER isa_sources INCLUDE REGEX "\\.isa\\.c$")

# For objects that go into the library.
function(ane_configure_library target)
  ane_configure_strict(${target})
  set_target_properties(${target} PROPERTIES POSITION_INDEPENDENT_CODE ON C_VISIBILITY_PRESET hidden)
  target_include_directories(${target} PRIVATE ${PROJECT_SOURCE_DIR} ${PROJECT_SOURCE_DIR}/include)
  target_include_directories(${target} SYSTEM PRIVATE ${ANE_DEPENDENCY_INCLUDES})
  target_compile_options(${target} PRIVATE -fno-math-errno)
  # A parent project that names no build type would otherwise get a library that crawls.
  target_compile_options(${target} PRIVATE $<$<CONFIG:>:-O2>)
endfunction()

add_library(ane_train_objects OBJECT ${sources})
ane_configure_library(ane_train_objects)
set(ANE_OBJECTS $<TARGET_OBJECTS:ane_train_objects>)

# Each *.isa.c is built once for each instruction set (ane_train/base/isa.h).
# The compiler is asked for its target, which under Rosetta or in a container is not CMake's own.
list(LENGTH CMAKE_OSX_ARCHITECTURES architectures)
if(architectures GREATER 1)
  message(FATAL_ERROR "ane-train builds for one architecture at a time: join the builds with lipo")
endif()
include(CheckSymbolExists)
check_symbol_exists(__x86_64__ "" ANE_TARGET_X86_64)
check_symbol_exists(__aarch64__ "" ANE_TARGET_ARM64)
set(isas portable)
if(ANE_TARGET_X86_64)
  list(APPEND isas avx2 avx512)
elseif(ANE_TARGET_ARM64)
  list(APPEND isas neon)
endif()
set(avx2_flags -mavx2 -mfma -mf16c -mbmi -mbmi2 -mpopcnt)
set(avx512_flags ${avx2_flags} -mavx512f -mavx512bw -mavx512dq -mavx512vl -mprefer-vector-width=512)
# For scripts/test.sh on a CPU without AVX-512. ANE_TRAIN_SIMDE is the folder of SIMDe's headers.
if(ANE_TRAIN_TESTS AND ANE_TRAIN_SIMDE)
  set(avx512_flags ${avx2_flags} -Wno-psabi -I${PROJECT_SOURCE_DIR}/tests/emulated
      -isystem${ANE_TRAIN_SIMDE})
  target_compile_definitions(ane_train_objects PRIVATE ANE_EMULATED_AVX512)
endif()
# Kernels are optimised in every kind of build: tests would crawl otherwise. With sanitizers, -O3
# takes twice as long to compile as -O1.
set(kernel_level -O3)
if(ANE_TRAIN_SANITIZE OR ANE_TRAIN_SIMDE)
  set(kernel_level -O1)
endif()
foreach(isa ${isas})
  string(TOUPPER ${isa} upper)
  add_library(ane_train_${isa} OBJECT ${isa_sources})
  ane_configure_library(ane_train_${isa})
  target_compile_definitions(ane_train_${isa} PRIVATE ANE_ISA=${isa} ANE_BUILD_${upper})
  target_compile_options(ane_train_${isa} PRIVATE ${${isa}_flags} ${kernel_level}
                         -ffp-contract=fast -fno-trapping-math)
  list(APPEND ANE_OBJECTS $<TARGET_OBJECTS:ane_train_${isa}>)
endforeach()

include(${PROJECT_SOURCE_DIR}/datasets/build.cmake)

add_library(ane_train STATIC ${ANE_OBJECTS})
add_library(ane_train_shared SHARED ${ANE_OBJECTS})
foreach(library ane_train ane_train_shared)
  set_target_properties(${library} PROPERTIES LINKER_LANGUAGE C OUTPUT_NAME ane_train)
  target_include_directories(${library} PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>)
  # An installed package finds these anew, on the machine where it is used.
  foreach(dependency ${ANE_DEPENDENCY_LIBRARIES})
    target_link_libraries(${library} PRIVATE $<BUILD_INTERFACE:${dependency}>)
  endforeach()
endforeach()
ane_configure(ane_train_shared)
set_target_properties(ane_train_shared PROPERTIES VERSION ${PROJECT_VERSION}
                      SOVERSION ${PROJECT_VERSION_MAJOR})

add_library(ane_train::static ALIAS ane_train)
if(BUILD_SHARED_LIBS)
  add_library(ane_train::ane_train ALIAS ane_train_shared)
else()
  add_library(ane_train::ane_train ALIAS ane_train)
  if(NOT ANE_TRAIN_INSTALL)
    set_target_properties(ane_train_shared PROPERTIES EXCLUDE_FROM_ALL ON)
  endif()
endif()
