// y = activation(a b + bias), shaped for a GPU: many work-items that share tiles in local memory.
//
// A work-group of SIDE x SIDE makes a TILE x TILE piece of y, and each work-item BLOCK x BLOCK of
// its entries, in registers. The host defines SIDE, BLOCK and DEPTH from the device's limits.

#define TILE (SIDE * BLOCK)
#define FOR_BLOCK(i) _Pragma("unroll") for (int i = 0; i < BLOCK; i++)

kernel __attribute__((reqd_work_group_size(SIDE, SIDE, 1)))
void product(int M, int N, int K, int parts,
             global const float *a, int a_start, axes a_batch, axes a_rows, axes a_columns,
             global const float *b, int b_start, axes b_batch, axes b_rows, axes b_columns,
             global float *y, int y_start, axes y_batch, axes y_rows,
             global const float *bias, int has_bias, int kind, float parameter) {
    // The spare column spreads writes down a column over the banks of local memory.
    local float a_tile[DEPTH][TILE + 1], b_tile[DEPTH][TILE + 1];
    local int a_row[TILE];

    a += a_start + offset_of(BATCH, a_batch);
    b += b_start + offset_of(BATCH, b_batch);
    y += y_start + offset_of(BATCH, y_batch) + PART * M * N;
    const int top = get_group_id(0) * TILE, left = get_group_id(1) * TILE;
    // Neighbouring work-items take neighbouring columns, so that their stores join up.
    const int across = get_local_id(0), down = get_local_id(1), me = down * SIDE + across;

    for (int i = me; i < TILE; i += SIDE * SIDE) a_row[i] = offset_of(min(top + i, M - 1), a_rows);
    // Neighbours also load along whichever direction is dense in memory.
    const bool a_along_k = a_columns.s6 == 1, b_along_k = b_columns.s6 != 1;

    float sums[BLOCK][BLOCK];
    FOR_BLOCK(i) FOR_BLOCK(j) sums[i][j] = 0.0f;

    const int k_end = PART_START(PART + 1);
    for (int k0 = PART_START(PART); k0 < k_end; k0 += DEPTH) {
        barrier(CLK_LOCAL_MEM_FENCE);  // a_row is written, and the last tiles are finished with
        for (int e = me; e < TILE * DEPTH; e += SIDE * SIDE) {
            const int i = a_along_k ? e / DEPTH : e % TILE, ka = a_along_k ? e % DEPTH : e / TILE;
            const int j = b_along_k ? e / DEPTH : e % TILE, kb = b_along_k ? e % DEPTH : e / TILE;
            a_tile[ka][i] = k0 + ka < k_end ? a[a_row[i] + offset_of(k0 + ka, a_columns)] : 0.0f;
            b_tile[kb][j] = k0 + kb < k_end && left + j < N
                ? b[offset_of(k0 + kb, b_rows) + (left + j) * b_columns.s6] : 0.0f;
        }
        barrier(CLK_LOCAL_MEM_FENCE);

        for (int k = 0; k < DEPTH; k++) {
            float from_a[BLOCK], from_b[BLOCK];
            FOR_BLOCK(i) from_a[i] = a_tile[k][down + i * SIDE];
            FOR_BLOCK(j) from_b[j] = b_tile[k][across + j * SIDE];
            FOR_BLOCK(i) FOR_BLOCK(j) sums[i][j] += from_a[i] * from_b[j];
        }
    }

    FOR_BLOCK(i) FOR_BLOCK(j) {
        const int row = top + down + i * SIDE, column = left + across + j * SIDE;
        if (row < M && column < N) {
            const float z = sums[i][j] + (has_bias ? bias[column] : 0.0f);
            y[offset_of(row, y_rows) + column] = activate(z, kind, parameter);
        }
    }
}
