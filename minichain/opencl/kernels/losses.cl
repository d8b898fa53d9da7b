// Each row's loss and gradient, times `share`: 1 over the number of rows that count.
// A negative label marks a row that does not.
kernel void cross_entropy(int rows, int columns, global const float *x, global const int *labels,
                          global float *losses, global float *gx, int classes, float share) {
    FOR_ROWS(n) {
        global const float *scores = x + n * classes;
        global float *g = gx + n * classes;
        float largest = -INFINITY, total = 0.0f;
        for (int k = 0; k < classes; k++) largest = fmax(largest, scores[k]);
        for (int k = 0; k < classes; k++) total += g[k] = exp(scores[k] - largest);

        const int label = labels[n];
        losses[n] = label < 0 ? 0.0f : share * (log(total) - (scores[label] - largest));
        for (int k = 0; k < classes; k++) {
            g[k] = label < 0 ? 0.0f : share * (g[k] / total - (k == label));
        }
    }
}
