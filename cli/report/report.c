// The report's page: its style sheet, its headline figures and the settings.
#include "cli/report/report.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "cli/cli.h"
#include "cli/support/paths.h"
#include "cli/support/samples.h"
#include "cli/train/config_file.h"
#include "cli/train/run_folder.h"

static const char style[] =
    ":root{color-scheme:light dark;--page:#f4f5f7;--card:#fff;--ink:#171a21;--soft:#626a7a;"
    "--rule:#e3e6ec;--train:#2f62e9;--held:#d96c06;--right:47,98,233;--wrong:220,50,60}\n"
    "@media(prefers-color-scheme:dark){:root{--page:#101217;--card:#1a1d25;--ink:#e8eaf0;"
    "--soft:#9aa2b3;--rule:#2c313d;--train:#7ba0ff;--held:#ffa94d}}\n"
    "*{box-sizing:border-box}\n"
    "body{margin:0 auto;padding:28px 20px;max-width:1160px;background:var(--page);color:var(--ink);"
    "font:14px/1.45 system-ui,-apple-system,sans-serif;font-variant-numeric:tabular-nums}\n"
    "h1{margin:0;font-size:26px;letter-spacing:-.02em;overflow-wrap:anywhere}\n"
    "h2{margin:0;font-size:15px}\n"
    "p{margin:2px 0 12px;color:var(--soft);overflow-wrap:anywhere}\n"
    ".tiles,main{display:grid;gap:14px;margin-top:14px}\n"
    ".tiles{grid-template-columns:repeat(auto-fit,minmax(150px,1fr))}\n"
    "main{grid-template-columns:repeat(auto-fit,minmax(min(440px,100%),1fr))}\n"
    "section,.tiles div{background:var(--card);border:1px solid var(--rule);border-radius:12px;"
    "padding:14px 18px;overflow:auto}\n"
    ".wide{grid-column:1/-1}\n"
    ".tiles span{display:block;color:var(--soft);font-size:13px}\n"
    ".tiles b{font-size:26px;letter-spacing:-.02em}\n"
    ".tiles div:first-child b{color:var(--train)}\n"
    "svg{display:block;width:100%}\n"
    "svg text{fill:var(--soft);font-size:11px}\n"
    "svg line{stroke:var(--rule)}\n"
    "polyline{fill:none;stroke:currentColor;stroke-width:2;stroke-linejoin:round}\n"
    "circle{fill:currentColor}\n"
    ".train{color:var(--train)}.validation{color:var(--held)}.test{color:var(--ink)}\n"
    ".faint{opacity:.25;stroke-width:1}.cloud{opacity:.45}\n"
    ".key{margin-right:14px}.key:before{content:'\\25CF  '}\n"
    "table{border-collapse:collapse;width:100%}\n"
    "th{color:var(--soft);font-weight:500}\n"
    ".list th,.list td{padding:4px 0 4px 14px;border-bottom:1px solid var(--rule);text-align:right;"
    "overflow-wrap:anywhere}\n"
    ".list th{white-space:nowrap}\n"
    ".list tr>:first-child{padding-left:0;text-align:left}\n"
    ".list tr:last-child>*{border:0}\n"
    ".scroll{max-height:480px;overflow:auto}\n"
    ".matrix{border-collapse:separate;border-spacing:2px;height:340px;font-size:12px;text-align:"
    "center}\n"
    ".matrix tr:first-child{height:1px}\n"
    ".matrix td{height:28px;min-width:28px;border-radius:4px}\n"
    ".matrix th{max-width:110px;overflow:hidden;text-overflow:ellipsis;white-space:nowrap}\n"
    ".matrix th[scope=row]{width:1%;padding-right:6px;text-align:right}\n"
    ".matrix .upright th{writing-mode:vertical-rl;max-height:110px;text-align:right}\n"
    ".strong{color:#fff}\n"
    ".pictures{display:grid;gap:8px "
    "12px;grid-template-columns:repeat(auto-fill,minmax(64px,1fr))}\n"
    "figure{margin:0;font-size:12px;text-align:center;overflow-wrap:anywhere}\n"
    "img{display:block;width:100%;max-height:96px;object-fit:contain;border-radius:6px;"
    "image-rendering:pixelated}\n"
    "figure b{color:rgb(var(--wrong))}\n"
    "pre{margin:0;white-space:pre-wrap;overflow-wrap:anywhere;font:13px/1.5 "
    "ui-monospace,monospace}\n"
    "summary{margin-top:8px;color:var(--soft);cursor:pointer}\n"
    "footer{margin-top:18px;color:var(--soft);text-align:center}\n";

const char *cli_html(const char *text) {
    ane_text safe = {0}, html = {0};
    cli_add_safe(&safe, text, true);
    for (const char *at = cli_string(&safe); *at; at++) {
        if (strchr("<>&\"'", *at))
            ane_text_printf(&html, "&#%d;", *at);
        else
            ane_text_append(&html, at, 1);
    }
    free(safe.data);
    return cli_keep(&html);
}

static const char *summary_text(const cli_report *report, const char *key) {
    return cJSON_GetStringValue(cJSON_GetObjectItem(report->summary, key));
}

static void add_tile(ane_text *page, const char *title, const char *figure, const char *remark) {
    ane_text_printf(page, "<div><span>%s</span><b>%s</b><span>%s</span></div>\n", title, figure,
                    remark);
}

static void add_tiles(ane_text *page, const cli_report *report) {
    const char *name = report->data_name, *backend = summary_text(report, "backend");
    const char *prefix = strcmp(name, "training") == 0 ? "train" : name;
    double accuracy = cli_json_number(report->summary, cli_format("%s_accuracy", prefix));
    double rmse = cli_json_number(report->summary, cli_format("%s_rmse", prefix));
    const ane_data_info *data = ane_data_describe(report->data);
    const char *size = cli_count_samples(data, data->samples);
    ane_text_printf(page, "<div class=\"tiles\">\n");
    if (!isnan(accuracy))
        add_tile(page, cli_format("%s accuracy", name), cli_percent(accuracy), size);
    if (report->task == ANE_TASK_CLASSES) {
        const ane_metrics_info *classes = ane_metrics_describe(report->metrics);
        add_tile(page, "balanced accuracy", cli_percent(classes->balanced_accuracy),
                 cli_format("largest class: %s", cli_percent(classes->largest_class_share)));
    }
    if (!isnan(rmse)) add_tile(page, cli_format("%s RMSE", name), cli_figure(rmse), size);
    add_tile(page, cli_format("%s loss", name),
             cli_format("%.4g", cli_json_number(report->summary, cli_format("%s_loss", prefix))),
             prefix == name
                 ? cli_format("%.4g in training", cli_json_number(report->summary, "train_loss"))
                 : "nothing was held out");
    add_tile(page, "steps", cli_count((int64_t)cli_json_number(report->summary, "steps")),
             cli_format("ending in epoch %.0f", cli_json_number(report->summary, "epochs")));
    add_tile(page,
             strcmp(backend, "sim") == 0 ? "simulator time, not an ANE's"
                                         : cli_format("time on %s", backend),
             cli_duration(cli_json_number(report->summary, "train_seconds")),
             cli_format("%s a step",
                        cli_duration(cli_json_number(report->summary, "us_per_step") / 1e6)));
    add_tile(page, "parameters", cli_count((int64_t)cli_json_number(report->summary, "parameters")),
             "kept in fp32");
    ane_text_printf(page, "</div>\n");
}

static void add_row(ane_text *page, const char *key, const cJSON *value) {
    if (!value || cJSON_IsNull(value) || isnan(value->valuedouble)) return;
    const char *text = cJSON_IsBool(value)     ? (cJSON_IsTrue(value) ? "true" : "false")
                       : cJSON_IsNumber(value) ? cli_format("%.10g", value->valuedouble)
                                               : value->valuestring;
    ane_text_printf(page, "<tr><th scope=\"row\">%s</th><td>%s</td></tr>\n", key, cli_html(text));
}

static bool is_main_setting(const char *key) {
    static const char *const keys[] = {"data",  "test",  "validation", "init", "model", "epochs",
                                       "steps", "batch", "optimizer",  "lr",   "seed",  "schedule"};
    for (size_t i = 0; i < ANE_LENGTH(keys); i++)
        if (strcmp(key, keys[i]) == 0) return true;
    return false;
}

static void add_settings(ane_text *page) {
    cJSON *settings = cli_config_json();
    ane_text_printf(
        page, "<section><h2>Settings</h2><p>As in " CLI_CONFIG_FILE "</p><table class=\"list\">\n");
    for (const cJSON *item = settings->child; item; item = item->next)
        if (is_main_setting(item->string)) add_row(page, item->string, item);
    ane_text_printf(page, "</table><details><summary>All others</summary><table class=\"list\">\n");
    for (const cJSON *item = settings->child; item; item = item->next)
        if (!is_main_setting(item->string)) add_row(page, item->string, item);
    ane_text_printf(page, "</table></details></section>\n");
    cJSON_Delete(settings);
}

static void add_backend(ane_text *page, const cli_report *report) {
    const ane_session_info *info = ane_session_describe(ane_model_session(report->model));
    const char *keys = "backend|fallback|kernels|threads|us_per_step|skipped_steps|best_epoch",
               *key;
    if (info->half_precision)
        keys = cli_format(
            "%s|route|rung|weights|loss_scale|compiles|cache_hits|evaluations|"
            "programs_per_step|host_bytes_per_step|host_us_per_step|device_us_per_step",
            keys);
    ane_text_printf(
        page, "<section><h2>Backend</h2><p>What really ran the steps</p><table class=\"list\">\n");
    for (int i = 0; (key = cli_word(keys, i)); i++)
        add_row(page, key, cJSON_GetObjectItem(report->summary, key));
    ane_text_printf(page, "</table></section>\n");
}

static const char *last_name(const char *path) {
    size_t end = strlen(path);
    while (end > 1 && path[end - 1] == '/') end--;
    size_t start = end;
    while (start && path[start - 1] != '/') start--;
    return cli_format("%.*s", (int)(end - start), path + start);
}

static void add_head(ane_text *page, const cli_report *report) {
    const char *name = cli_html(last_name(report->folder));
    const ane_session_info *info = ane_session_describe(ane_model_session(report->model));
    ane_text_printf(page,
                    "<!DOCTYPE html>\n<html lang=\"en\"><head><meta charset=\"utf-8\">\n"
                    "<meta name=\"viewport\" content=\"width=device-width,initial-scale=1\">\n"
                    "<meta http-equiv=\"Content-Security-Policy\" "
                    "content=\"default-src 'none'; img-src data:; style-src 'unsafe-inline'\">\n");
    ane_text_printf(page, "<title>%s: ane-train report</title>\n<style>\n%s</style></head><body>\n",
                    name, style);
    ane_text_printf(page, "<header><h1>%s</h1><p>%s, trained on %s with %s</p></header>\n", name,
                    cli_html(cli_model_name(ane_model_describe(report->model))),
                    cli_html(last_name(cli_settings.data)), cli_describe_backend(info));
}

cli_status cli_report_write(const cli_report *report) {
    ane_text page = {0};
    add_head(&page, report);
    add_tiles(&page, report);
    ane_text_printf(&page, "<main>\n");
    cli_report_add_curves(&page, report);
    cli_status status = cli_report_add_results(&page, report);
    add_settings(&page);
    add_backend(&page, report);
    ane_text_printf(&page, "</main>\n<footer>ane-train %s</footer></body></html>\n", ane_version());
    const char *path = cli_join(report->folder, CLI_REPORT_FILE), *html = cli_string(&page);
    if (!status) status = cli_check(ane_file_replace(path, html, page.length));
    free(page.data);
    return status;
}
