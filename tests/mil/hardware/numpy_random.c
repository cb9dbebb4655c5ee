#include "tests/mil/hardware/numpy_random.h"

#include <math.h>
#include <stdint.h>

// These are the high and low halves of the state and the increment, as
// default_rng(seed).bit_generator.state shows them.
static const uint64_t starts[][4] = {
    {0x1aa1b5345996452d, 0x09585eb7a69561e3, 0x418ddadb3af71a82, 0x588133bc447873a9},
    {0x9c5b484bfedb756c, 0x2a6e7d6f320fbc7e, 0x922af2da2645f895, 0xa19857b95740937b},
    {0x692416b3311ec79c, 0x2a21eb1bc4f483cc, 0x5bae0a5743882ba5, 0xd1ad0f9f2cb8dbef},
    {0xf38b68fdd16b0f8d, 0xa7f7267aef605897, 0xa7043c160277735a, 0x2ed88b8bc66abe1f},
    {0x76339b92f88ff6f3, 0x4f69f00c3a703764, 0xd1596989777d52ac, 0xa8edb0f4250cac59},
    {0xe500c1d129ce9183, 0xd973b921e554efee, 0xaf6f7b8c936ab4a4, 0x4f020b7b2d10234d},
    {0xf9e9d9de00cec02c, 0x0221da5fecc3221c, 0x2422da21591a8d02, 0xc94be043bd69356b},
    {0x9d0aecc4e7b18891, 0x9ae2415a6b292038, 0xc4751896ce8acebf, 0x66887f5ac070d959},
};

#define TAIL_START 3.6541528853610088

static __uint128_t joined(uint64_t high, uint64_t low) {
    return (__uint128_t)high << 64 | low;
}

static double density(double x) {
    return exp(-x * x / 2);
}

numpy_random numpy_default_rng(int seed) {
    const uint64_t *start = starts[seed];
    numpy_random random = {joined(start[0], start[1]), joined(start[2], start[3]), {0}};
    // All layers have one area. Layer 0 is the base, which includes the tail, and layer 1 the top.
    double area = TAIL_START * density(TAIL_START) + sqrt(M_PI / 2) * erfc(TAIL_START / sqrt(2));
    double *edges = random.edges;
    edges[0] = area / density(TAIL_START);
    edges[ZIGGURAT_LAYERS - 1] = TAIL_START;
    for (int i = ZIGGURAT_LAYERS - 2; i > 0; i--)
        edges[i] = sqrt(-2 * log(area / edges[i + 1] + density(edges[i + 1])));
    return random;
}

static uint64_t next_bits(numpy_random *random) {
    random->state =
        random->state * joined(0x2360ed051fc65da4, 0x4385df649fccf645) + random->increment;
    uint64_t mixed = (uint64_t)(random->state >> 64) ^ (uint64_t)random->state;
    unsigned turn = (unsigned)(random->state >> 122);
    return mixed >> turn | mixed << (-turn & 63);
}

static double uniform(numpy_random *random) {
    return (double)(next_bits(random) >> 11) * 0x1p-53;
}

static double from_tail(numpy_random *random) {
    for (;;) {
        double beyond = -log1p(-uniform(random)) / TAIL_START;
        if (-2 * log1p(-uniform(random)) > beyond * beyond) return TAIL_START + beyond;
    }
}

double numpy_normal(numpy_random *random) {
    for (;;) {
        // From the lowest, the bits give the layer (8 bits), the sign (1) and the position (52).
        uint64_t bits = next_bits(random), position = bits >> 9 & ((1ull << 52) - 1);
        unsigned layer = bits & 255;
        double x = (double)position * 0x1p-52 * random->edges[layer], sign = bits & 256 ? -1 : 1;
        if (layer == 0) {
            if (x < TAIL_START) return sign * x;
            return position & 256 ? -from_tail(random) : from_tail(random);
        }
        double inner = layer == 1 ? 0 : random->edges[layer - 1];
        if (x < inner) return sign * x;
        double low = density(random->edges[layer]);
        if (low + (density(inner) - low) * uniform(random) < density(x)) return sign * x;
    }
}
