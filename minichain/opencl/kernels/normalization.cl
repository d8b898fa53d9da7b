// Batch normalization, on a table of m pixels by channels. Sums are taken in parts of `span` pixels.

// Each part's mean, and its sum of squares about that mean. Summing x * x instead would lose a
// small variance beside a large mean.
kernel void moments_of_parts(int rows, int columns, global const floats *x,
                             global floats *moments, int m, int span) {
    FOR_CELLS(r, c) {
        global const floats *part = x + r * span * columns + c;
        const int count = min(span, m - r * span);
        floats total = 0.0f, squares = 0.0f;
        for (int i = 0; i < count; i++) total += part[i * columns];
        const floats mean = total / (float)count;
        for (int i = 0; i < count; i++) {
            const floats d = part[i * columns] - mean;
            squares += d * d;
        }
        moments[2 * r * columns + c] = mean;
        moments[(2 * r + 1) * columns + c] = squares;
    }
}

// Take in one part after another. The gap between two means adds to the sum of squares.
kernel void join_moments(int rows, int columns, global const floats *moments,
                         global floats *mean, global floats *var, int m, int span) {
    FOR_CELLS(r, c) {
        floats so_far = 0.0f, squares = 0.0f;
        for (int p = 0, seen = 0; seen < m; p++, seen += span) {
            const int count = min(span, m - seen);
            const float weight = (float)count / (seen + count);
            const floats gap = moments[2 * p * columns + c] - so_far;
            so_far += gap * weight;
            squares += moments[(2 * p + 1) * columns + c] + gap * (seen * weight) * gap;
        }
        mean[c] = so_far;
        var[c] = squares / (float)m;
    }
}

kernel void inverse_sigma(int rows, int columns, global const floats *var, global floats *scale,
                          float eps) {
    FOR_CELLS(r, c) scale[c] = 1.0f / sqrt(var[c] + eps);
}

// Working it out again costs less than storing and loading it.
#define X_HAT(i, c) ((x[i] - mean[c]) * scale[c])

kernel void batch_normalize(int rows, int columns, global const floats *x,
                            global const floats *mean, global const floats *scale,
                            global const floats *gamma, global const floats *beta,
                            global floats *y) {
    FOR_CELLS(r, c) {
        const int i = r * columns + c;
        y[i] = gamma[c] * X_HAT(i, c) + beta[c];
    }
}

// Each part's share of ggamma, then of gbeta.
kernel void normalization_sums(int rows, int columns, global const floats *x,
                               global const floats *gy, global const floats *mean,
                               global const floats *scale, global floats *sums, int m, int span) {
    FOR_CELLS(r, c) {
        floats ggamma = 0.0f, gbeta = 0.0f;
        const int end = min((r + 1) * span, m) * columns;
        for (int i = r * span * columns + c; i < end; i += columns) {
            ggamma += gy[i] * X_HAT(i, c);
            gbeta += gy[i];
        }
        sums[2 * r * columns + c] = ggamma;
        sums[(2 * r + 1) * columns + c] = gbeta;
    }
}

// `share` is 1/m, or 0 when the statistics are constants and x has only its direct path.
kernel void normalization_gx(int rows, int columns, global const floats *x,
                             global const floats *gy, global const floats *mean,
                             global const floats *scale, global const floats *gamma,
                             global const floats *sums, global floats *gx, float share) {
    FOR_CELLS(r, c) {
        const int i = r * columns + c;
        const floats ggamma = sums[c], gbeta = sums[columns + c];
        gx[i] = gamma[c] * scale[c] * (gy[i] - share * (gbeta + X_HAT(i, c) * ggamma));
    }
}
