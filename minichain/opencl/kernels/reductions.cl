// A cell whose value is a long sum has a team, whose members share the terms and then pool them.
//
// On a CPU a team is one work-item. On a GPU a work-group holds the teams of up to 32 neighbouring
// columns, so that neighbours read neighbouring memory whether the sum runs down or along a row.

enum { SUM, MAXIMUM, MINIMUM };

#define NEUTRAL(kind) ((kind) == SUM ? 0.0f : (kind) == MAXIMUM ? -INFINITY : INFINITY)
// Unlike fmax and fmin, these let NaN through.
#define JOINING(a, b, kind) \
    ((kind) == SUM ? a + b : ((kind) == MAXIMUM ? b > a : b < a) || b != b ? b : a)

#if GPU
#define MOST_ITEMS 256
#define LOCAL_ITEM ((int)get_local_id(0))
#define GROUP_SIZE ((int)get_local_size(0))

// A power of two, as the group's size is. `spread_teams` on the host has the same rule.
int teams_in_a_group(int columns) {
    int teams = 1;
    while (teams < columns && teams < min(32, GROUP_SIZE)) teams *= 2;
    return teams;
}

// Up to 16 members each join some of the shares, and then every member joins what those have.
// A tree of halvings would need a loop of barriers, and PoCL 7.1 gets two such in a row wrong.
// Every work-item must call it.
float pooled(float share, int kind, int teams, local float *shares) {
    const int gatherers = min(16 * teams, GROUP_SIZE);
    barrier(CLK_LOCAL_MEM_FENCE);
    shares[LOCAL_ITEM] = share;
    barrier(CLK_LOCAL_MEM_FENCE);
    if (LOCAL_ITEM < gatherers) {
        for (int i = LOCAL_ITEM + gatherers; i < GROUP_SIZE; i += gatherers) {
            share = JOINING(share, shares[i], kind);
        }
        shares[LOCAL_ITEM] = share;
    }
    barrier(CLK_LOCAL_MEM_FENCE);
    float whole = NEUTRAL(kind);
    for (int i = LOCAL_ITEM % teams; i < gatherers; i += teams) {
        whole = JOINING(whole, shares[i], kind);
    }
    return whole;
}

// A team past the last column does that column again, to keep to the barriers, and stores nothing.
#define FOR_TEAMS(r, c) \
    local float shares[MOST_ITEMS]; \
    const int teams = teams_in_a_group(columns), groups = (columns + teams - 1) / teams; \
    const int member = LOCAL_ITEM / teams, members = GROUP_SIZE / teams; \
    const int r = get_group_id(0) / groups; \
    const int column = get_group_id(0) % groups * teams + LOCAL_ITEM % teams; \
    const int c = min(column, columns - 1); \
    const bool leads = member == 0 && column < columns;
#define POOLED(share, kind) pooled(share, kind, teams, shares)
#else
#define FOR_TEAMS(r, c) \
    const int member = 0, members = 1; \
    const bool leads = true; \
    FOR_CELLS(r, c)
#define POOLED(share, kind) (share)
#endif

#define FOR_SHARE(i, count) for (int i = member; i < (count); i += members)

// For a team to each row, where a vector holds neighbouring terms of one sum.
#define FOR_RUN(k, count) for (int k = member * LANES; k < (count); k += members * LANES)
#define ACROSS(share, kind) POOLED(of_lanes(share, kind), kind)

float of_lanes(floats v, int kind) {
#if LANES == 1
    return v;
#else
#if LANES == 16
    const float8 eight = JOINING(v.lo, v.hi, kind);
#else
    const float8 eight = v;
#endif
    const float4 four = JOINING(eight.lo, eight.hi, kind);
    const float2 two = JOINING(four.lo, four.hi, kind);
    return JOINING(two.lo, two.hi, kind);
#endif
}

// One round of a reduction: x (outer, n, width) to y (outer, parts, width), `span` at a time.
kernel void fold(int rows, int columns, global const float *x, global float *y,
                 int n, int width, int parts, int span, int kind) {
    FOR_TEAMS(r, c) {
        const int first = r % parts * span, count = min(span, n - first), left = width - c * LANES;
        global const float *part = x + (r / parts * n + first) * width + c * LANES;
        floats total = NEUTRAL(kind);
        if (kind == SUM) {
            FOR_SHARE(i, count) total += LOAD(part + i * width, left, 0);
        } else {
            FOR_SHARE(i, count) {
                const floats term = LOAD(part + i * width, left, 0);
                total = JOINING(total, term, kind);
            }
        }
        total = POOLED(total, kind);
        if (leads) STORE(y + r * width + c * LANES, left, total);
    }
}
