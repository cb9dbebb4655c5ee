# Compiler settings. All are private to a target, so none reaches a project that includes this one.

# For every target of this project.
function(ane_configure target)
  set_target_properties(${target} PROPERTIES C_STANDARD 11 C_STANDARD_REQUIRED ON C_EXTENSIONS OFF)
  target_compile_definitions(${target} PRIVATE $<IF:$<PLATFORM_ID:Darwin>,_DARWIN_C_SOURCE,_GNU_SOURCE>)
  target_compile_options(${target} PRIVATE -Wall -Wextra)
  if(NOT ANE_TRAIN_BLAS)
    target_compile_definitions(${target} PRIVATE ANE_WITHOUT_BLAS)
  endif()
  if(ANE_TRAIN_WERROR)
    target_compile_options(${target} PRIVATE -Werror)
  endif()
  if(ANE_TRAIN_SANITIZE)
    target_compile_options(${target} PRIVATE -fsanitize=${ANE_TRAIN_SANITIZE}
                           -fno-sanitize-recover=all -fno-omit-frame-pointer)
    target_link_options(${target} PRIVATE -fsanitize=${ANE_TRAIN_SANITIZE})
  endif()
endfunction()

# For the product's own source: the warnings that serve as its type checker.
function(ane_configure_strict target)
  ane_configure(${target})
  target_compile_options(${target} PRIVATE -Wpedantic -Wconversion -Wshadow -Wvla -Wundef
                         -Wstrict-prototypes -Wmissing-prototypes -Wformat-security)
  # In C an enum's constant is a plain int, but newer Clangs hold it to C++'s rule.
  target_compile_options(${target} PRIVATE
                         $<$<C_COMPILER_ID:Clang,AppleClang>:-Wno-enum-float-conversion>)
endfunction()
