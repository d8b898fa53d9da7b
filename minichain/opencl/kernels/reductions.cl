enum { SUM, MAXIMUM, MINIMUM };

// One round of a reduction: x (outer, n, columns) to y (outer, parts, columns), `span` at a time.
kernel void fold(int rows, int columns, global const floats *x, global floats *y,
                 int n, int parts, int span, int kind) {
    FOR_ROWS(r) {
        const int first = r % parts * span, count = min(span, n - first);
        global const floats *part = x + (r / parts * n + first) * columns;
        FOR_COLUMNS(c) {
            floats total = kind == SUM ? 0.0f : kind == MAXIMUM ? -INFINITY : INFINITY;
            for (int i = 0; i < count; i++) {
                const floats v = part[i * columns + c];
                if (kind == SUM) total += v;
                else if (kind == MAXIMUM) total = v > total || v != v ? v : total;
                else total = v < total || v != v ? v : total;
            }
            y[r * columns + c] = total;
        }
    }
}
