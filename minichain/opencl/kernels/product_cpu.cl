// y = activation(a b + bias), shaped for a CPU: a few work-items, each looping over a large block.
//
// The innermost loop keeps 6 x 16 sums in vector registers. For each k it loads 16 floats of b and
// 6 of a, and does 96 multiply-adds. b is read in panels of 16 columns; a is read where it lies,
// through tables of offsets. The host defines LANES = 16, ROWS and DEPTH.

// offsets[i] = offset_of(first + i, a), counting up as an odometer does rather than dividing.
void tabulate(int *offsets, int first, int count, axes a) {
    int fast = first % a.s2, middle = first / a.s2 % a.s1, offset = offset_of(first, a);
    for (int i = 0; i < count; i++) {
        offsets[i] = offset;
        offset += a.s6;
        if (++fast == a.s2) {
            fast = 0;
            offset += a.s5 - a.s2 * a.s6;
            if (++middle == a.s1) {
                middle = 0;
                offset += a.s4 - a.s1 * a.s5;
            }
        }
    }
}

typedef union { floats all; float each[LANES]; } lanes;

// Up to LANES floats, `step` apart. Any lanes left over are zero.
floats gather(global const float *from, int count, int step) {
    lanes v = {ZERO};
    for (int j = 0; j < min(count, LANES); j++) v.each[j] = from[j * step];
    return v.all;
}

#define LOAD(from, count) \
    ((count) >= LANES ? *(global const floats *)(from) : gather(from, count, 1))

// Copy b (K, N) into panels (N / LANES, K, LANES), so that the product reads it in order.
kernel void pack(int K, int N, global const float *b, int start, axes batch, axes rows,
                 axes columns, global floats *panels) {
    const int first = ITEM * LANES, count = min(LANES, K - first), step = columns.s6;
    int offsets[LANES];
    tabulate(offsets, first, count, rows);
    b += start + offset_of(get_global_id(1), batch);
    panels += get_global_id(1) * ((N + LANES - 1) / LANES) * K + first;
    for (int j = 0; j < N; j += LANES, panels += K) {
        for (int k = 0; k < count; k++) {
            global const float *from = b + offsets[k] + j * step;
            if (step == 1 && j + LANES <= N) {
                panels[k] = *(global const floats *)from;
            } else {
                global float *to = (global float *)(panels + k);
                for (int l = 0; l < LANES; l++) to[l] = j + l < N ? from[l * step] : 0.0f;
            }
        }
    }
}

kernel void product(int M, int N, int K, int parts,
                    global const float *a, int a_start, axes a_batch, axes a_rows, axes a_columns,
                    global const float *b, int b_start, axes b_batch, int b_step, int panel_step,
                    global float *y, int y_start, axes y_batch, axes y_rows,
                    global const float *bias, int has_bias, int kind, float parameter) {
    a += a_start + offset_of(BATCH, a_batch);
    b += b_start + offset_of(BATCH, b_batch);
    y += y_start + offset_of(BATCH, y_batch) + PART * M * N;

    // This work-item's block: even shares, of whole sixes of rows and whole panels.
    const int sixes = (M + 5) / 6, panels = (N + LANES - 1) / LANES;
    const int top = 6 * share_start(sixes, ITEM);
    const int height = min(6 * share_start(sixes, ITEM + 1), M) - top;
    const int first_panel = panels * get_global_id(1) / get_global_size(1);
    const int last_panel = panels * (get_global_id(1) + 1) / get_global_size(1);
    int a_row[ROWS], y_row[ROWS], a_column[DEPTH];
    tabulate(a_row, top, height, a_rows);
    tabulate(y_row, top, height, y_rows);

    // The sum over k goes in slices, so that the slice of b stays in the cache for all the rows.
    const int k_first = PART_START(PART), length = PART_START(PART + 1) - k_first;
    const int slices = max((length + DEPTH - 1) / DEPTH, 1);
    for (int slice = 0, k0 = k_first; slice < slices; slice++) {
        const int depth = (length + slice) / slices;
        if (depth > 0) tabulate(a_column, k0, depth, a_columns);

        for (int i = 0; i < height; i += 6) {
            // Past the last row, read it again: those sums are never stored.
            #define ROW(r) (a + a_row[min(i + r, height - 1)])
            global const float *a0 = ROW(0), *a1 = ROW(1), *a2 = ROW(2);
            global const float *a3 = ROW(3), *a4 = ROW(4), *a5 = ROW(5);

            for (int panel = first_panel; panel < last_panel; panel++) {
                global const float *b_row = b + panel * panel_step + k0 * b_step;
                floats s0 = ZERO, s1 = ZERO, s2 = ZERO, s3 = ZERO, s4 = ZERO, s5 = ZERO;
                #pragma unroll 4
                for (int k = 0; k < depth; k++, b_row += b_step) {
                    const floats v = *(global const floats *)b_row;
                    const long at = a_column[k];
                    s0 += a0[at] * v;
                    s1 += a1[at] * v;
                    s2 += a2[at] * v;
                    s3 += a3[at] * v;
                    s4 += a4[at] * v;
                    s5 += a5[at] * v;
                }

                const floats sums[6] = {s0, s1, s2, s3, s4, s5};
                const int j = panel * LANES, width = N - j;
                const floats offset = has_bias ? LOAD(bias + j, width) : ZERO;
                for (int r = 0; r < min(6, height - i); r++) {
                    global float *to = y + y_row[i + r] + j;
                    floats total = sums[r] + (slice == 0 ? offset : LOAD(to, width));
                    if (kind && slice == slices - 1) total = activate(total, kind, parameter);
                    if (width >= LANES) {
                        *(global floats *)to = total;
                    } else {
                        const lanes v = {total};
                        for (int l = 0; l < width; l++) to[l] = v.each[l];
                    }
                }
            }
        }
        k0 += depth;
    }
}
