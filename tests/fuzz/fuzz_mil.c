// An input is a MIL text. It is parsed, checked, printed in both dialects, and if it is small run.
#include "ane_train/mil/blob.h"
#include "tests/fuzz/fuzz.h"

// A bound on the elements in any step, so that no input takes minutes or gigabytes.
#define MOST_WORK 2e6

static void add_weights(ane_mil *mil) {
    ane_mil_blob blob = {0};
    size_t record;
    fuzz_check(!ane_mil_blob_add(&blob, ANE_MIL_BLOB_FP16, 24, &record));
    memset(ane_mil_blob_data(&blob, record), 0x3B, 24);
    fuzz_check(!ane_mil_blob_add(&blob, ANE_MIL_BLOB_FP32, 8, &record));
    fuzz_check(!ane_mil_set_file(mil, "w", blob.data, blob.size));
    ane_mil_blob_free(&blob);
}

static void check_conversion(ane_mil *mil, const ane_mil_report *report, const char *dialect) {
    const char *text, *text_again;
    ane_mil *converted;
    const ane_mil_report *report_again;
    fuzz_check(!ane_mil_convert(mil, dialect, &text));
    fuzz_check(!ane_mil_create(text, &converted));
    add_weights(converted);
    fuzz_check(!ane_mil_check(converted, &report_again));
    // Dialect 1.0 nests a scalar one deeper, which can pass the limit.
    if (report_again->parsed || !strstr(ane_mil_finding(converted, 0)->message, "nested")) {
        fuzz_check(report_again->errors == report->errors);
        fuzz_check(!ane_mil_convert(converted, dialect, &text_again));
        fuzz_check(strcmp(text, text_again) == 0);
    }
    ane_mil_free(converted);
}

static void transfer(ane_mil_request *request, const ane_mil_port_info *port) {
    static const float samples[] = {1, -0.5f, 0, 3e4f, 1e-6f, -7e4f, 2};
    float *values = malloc(port->count * sizeof *values);
    fuzz_check(values);
    if (port->is_output) {
        fuzz_check(!ane_mil_request_read(request, port->name, values, port->count));
        for (size_t i = 0; i < port->count; i++) fuzz_check(values[i] == values[i]);
    } else {
        for (size_t i = 0; i < port->count; i++) values[i] = samples[i % ANE_LENGTH(samples)];
        fuzz_check(!ane_mil_request_write(request, port->name, values, port->count));
    }
    free(values);
}

static void run(const ane_mil *mil, const ane_mil_report *report, size_t size) {
    ane_config config = ane_config_default();
    config.backend = ANE_BACKEND_SIM;
    config.route = ANE_ROUTE_MEMORY;
    config.quirks = size % 4 ? NULL : "wide-accumulator,slice-overflow,dense-rows,round-away";
    ane_mil_program *program;
    ane_mil_request *request;
    if (ane_mil_compile(mil, &config, &program)) {
        fuzz_check(report->errors || report->warnings || strstr(ane_last_error(), "weight files"));
        return;
    }
    fuzz_check(!report->errors);
    fuzz_check(!ane_mil_request_create(program, &request));
    size_t at = 0;
    for (; !ane_mil_program_port(program, at)->is_output; at++)
        transfer(request, ane_mil_program_port(program, at));
    fuzz_check(!ane_mil_request_submit(request) && !ane_mil_request_wait(request));
    for (; ane_mil_program_port(program, at); at++)
        transfer(request, ane_mil_program_port(program, at));
    ane_mil_request_free(request);
    ane_mil_program_free(program);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    char *text = fuzz_string(data, size);
    ane_mil *mil;
    const ane_mil_report *report;
    fuzz_check(!ane_mil_create(text, &mil));
    add_weights(mil);
    fuzz_check(!ane_mil_check(mil, &report));
    fuzz_check(report->parsed || report->errors == 1);
    if (report->parsed) check_conversion(mil, report, size % 2 ? "1.0" : "1.3");
    if (report->operations + report->bytes < MOST_WORK) run(mil, report, size);
    ane_mil_free(mil);
    free(text);
    return 0;
}

// Seeds are short, so that changes mostly land in the ops.

#define T(...) "tensor<fp16,[" #__VA_ARGS__ "]>"
#define INTS(count, ...) "tensor<int32,[" #count "]>([" #__VA_ARGS__ "])"
#define BLOB(offset) "(BLOBFILE(path=string(\"@model_path/w\"),offset=uint64(" #offset ")))"
#define WINDOW(type) \
    "strides=" INTS(2, 1, 2) ",pad_type=string(\"" type "\"),pad=" INTS(4, 1, 0, 0, 1)
#define CONV ",dilations=" INTS(2, 1, 1) ",groups=int32(1));"
#define SAME T(1, 2, 3, 4)

static void seed(const char *statements) {
    char text[2048];
    snprintf(text, sizeof text,
             "program(1.3)[buildInfo=dict<string,string>({{\"a\",\"b\"}})]"
             "{func main<ios18>(" SAME "x){%s}->(y);}",
             statements);
    fuzz_seed_text(text);
}

void fuzz_seeds(void) {
    // clang-format off
    static const char *const bodies[] = {
        "fp16 k=const()[val=fp16(-0x1.8p-1)];" SAME "a=pow(x=x,y=k);" SAME "y=tanh(x=a);",
        T(1,2,3,3) "y=matmul(x=x,y=x,transpose_x=bool(false),transpose_y=bool(true));",
        T(3,2,1,2) "w=const()[val=" T(3,2,1,2) BLOB(64) "];"
            T(1,3,4,2) "y=conv(x=x,weight=w," WINDOW("custom") CONV,
        T(1,3,3,8) "y=conv_transpose(x=x,weight=" T(2,3,1,2) BLOB(64) "," WINDOW("same") CONV,
        T(1,2,3,3) "y=linear(x=x,weight=" T(3,4) BLOB(64) ",bias=" T(3) "([1,2,inf]));",
        T(1,2,3,2) "y=avg_pool(x=x,kernel_sizes=" INTS(2,2,2) "," WINDOW("custom")
            ",ceil_mode=bool(true),exclude_padding_from_average=bool(true));",
        T(4,6) "a=reshape(x=x,shape=" INTS(2,4,-1) ");" T(6,4) "b=transpose(x=a,perm=" INTS(2,1,0)
            ");" T(6,4) "y=softmax(x=b,axis=int32(0));",
        T(1,2,2) "a=slice_by_index(x=x,begin=" INTS(4,0,0,1,3) ",end=" INTS(4,1,2,3,0) ",stride="
            INTS(4,1,1,1,-2) ",squeeze_mask=tensor<bool,[4]>([false,false,true,false]));"
            T(1,4,2) "y=concat(values=(a,a),axis=int32(1),interleave=bool(true));",
        T(1,1,2,3) "a=slice_by_size(x=x,begin=" INTS(4,0,1,0,1) ",size=" INTS(4,1,1,2,-1) ");"
            T(1,1,3,6) "y=pad(x=a,pad=" INTS(4,1,0,2,1) ",mode=string(\"reflect\"),"
            "constant_val=fp16(0));",
        T(1,4,3,4) "a=tile(x=x,reps=" INTS(4,1,2,1,1) ");" T(1,4,6,4)
            "y=upsample_nearest_neighbor(x=a,scale_factor_height=int32(2),scale_factor_width=int32(1));",
        T(1,3) "a=reduce_mean(x=x,axes=" INTS(2,1,-1) ",keep_dims=bool(false));" T(3) "b=squeeze(x=a);"
            T(3,1) "c=expand_dims(x=b,axes=" INTS(1,1) ");" SAME "y=sub(x=x,y=c);",
        "tensor<bool,[1,2,3,4]>c=less(x=x,y=fp16(1e-1));" SAME "y=select(cond=c,a=x,b=fp16(2));",
        SAME "y=layer_norm(x=x,axes=" INTS(2,2,3) ",epsilon=fp16(0.1),gamma=" T(3,4) BLOB(64) ");",
        T(2) "m=cast(x=tensor<fp32,[2]>" BLOB(192) ",dtype=string(\"fp16\"));" T(2) "v=const()[val="
            T(2) "([1,2])];" SAME "y=batch_norm(x=x,mean=v,variance=v,epsilon=fp16(1));",
        SAME "y=scaled_dot_product_attention(query=x,key=x,value=x);",
        SAME "y,state<int8>z=while_loop(v=(x))[a=tuple<list<int32,?>,bool>(([1],true))]"
            "(tensor<fp32,[?]>i){f(x=i);}->(i)(){}->();",
    };
    // clang-format on
    for (size_t i = 0; i < ANE_LENGTH(bodies); i++) seed(bodies[i]);
}
