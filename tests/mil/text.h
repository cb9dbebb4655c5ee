// Writing short MIL programs in tests.
#pragma once

#include "tests/support/support.h"

#define T(...) "tensor<fp16, [" #__VA_ARGS__ "]>"
#define TYPED(element, ...) "tensor<" #element ", [" #__VA_ARGS__ "]>"
#define INTS(count, ...) TYPED(int32, count) "([" #__VA_ARGS__ "])"
#define CONST(type, name, contents) type " " name " = const()[val = " type contents "];"
#define BLOB(file, offset) \
    "(BLOBFILE(path = string(\"@model_path/" file "\"), offset = uint64(" #offset ")))"
#define UNFLIPPED ", transpose_x = bool(false), transpose_y = bool(false))"
#define WINDOW(pad_type, ...) \
    ", pad_type = string(\"" pad_type "\"), pad = " INTS(4, __VA_ARGS__) ", strides = "
#define PLAIN_CONV \
    WINDOW("valid", 0, 0, 0, 0) INTS(2, 1, 1) ", dilations = " INTS(2, 1, 1) ", groups = " \
                                                                             "int32(1))"

#define BUILD_INFO "[buildInfo = dict<string, string>({{\"coremlc-version\", \"3505.4.1\"}})]"
// The inputs are on line 3, the statements start on line 4, and the outputs follow on the next.
#define PROGRAM(inputs, statements, outputs)                                     \
    "program(1.3)\n" BUILD_INFO "{\nfunc main<ios18>(" inputs ") {\n" statements \
    "\n} -> (" outputs ");}"

#define ROW T(1, 2, 1, 64)
// From x to y, both of the type ROW.
#define ON_ROW(statements) PROGRAM(ROW " x", statements, "y")
#define RELU ON_ROW(ROW " y = relu(x = x);")
// Casts x to another element type and back.
#define THROUGH(element)                                                                         \
    ON_ROW(TYPED(element, 1, 2, 1, 64) " a = cast(x = x, dtype = string(\"" #element "\"));" ROW \
                                       " y = cast(x = a, dtype = string(\"fp16\"));")
#define OLD_RELU                                                                       \
    "program(1.0)[buildInfo = dict<tensor<string, []>, tensor<string, []>>({})]{func " \
    "main<ios16>(" ROW " x) {" ROW " y = relu(x = x);} -> (y);}"
