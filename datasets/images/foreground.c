#include "datasets/images/foreground.h"

#include <math.h>
#include <string.h>

enum { LEVELS = 256 };

// Gives the picture without its dark details (a closing), or without its light ones (an opening).
// Its edge pixels are first repeated for `radius` more, so that a shadow that runs out of the
// picture is not taken for a detail.
static ane_status find_background(ane_image_channel picture, int radius, bool light,
                                  ane_image_channel *out) {
    ANE_TRY(ane_image_channel_create(picture.width + 2 * radius, picture.height + 2 * radius, out));
    for (int y = 0; y < out->height; y++) {
        int row = ANE_MIN(ANE_MAX(y - radius, 0), picture.height - 1);
        for (int x = 0; x < out->width; x++) {
            int column = ANE_MIN(ANE_MAX(x - radius, 0), picture.width - 1);
            out->values[y * out->width + x] = picture.values[row * picture.width + column];
        }
    }
    ANE_TRY(ane_image_channel_spread(*out, radius, light));
    return ane_image_channel_spread(*out, radius, !light);
}

static double mean_of(ane_image_channel channel) {
    double sum = 0;
    for (int i = 0; i < ane_image_channel_area(channel); i++) sum += channel.values[i];
    return sum / ane_image_channel_area(channel);
}

static double border_mean(ane_image_channel channel) {
    double sum = 0;
    const float *last_row = channel.values + (channel.height - 1) * channel.width;
    for (int x = 0; x < channel.width; x++) sum += channel.values[x] + last_row[x];
    for (int y = 0; y < channel.height; y++)
        sum += channel.values[y * channel.width] + channel.values[(y + 1) * channel.width - 1];
    return sum / (2 * (channel.width + channel.height));
}

// Tells whether the foreground is darker than the background. Most pixels around a line are
// background, so the picture's mean is on the background's side of the midpoint between the local
// maxima and minima.
static ane_status is_foreground_dark(ane_image_channel picture, int radius, bool *dark) {
    size_t area = (size_t)ane_image_channel_area(picture);
    float *both = ane_alloc(2 * area, sizeof *both);
    if (!both) return ANE_E_MEMORY;
    ane_image_channel high = {both, picture.width, picture.height}, low = high;
    low.values += area;
    memcpy(high.values, picture.values, area * sizeof *both);
    memcpy(low.values, picture.values, area * sizeof *both);
    ane_status status = ane_image_channel_spread(high, radius, true);
    if (!status) status = ane_image_channel_spread(low, radius, false);
    // A bold figure may fill most of the picture, but the background still shows at the border.
    bool filled = mean_of(high) - mean_of(low) > 0.3;
    double middle = (mean_of(high) + mean_of(low)) / 2;
    *dark = mean_of(picture) > middle || (filled && border_mean(picture) > middle);
    free(both);
    return status;
}

static ane_status remove_background(ane_image_channel picture, bool solid,
                                    ane_image_foreground_report *report) {
    int side = ANE_MAX(picture.width, picture.height);
    if (solid)
        report->dark = mean_of(picture) < border_mean(picture);
    else
        ANE_TRY(is_foreground_dark(picture, side / 10 + 1, &report->dark));
    ane_image_channel background;
    int radius = side / (solid ? 2 : 6) + 1;
    ane_status status = find_background(picture, radius, report->dark, &background);
    float lowest = 1, highest = 0;
    for (int i = 0; !status && i < ane_image_channel_area(picture); i++) {
        int x = i % picture.width + radius, y = i / picture.width + radius;
        float bare = background.values[y * background.width + x],
              gap = fabsf(bare - picture.values[i]);
        // A shadow dims foreground and background alike, so divide by the background's brightness.
        // The floor of 0.25 keeps the noise of dark parts down.
        picture.values[i] = report->dark ? gap / fmaxf(bare, 0.25f) : gap;
        lowest = fminf(lowest, bare);
        highest = fmaxf(highest, bare);
    }
    report->uneven = highest - lowest > 0.1f;
    free(background.values);
    return status;
}

typedef struct {
    float background, threshold, foreground;
} grey_levels;

// Returns the level below which lie `share` of the counts from level `first` on.
static int quantile(const double *counts, int first, double share) {
    double total = 0, below = 0;
    for (int i = first; i < LEVELS; i++) total += counts[i];
    int level = first;
    for (; level < LEVELS - 1 && below + counts[level] < share * total; level++)
        below += counts[level];
    return level;
}

// Returns the first level of the foreground by Otsu's method, which maximises the variance between
// foreground and background.
static int best_threshold(const double *counts, int lowest) {
    double total = 0, sum = 0, below = 0, sum_below = 0, best = 0;
    for (int i = 0; i < LEVELS; i++) {
        total += counts[i];
        sum += i * counts[i];
    }
    int chosen = lowest;
    for (int i = 0; i < LEVELS && below < total; i++) {
        double gap = below > 0 ? (sum - sum_below) / (total - below) - sum_below / below : 0;
        double apart = below * (total - below) * gap * gap;
        if (i >= lowest && apart > best) {
            best = apart;
            chosen = i;
        }
        below += counts[i];
        sum_below += i * counts[i];
    }
    return chosen;
}

static grey_levels find_levels(ane_image_channel foreground, bool solid) {
    enum { FAINTEST = 14, NOISE_SPREADS = 6 };
    double counts[LEVELS] = {0};
    for (int i = 0; i < ane_image_channel_area(foreground); i++)
        counts[(int)(fminf(foreground.values[i], 1) * (LEVELS - 1))]++;
    int background = quantile(counts, 0, solid ? 0.15 : 0.4);
    int noise = background - quantile(counts, 0, solid ? 0.05 : 0.15);
    int lowest = ANE_MIN(background + ANE_MAX(NOISE_SPREADS * noise, FAINTEST), LEVELS - 1);
    int threshold = solid ? lowest : best_threshold(counts, lowest);
    int full = quantile(counts, threshold, solid ? 0.99 : 0.6);
    // Go below Otsu's threshold, so that the faint parts of a stroke stay joined to it.
    threshold = ANE_MAX(lowest, (background + 2 * threshold) / 3);
    float unit = 1.0f / (LEVELS - 1);
    return (grey_levels){(float)background * unit, (float)threshold * unit,
                         (float)ANE_MAX(full, background + 1) * unit};
}

// A mark is a connected group of foreground pixels.
typedef struct {
    int left, top, right, bottom;
    double mass;
    bool kept;
} mark;

typedef struct {
    ane_image_channel foreground;
    float threshold;
    int *owners;  // Each pixel has its mark's position plus 1, or 0 for none.
    int *pending;
    mark *marks;
    size_t count, capacity;
} mark_map;

static void include(mark *box, mark part) {
    box->left = ANE_MIN(box->left, part.left);
    box->top = ANE_MIN(box->top, part.top);
    box->right = ANE_MAX(box->right, part.right);
    box->bottom = ANE_MAX(box->bottom, part.bottom);
    box->mass += part.mass;
}

static mark flood(mark_map *map, int start) {
    int width = map->foreground.width, waiting = 1, owner = (int)map->count + 1;
    mark found = {width, map->foreground.height, 0, 0, 0, false};
    map->pending[0] = start;
    map->owners[start] = owner;
    while (waiting) {
        int at = map->pending[--waiting], x = at % width, y = at / width;
        include(&found, (mark){x, y, x, y, map->foreground.values[at], false});
        for (int row = ANE_MAX(y - 1, 0); row <= ANE_MIN(y + 1, map->foreground.height - 1);
             row++) {
            for (int column = ANE_MAX(x - 1, 0); column <= ANE_MIN(x + 1, width - 1); column++) {
                int next = row * width + column;
                if (map->owners[next] || map->foreground.values[next] < map->threshold) continue;
                map->owners[next] = owner;
                map->pending[waiting++] = next;
            }
        }
    }
    return found;
}

static ane_status find_marks(mark_map *map) {
    size_t area = (size_t)ane_image_channel_area(map->foreground);
    map->owners = ane_alloc(2 * area, sizeof *map->owners);
    if (!map->owners) return ANE_E_MEMORY;
    map->pending = map->owners + area;
    for (int at = 0; at < (int)area; at++) {
        if (map->owners[at] || map->foreground.values[at] < map->threshold) continue;
        ANE_TRY(ane_reserve(&map->marks, &map->capacity, map->count + 1, sizeof *map->marks));
        map->marks[map->count] = flood(map, at);
        map->count++;
    }
    return ANE_OK;
}

static int edges_touched(const mark_map *map, mark box) {
    return (box.left == 0) + (box.top == 0) + (box.right == map->foreground.width - 1) +
           (box.bottom == map->foreground.height - 1);
}

// Returns a mark's mass, divided by 10 for each edge that it touches: what runs out of the picture
// is more likely a page's edge or a shadow than the figure.
static double importance(const mark_map *map, mark box) {
    return box.mass * pow(0.1, edges_touched(map, box));
}

static bool belongs(const mark_map *map, mark figure, mark part) {
    int across = ANE_MAX(part.left - figure.right, figure.left - part.right);
    int down = ANE_MAX(part.top - figure.bottom, figure.top - part.bottom);
    int size = ANE_MAX(figure.right - figure.left, figure.bottom - figure.top) + 1;
    double gap = (double)ANE_MAX(across, down) / size, share = part.mass / figure.mass;
    if (edges_touched(map, part) && !edges_touched(map, figure) && (gap > 0.15 || share > 1))
        return false;
    return (gap < 0.1 && share > 0.005) || (gap < 0.3 && share > 0.06) ||
           (gap < 0.7 && share > 0.25);
}

// Keeps the largest mark and those near it, because a pen may skip, and a 5 may have a loose bar.
static void choose_figure(mark_map *map) {
    enum { MOST_ROUNDS = 20 };
    mark *largest = map->marks;
    for (size_t i = 1; i < map->count; i++)
        if (importance(map, map->marks[i]) > importance(map, *largest)) largest = &map->marks[i];
    largest->kept = true;
    mark figure = *largest;
    bool grew = true;
    for (int round = 0; grew && round < MOST_ROUNDS; round++) {
        grew = false;
        for (size_t i = 0; i < map->count; i++) {
            if (map->marks[i].kept || !belongs(map, figure, map->marks[i])) continue;
            include(&figure, map->marks[i]);
            map->marks[i].kept = true;
            grew = true;
        }
    }
}

ane_status ane_image_extract_foreground(ane_image_channel picture, bool solid,
                                        ane_image_foreground_report *out) {
    *out = (ane_image_foreground_report){0};
    ANE_TRY(remove_background(picture, solid, out));
    grey_levels levels = find_levels(picture, solid);
    mark_map map = {.foreground = picture, .threshold = levels.threshold};
    ane_status status = find_marks(&map);
    out->found = !status && map.count;
    if (out->found) choose_figure(&map);
    for (int i = 0; out->found && i < ane_image_channel_area(picture); i++) {
        bool kept = map.owners[i] && map.marks[map.owners[i] - 1].kept;
        float foreground =
            (picture.values[i] - levels.background) / (levels.foreground - levels.background);
        picture.values[i] = kept ? fminf(foreground, 1) : 0;
        out->specks = out->specks || (map.owners[i] && !kept);
    }
    free(map.owners);
    free(map.marks);
    return status;
}
