// A matrix whose rows, and whose columns, each run over up to three axes of an array.
// Entry (i, j) lies at offset_of(i, rows) + offset_of(j, columns).

// Three lengths in s0 to s2 and their strides in s4 to s6, the slowest first.
typedef int8 axes;

int offset_of(int i, axes a) {
    if (a.s1 == 1) return i * a.s6;
    const int line = i / a.s2;
    return line / a.s1 * a.s4 + line % a.s1 * a.s5 + i % a.s2 * a.s6;
}

// A product's sums may be cut into `parts`, each with its own result. Dimension 2 of the launch
// counts those parts, or else the matrices of a batch.
#define BATCH ((int)get_global_id(2) / parts)
#define PART ((int)get_global_id(2) % parts)
#define PART_START(part) ((int)((long)K * (part) / parts))
