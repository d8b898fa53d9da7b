kernel void take_rows(int rows, int columns, global const floats *table, global const int *ids,
                      global floats *y) {
    FOR_CELLS(r, c) y[r * columns + c] = table[ids[r] * columns + c];
}

// table[ids[i]] += g[i]. Ids repeat, so a work-item for each i would race. Instead each row of the
// table belongs to one bucket, whose work-items read all the ids and add only their own.
kernel void add_to_rows(int rows, int columns, global floats *table, global const int *ids,
                        global const floats *g, int count) {
    FOR_ROWS(bucket) {
        for (int i = 0; i < count; i++) {
            if (ids[i] % rows == bucket) {
                FOR_COLUMNS(c) table[ids[i] * columns + c] += g[i * columns + c];
            }
        }
    }
}

// np.tri: true on and below the diagonal that lies `above` places over the main one.
kernel void lower_triangle(int rows, int columns, global uchar *y, int above) {
    FOR_CELLS(r, c) y[r * columns + c] = c <= r + above;
}
