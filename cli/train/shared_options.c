#include "cli/train/shared_options.h"

#include <stdio.h>
#include <string.h>

#include "cli/support/progress.h"

cli_shared_settings cli_settings = {.data = "sample"};

// This is the value of --optimizer, "sgd|adam|...", which is filled from the library's table.
static char optimizer_names[256];

static void list_optimizers(void) {
    const char *name;
    for (int kind = 0; (name = ane_optimizer_name((ane_optimizer_kind)kind)); kind++) {
        size_t used = strlen(optimizer_names);
        snprintf(optimizer_names + used, sizeof optimizer_names - used, "%s%s", kind ? "|" : "",
                 name);
    }
}

static void show_event(void *context, ane_event event, const char *message) {
    (void)context;
    if (event == ANE_EVENT_FALLBACK || cli_output.verbose) cli_warn("%s", message);
}

void cli_settings_start(void) {
    list_optimizers();
    cli_settings.config = ane_config_default();
    cli_settings.config.on_event = show_event;
    cli_settings.reading = ane_data_options_default();
    cli_settings.reading.scale_large_values = true;
    cli_settings.reading.on_progress = cli_progress_show_images;
}

#define CONFIG(field) (&cli_settings.config.field)

const cli_group cli_source_options = {
    "Data",
    (const cli_option[]){
        {"config", CLI_PATH, &cli_settings.config_file, "FILE",
         .help = "Read settings from a JSON file whose keys are these options; flags win"},
        {"data", CLI_PATH, &cli_settings.data, "sample|mnist|fashion-mnist|PATH",
         .help =
             "What to train on: IDX, CSV, NumPy, a folder of images by class, text or JSON lines"},
        {"test", CLI_PATH, &cli_settings.test, "PATH",
         .help = "What to score the finished model on, if not the data's own test split"},
        {"test-label", CLI_TEXT, &cli_settings.test_label, "COLUMN",
         .help = "As --label, for --test where it differs"},
        {"validation", CLI_PATH, &cli_settings.validation, "SHARE|PATH",
         .help = "Score after each epoch on this file, or on a share held out, such as 0.1"},
        CLI_IGNORE_OPTION,
        CLI_TOKENIZER_OPTION,
        {0},
    },
};

const cli_group cli_reading_options = {
    "Reading",
    (const cli_option[]){
        {"label", CLI_TEXT, &cli_settings.reading.label, "COLUMN",
         .help = "A table's target column, by name or by position from 1, or an array's file of "
                 "targets"},
        {"task", CLI_CHOICE, &cli_settings.reading.task, "auto|classes|numbers|text",
         .help = "What the targets are"},
        {"dates", CLI_CHOICE, &cli_settings.reading.date_order, "auto|day-first|month-first",
         .help = "How to read a table's dates, such as 01/02/2024, that fit either order"},
        {"whole-text", CLI_FLAG, &cli_settings.reading.whole_text,
         .help = "Use all of a text, and do not keep its last tenth as a test split"},
        {"transpose", CLI_FLAG, &cli_settings.reading.transpose,
         .help = "Swap images' rows and columns, as EMNIST needs"},
        {"width", CLI_INT, &cli_settings.reading.width, "N", .help = "Scale images to this width"},
        {"height", CLI_INT, &cli_settings.reading.height, "N",
         .help = "Scale images to this height"},
        {0},
    },
};

const cli_group cli_model_options = {
    "Model",
    (const cli_option[]){
        {"model", CLI_TEXT, CONFIG(model), "SPEC",
         .help = "Layers in order, such as conv:16,relu,maxpool,flatten,linear:10, or a shorthand "
                 "such as mlp:256,128; text gets gpt"},
        {"init", CLI_PATH, &cli_settings.init, "RUN|FILE|FOLDER|NAME",
         .help = "Start from a run, a safetensors file such as PyTorch and MLX write, or a "
                 "pretrained model"},
        {"freeze", CLI_LIST, CONFIG(freeze), "NAME",
         .help = "Leave a layer or a parameter untrained, such as 0 or 0.bias, or with backbone "
                 "all but the last layer; may be repeated"},
        {"lora", CLI_INT, CONFIG(lora_rank), "RANK",
         .help = "Train low-rank adapters of this rank, and leave the weights as they are"},
        {"lora-alpha", CLI_FLOAT, CONFIG(lora_alpha), "X",
         .help = "Scale the adapters by X / RANK, if not by 2"},
        {"lora-targets", CLI_LIST, CONFIG(lora_targets), "NAME",
         .help = "The layers that get adapters, such as q_proj,v_proj; may be repeated"},
        {"loss", CLI_CHOICE, CONFIG(loss), "auto|cross-entropy|mse|bce",
         .help = "What to minimise; auto is mse for numbers, else cross-entropy"},
        {"label-smoothing", CLI_FLOAT, CONFIG(label_smoothing), "X",
         .help = "The share of each label that is spread over all classes", .most = 1},
        {"class-weights", CLI_CHOICE, CONFIG(class_weights), "none|balanced",
         .help = "With balanced, a rare class counts as much in the loss as a common one"},
        {0},
    },
};

const cli_group cli_loop_options = {
    "Training",
    (const cli_option[]){
        {"epochs", CLI_INT, CONFIG(epochs), "N",
         .help = "Passes over the data; for a small data set, trial runs choose a number",
         .least = 1},
        {"steps", CLI_INT64, CONFIG(steps), "N", .help = "Updates in all, in place of --epochs",
         .least = 1},
        {"batch", CLI_INT, CONFIG(batch), "N", .help = "Samples in a batch", .least = 1},
        {"accumulate", CLI_INT, CONFIG(accumulate), "N", .help = "Batches to an update",
         .least = 1},
        {"patience", CLI_INT, CONFIG(patience), "N",
         .help = "Stop after N epochs without a better validation loss, and keep the best weights"},
        {"seed", CLI_SEED, CONFIG(seed), "N",
         .help = "Seed of the weights, the order, augmentation and dropout"},
        {"shuffle", CLI_FLAG, CONFIG(shuffle), .help = "Keep the samples in their order"},
        {"drop-last", CLI_FLAG, CONFIG(drop_last), .help = "Leave out an epoch's short last batch"},
        {"flip", CLI_FLAG, CONFIG(flip), .help = "Mirror half of the images left to right"},
        {"shift", CLI_INT, CONFIG(shift), "N",
         .help = "Move each image by up to N pixels each way"},
        {"window", CLI_INT, CONFIG(window), "N",
         .help = "Characters or tokens in a sample of text, if not the model's own number"},
        {0},
    },
};

const cli_group cli_optimizer_options = {
    "Optimizer",
    (const cli_option[]){
        {"optimizer", CLI_CHOICE, CONFIG(optimizer), optimizer_names,
         .help = "The update rule, with PyTorch's formulas"},
        {"lr", CLI_FLOAT, CONFIG(lr), "X", .help = "The learning rate"},
        {"momentum", CLI_FLOAT, CONFIG(momentum), "X|auto",
         .help = "Momentum, or the beta1 of Adam and Lion; auto is the optimizer's usual value",
         .most = 1},
        {"nesterov", CLI_FLAG, CONFIG(nesterov), .help = "Use Nesterov momentum with sgd"},
        {"beta2", CLI_FLOAT, CONFIG(beta2), "X|auto",
         .help = "The beta2 of Adam and Lion, or RMSprop's alpha; auto is the usual value",
         .most = 1},
        {"epsilon", CLI_FLOAT, CONFIG(epsilon), "X", .help = "Added to the update's denominator"},
        {"weight-decay", CLI_FLOAT, CONFIG(weight_decay), "X|auto",
         .help = "Weight decay; auto is the optimizer's usual value"},
        {"decay-matrices-only", CLI_FLAG, CONFIG(decay_matrices_only),
         .help = "Leave biases and norm gains out of weight decay"},
        {"group", CLI_LIST, &cli_settings.groups, "NAMES:LR[:DECAY]",
         .help = "Give these layers or parameters their own rate and decay; may be repeated"},
        {"average", CLI_FLOAT, CONFIG(average_decay), "DECAY",
         .help = "Score and save a moving average of the weights, with a decay such as 0.99",
         .most = 1},
        {"clip-norm", CLI_FLOAT, CONFIG(clip_norm), "X",
         .help = "Clip the whole gradient to this norm"},
        {"schedule", CLI_CHOICE, CONFIG(schedule), "constant|step|cosine",
         .help = "How the rate changes"},
        {"warmup-steps", CLI_INT, CONFIG(warmup_steps), "N",
         .help = "Raise the rate linearly over the first N updates"},
        {"decay-every", CLI_INT, CONFIG(decay_every), "N",
         .help = "Step schedule: updates between decays", .least = 1},
        {"decay-factor", CLI_FLOAT, CONFIG(decay_factor), "X",
         .help = "Step schedule: what each decay multiplies the rate by"},
        {"final-lr", CLI_FLOAT, CONFIG(final_lr), "X",
         .help = "Cosine schedule: the rate that it ends at"},
        {"loss-scale", CLI_FLOAT, CONFIG(loss_scale), "X|auto",
         .help = "The first loss scale in fp16; auto finds one by trial"},
        {"fixed-loss-scale", CLI_FLAG, CONFIG(fixed_loss_scale),
         .help = "Never raise or lower the loss scale"},
        {0},
    },
};

const cli_group cli_backend_options = {
    "Backend",
    (const cli_option[]){
        {"backend", CLI_CHOICE, CONFIG(backend), "auto|ane|sim|cpu",
         .help = "The Neural Engine, its simulator or the CPU; auto is ane where that works, else "
                 "cpu"},
        {"weights", CLI_CHOICE, CONFIG(weights), "inputs|baked|mixed",
         .help = "Give a program its weights as inputs, or bake them in and compile on each "
                 "update; mixed bakes only the frozen ones, once"},
        {"route", CLI_CHOICE, CONFIG(route), "auto|client|memory",
         .help = "Reach the Neural Engine through _ANEClient or _ANEInMemoryModel"},
        {"rung", CLI_TEXT, CONFIG(rung), "NAME",
         .help = "Start with this rung: a set of restrictions on how programs are written"},
        {"quirk", CLI_LIST, CONFIG(quirks), "NAME",
         .help = "Have the simulator act as some Macs are reported to; may be repeated"},
        {"threads", CLI_INT, CONFIG(threads), "N",
         .help = "CPU threads, if not one for each performance core"},
        {"blas-from", CLI_FLOAT, CONFIG(blas_from), "N|auto",
         .help =
             "Give matmuls of at least this many multiply-adds to the system's BLAS; 0 gives none"},
        {0},
    },
};
