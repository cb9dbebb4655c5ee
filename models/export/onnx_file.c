#include "models/export/onnx_file.h"

#include <stdio.h>
#include <string.h>

#include "ane_train/base/file.h"
#include "models/export/protobuf.h"

// These are the oldest versions that have all the ops used, so most converters take the file.
enum { IR_VERSION = 7, OPSET_VERSION = 13 };

// These are the field numbers and enums of onnx.proto.
enum {
    MODEL_IR_VERSION = 1,
    MODEL_PRODUCER = 2,
    MODEL_PRODUCER_VERSION = 3,
    MODEL_GRAPH = 7,
    MODEL_OPSET = 8,
    MODEL_METADATA = 14
};
enum { OPSET_DOMAIN = 1, OPSET_NUMBER = 2 };
enum { ENTRY_KEY = 1, ENTRY_VALUE = 2 };
enum { GRAPH_NODE = 1, GRAPH_NAME = 2, GRAPH_INITIALIZER = 5, GRAPH_INPUT = 11, GRAPH_OUTPUT = 12 };
enum { NODE_INPUT = 1, NODE_OUTPUT = 2, NODE_NAME = 3, NODE_OP = 4, NODE_ATTRIBUTE = 5 };
enum { ATTRIBUTE_NAME = 1, ATTRIBUTE_INT = 3, ATTRIBUTE_INTS = 8, ATTRIBUTE_KIND = 20 };
enum { KIND_INT = 2, KIND_INTS = 7 };
enum { TENSOR_DIM = 1, TENSOR_ELEMENT = 2, TENSOR_NAME = 8, TENSOR_BYTES = 9 };
enum { ELEMENT_FLOAT = 1, ELEMENT_INT32 = 6, ELEMENT_INT64 = 7 };
enum { PORT_NAME = 1, PORT_TYPE = 2, TYPE_TENSOR = 1, TYPE_ELEMENT = 1, TYPE_SHAPE = 2 };
enum { SHAPE_DIM = 1, DIM_LENGTH = 1, DIM_NAME = 2 };

static ane_onnx_value named(const char *name) {
    ane_onnx_value value;
    snprintf(value.name, sizeof value.name, "%s", name);
    return value;
}

static ane_onnx_value numbered(ane_onnx *onnx, const char *stem) {
    ane_onnx_value value;
    snprintf(value.name, sizeof value.name, "%s_%d", stem, onnx->values++);
    return value;
}

static void put_port(ane_onnx *onnx, unsigned field, const char *name, ane_shape shape,
                     int element) {
    ane_text dims = {0}, tensor = {0}, type = {0}, port = {0};
    for (int axis = 0; axis < shape.rank; axis++) {
        ane_text dim = {0};
        if (shape.dims[axis] == ANE_BATCH)
            ane_protobuf_string(&dim, DIM_NAME, "batch");
        else
            ane_protobuf_integer(&dim, DIM_LENGTH, shape.dims[axis]);
        ane_protobuf_message(&dims, SHAPE_DIM, dim);
    }
    ane_protobuf_integer(&tensor, TYPE_ELEMENT, element);
    ane_protobuf_message(&tensor, TYPE_SHAPE, dims);
    ane_protobuf_message(&type, TYPE_TENSOR, tensor);
    ane_protobuf_string(&port, PORT_NAME, name);
    ane_protobuf_message(&port, PORT_TYPE, type);
    ane_protobuf_message(&onnx->graph, field, port);
}

static void put_attribute(ane_text *node, const ane_onnx_attribute *attribute) {
    ane_text message = {0};
    ane_protobuf_string(&message, ATTRIBUTE_NAME, attribute->name);
    if (!attribute->count) ane_protobuf_integer(&message, ATTRIBUTE_INT, *attribute->values);
    for (int i = 0; i < attribute->count; i++)
        ane_protobuf_integer(&message, ATTRIBUTE_INTS, attribute->values[i]);
    ane_protobuf_integer(&message, ATTRIBUTE_KIND, attribute->count ? KIND_INTS : KIND_INT);
    ane_protobuf_message(node, NODE_ATTRIBUTE, message);
}

static void put_node(ane_onnx *onnx, const char *op, const ane_onnx_value *inputs, int count,
                     const ane_onnx_attribute *attributes, const char *result) {
    ane_text node = {0};
    for (int i = 0; i < count; i++) ane_protobuf_string(&node, NODE_INPUT, inputs[i].name);
    ane_protobuf_string(&node, NODE_OUTPUT, result);
    ane_protobuf_string(&node, NODE_NAME, result);
    ane_protobuf_string(&node, NODE_OP, op);
    for (; attributes && attributes->name; attributes++) put_attribute(&node, attributes);
    ane_protobuf_message(&onnx->graph, GRAPH_NODE, node);
}

// ONNX stores the bytes little-endian, which is how every supported CPU holds them.
static void put_tensor(ane_onnx *onnx, const char *name, ane_shape shape, int element,
                       const void *bytes, size_t size) {
    ane_text tensor = {0};
    for (int axis = 0; axis < shape.rank; axis++)
        ane_protobuf_integer(&tensor, TENSOR_DIM, shape.dims[axis]);
    ane_protobuf_integer(&tensor, TENSOR_ELEMENT, element);
    ane_protobuf_string(&tensor, TENSOR_NAME, name);
    ane_protobuf_bytes(&tensor, TENSOR_BYTES, bytes, size);
    ane_protobuf_message(&onnx->graph, GRAPH_INITIALIZER, tensor);
}

ane_onnx_value ane_onnx_input(ane_onnx *onnx, const char *name, ane_shape shape, bool indices) {
    put_port(onnx, GRAPH_INPUT, name, shape, indices ? ELEMENT_INT32 : ELEMENT_FLOAT);
    return named(name);
}

void ane_onnx_output(ane_onnx *onnx, const char *name, ane_onnx_value value, ane_shape shape) {
    put_node(onnx, "Identity", &value, 1, NULL, name);
    put_port(onnx, GRAPH_OUTPUT, name, shape, ELEMENT_FLOAT);
}

ane_onnx_value ane_onnx_floats(ane_onnx *onnx, const char *name, const float *values,
                               ane_shape shape) {
    bool keep = name && strchr(name, '.') && strlen(name) < sizeof(ane_onnx_value);
    ane_onnx_value value = keep ? named(name) : numbered(onnx, "constant");
    put_tensor(onnx, value.name, shape, ELEMENT_FLOAT, values,
               ane_shape_count(shape) * sizeof *values);
    return value;
}

ane_onnx_value ane_onnx_scalar(ane_onnx *onnx, float value) {
    return ane_onnx_floats(onnx, NULL, &value, (ane_shape){0});
}

ane_onnx_value ane_onnx_integers(ane_onnx *onnx, const int *values, int count) {
    int64_t wide[8] = {0};
    for (int i = 0; i < count; i++) wide[i] = values[i];
    ane_onnx_value value = numbered(onnx, "constant");
    put_tensor(onnx, value.name, (ane_shape){1, {count}}, ELEMENT_INT64, wide,
               (size_t)count * sizeof *wide);
    return value;
}

ane_onnx_value ane_onnx_node(ane_onnx *onnx, const char *op, const ane_onnx_value *inputs,
                             int count, const ane_onnx_attribute *attributes) {
    ane_onnx_value result = numbered(onnx, op);
    put_node(onnx, op, inputs, count, attributes, result.name);
    return result;
}

ane_onnx_value ane_onnx_unary(ane_onnx *onnx, const char *op, ane_onnx_value x) {
    return ane_onnx_node(onnx, op, &x, 1, NULL);
}

ane_onnx_value ane_onnx_binary(ane_onnx *onnx, const char *op, ane_onnx_value a, ane_onnx_value b) {
    return ane_onnx_node(onnx, op, (ane_onnx_value[]){a, b}, 2, NULL);
}

ane_onnx_value ane_onnx_cast(ane_onnx *onnx, ane_onnx_value x, bool to_integers) {
    int element = to_integers ? ELEMENT_INT64 : ELEMENT_FLOAT;
    return ane_onnx_node(onnx, "Cast", &x, 1, (ane_onnx_attribute[]){{"to", &element, 0}, {0}});
}

ane_onnx_value ane_onnx_sum(ane_onnx *onnx, ane_onnx_value x, const int *axes, int count) {
    return ane_onnx_binary(onnx, "ReduceSum", x, ane_onnx_integers(onnx, axes, count));
}

ane_onnx_value ane_onnx_mean(ane_onnx *onnx, ane_onnx_value x, int axis) {
    return ane_onnx_node(onnx, "ReduceMean", &x, 1,
                         (ane_onnx_attribute[]){{"axes", &axis, 1}, {0}});
}

void ane_onnx_metadata(ane_onnx *onnx, const char *key, const char *value) {
    ane_text entry = {0};
    ane_protobuf_string(&entry, ENTRY_KEY, key);
    ane_protobuf_string(&entry, ENTRY_VALUE, value);
    ane_protobuf_message(&onnx->metadata, MODEL_METADATA, entry);
}

static void put_model(const ane_onnx *onnx, ane_text *model) {
    ane_text name = {0}, opset = {0};
    ane_protobuf_integer(model, MODEL_IR_VERSION, IR_VERSION);
    ane_protobuf_string(model, MODEL_PRODUCER, "ane-train");
    ane_protobuf_string(model, MODEL_PRODUCER_VERSION, ane_version());
    ane_protobuf_string(&opset, OPSET_DOMAIN, "");
    ane_protobuf_integer(&opset, OPSET_NUMBER, OPSET_VERSION);
    ane_protobuf_message(model, MODEL_OPSET, opset);
    ane_text_append(model, onnx->metadata.data, onnx->metadata.length);

    ane_protobuf_string(&name, GRAPH_NAME, "model");
    ane_protobuf_begin_bytes(model, MODEL_GRAPH, name.length + onnx->graph.length);
    ane_text_append(model, name.data, name.length);
    ane_text_append(model, onnx->graph.data, onnx->graph.length);
    model->failed |= name.failed || onnx->graph.failed || onnx->metadata.failed;
    ane_text_free(&name);
}

ane_status ane_onnx_save(const ane_onnx *onnx, const char *path) {
    ane_text model = {0};
    put_model(onnx, &model);
    ane_status status = ane_text_status(&model);
    if (!status && model.length > INT32_MAX)
        status = ane_fail(ANE_E_ARGUMENT, "%s: an ONNX file holds under 2 GiB, not %zu bytes", path,
                          model.length);
    if (!status) status = ane_file_replace(path, model.data, model.length);
    ane_text_free(&model);
    return status;
}

void ane_onnx_free(ane_onnx *onnx) {
    ane_text_free(&onnx->graph);
    ane_text_free(&onnx->metadata);
}
