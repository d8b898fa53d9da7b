// Work-items cannot take turns at one generator, so each hashes its own index with the seed.

// Every bit of the result depends on every bit of h: shifts carry bits down, products carry them up.
uint scramble(uint h) {
    h = (h ^ (h >> 16)) * 0x85ebca6bu;
    h = (h ^ (h >> 13)) * 0xc2b2ae35u;
    return h ^ (h >> 16);
}

// In [0, 1), from the 24 bits that a float holds exactly.
float random_share(uint index, uint2 seed) {
    return (scramble(scramble(index ^ seed.x) + seed.y) >> 8) * 0x1p-24f;
}

kernel void dropout(int rows, int columns, global const float *x, global float *y, uint2 seed,
                    float ratio) {
    const float scale = 1.0f / (1.0f - ratio);
    FOR_ROWS(i) y[i] = x[i] * (random_share(i, seed) >= ratio ? scale : 0.0f);
}
