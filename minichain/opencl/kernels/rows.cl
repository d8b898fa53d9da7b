// Ops on each row of a table that is `width` wide, with a team to a row. See reductions.cl.

#define AT(array, filler) LOAD(array + r * width + k, width - k, filler)
#define PUT(array, value) STORE(array + r * width + k, width - k, value)

// Each row's loss, whether it counts, and its gradient. A label that is no class does not count.
kernel void cross_entropy(int rows, int columns, global const float *x, global const int *labels,
                          global float2 *losses, global float *gx, int width, int ignored) {
    FOR_TEAMS(r, c) {
        floats highest = -INFINITY, shares_of_total = 0.0f;
        FOR_RUN(k, width) highest = fmax(highest, AT(x, -INFINITY));
        const float largest = ACROSS(highest, MAXIMUM);
        FOR_RUN(k, width) {
            const floats e = exp(AT(x, -INFINITY) - largest);
            shares_of_total += e;
            PUT(gx, e);
        }
        const float total = ACROSS(shares_of_total, SUM);

        const int label = labels[r];
        const bool counts = label != ignored && 0 <= label && label < width;
        FOR_RUN(k, width) {
            PUT(gx, counts ? AT(gx, 0) / total : ZERO);
            if (counts && k <= label && label < k + LANES) gx[r * width + label] -= 1.0f;
        }
        const float loss = counts ? log(total) - (x[r * width + label] - largest) : 0.0f;
        if (leads) losses[r] = (float2)(loss, counts ? 1.0f : 0.0f);
    }
}

// Cross-entropy's mean, or with gy its gradient. `sums` holds the losses' total, and their count.
kernel void over_count(int rows, int columns, global const float *x, global const float *sums,
                       global const float *gy, int has_gy, global float *y, int width) {
    FOR_TEAMS(r, c) {
        const float factor = has_gy ? *gy : 1.0f, count = fmax(sums[1], 1.0f);
        FOR_RUN(k, width) PUT(y, AT(x, 0) * factor / count);
    }
}

// y = softmax(scale * x). Row r sees its first `seen` + r % period entries, and the rest become 0.
kernel void softmax(int rows, int columns, global const float *x, global float *y, int width,
                    float scale, int seen, int period) {
    FOR_TEAMS(r, c) {
        const int end = seen + r % period;
        #define SEEN LOAD(x + r * width + k, end - k, -INFINITY)
        floats highest = -INFINITY, shares_of_total = 0.0f;
        FOR_RUN(k, end) highest = fmax(highest, SEEN);
        const float largest = ACROSS(highest, MAXIMUM);
        FOR_RUN(k, width) {
            const floats e = k < end ? exp(scale * (SEEN - largest)) : ZERO;
            shares_of_total += e;
            PUT(y, e);
        }
        const float total = ACROSS(shares_of_total, SUM);
        FOR_RUN(k, end) PUT(y, AT(y, 0) / total);
    }
}

kernel void softmax_backward(int rows, int columns, global const float *y, global const float *gy,
                             global float *gx, int width, float scale) {
    FOR_TEAMS(r, c) {
        floats products = 0.0f;
        FOR_RUN(k, width) products += AT(gy, 0) * AT(y, 0);
        const float average = ACROSS(products, SUM);
        FOR_RUN(k, width) PUT(gx, scale * AT(y, 0) * (AT(gy, 0) - average));
    }
}

kernel void layer_normalize(int rows, int columns, global const float *x,
                            global const float *gamma, global const float *beta, global float *y,
                            global float *x_hat, global float *scales, int width, float eps) {
    FOR_TEAMS(r, c) {
        floats total = 0.0f, squares = 0.0f;
        FOR_RUN(k, width) total += AT(x, 0);
        const float mean = ACROSS(total, SUM) / width;
        FOR_RUN(k, width) {
            const floats d = AT(x, mean) - mean;
            squares += d * d;
        }
        const float scale = 1.0f / sqrt(ACROSS(squares, SUM) / width + eps);
        FOR_RUN(k, width) {
            const floats normalized = (AT(x, 0) - mean) * scale;
            PUT(x_hat, normalized);
            PUT(y, LOAD(gamma + k, width - k, 0) * normalized + LOAD(beta + k, width - k, 0));
        }
        if (leads) scales[r] = scale;
    }
}

kernel void layer_normalization_gx(int rows, int columns, global const float *x_hat,
                                   global const float *scales, global const float *gamma,
                                   global const float *gy, global float *gx, int width) {
    FOR_TEAMS(r, c) {
        #define GX_HAT (AT(gy, 0) * LOAD(gamma + k, width - k, 0))
        floats total = 0.0f, products = 0.0f;
        FOR_RUN(k, width) {
            total += GX_HAT;
            products += GX_HAT * AT(x_hat, 0);
        }
        const float shift = ACROSS(total, SUM) / width;
        const float stretch = ACROSS(products, SUM) / width;
        FOR_RUN(k, width) PUT(gx, scales[r] * (GX_HAT - shift - AT(x_hat, 0) * stretch));
    }
}
