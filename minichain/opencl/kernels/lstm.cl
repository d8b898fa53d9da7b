// The LSTM's cell. A row is a sample and a column a unit; z holds the four blocks a, i, f, o.

#define BLOCK(k) ((4 * n + k) * columns + j)

kernel void lstm_cell(int rows, int columns, global const floats *z, global const floats *c_prev,
                      global floats *gates, global floats *h, global floats *c) {
    FOR_CELLS(n, j) {
        const int unit = n * columns + j;
        const floats a = gates[BLOCK(0)] = tanh(z[BLOCK(0)]);
        const floats i = gates[BLOCK(1)] = sigmoid(z[BLOCK(1)]);
        const floats f = gates[BLOCK(2)] = sigmoid(z[BLOCK(2)]);
        const floats o = gates[BLOCK(3)] = sigmoid(z[BLOCK(3)]);
        c[unit] = a * i + f * c_prev[unit];
        h[unit] = o * tanh(c[unit]);
    }
}

kernel void lstm_cell_backward(int rows, int columns, global const floats *gates,
                               global const floats *c_prev, global const floats *c,
                               global const floats *gh, global const floats *gc_next,
                               global floats *gz, global floats *gc_prev) {
    FOR_CELLS(n, j) {
        const int unit = n * columns + j;
        const floats a = gates[BLOCK(0)], i = gates[BLOCK(1)];
        const floats f = gates[BLOCK(2)], o = gates[BLOCK(3)];
        const floats u = tanh(c[unit]);
        const floats gc = gc_next[unit] + gh[unit] * o * slope_at(u, TANH, 0);
        gz[BLOCK(0)] = gc * i * slope_at(a, TANH, 0);
        gz[BLOCK(1)] = gc * a * slope_at(i, SIGMOID, 0);
        gz[BLOCK(2)] = gc * c_prev[unit] * slope_at(f, SIGMOID, 0);
        gz[BLOCK(3)] = gh[unit] * u * slope_at(o, SIGMOID, 0);
        gc_prev[unit] = gc * f;
    }
}
