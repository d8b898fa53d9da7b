// The activations that a product can apply before it stores its result.
// `parameter` is LeakyReLU's slope or ELU's alpha.

enum { IDENTITY, RELU, LEAKY_RELU, ELU, SIGMOID, TANH };

#define ZERO ((floats)0.0f)
#define ONE ((floats)1.0f)

// e^x / (1 + e^x) for x < 0, so that no exponent is positive.
floats sigmoid(floats x) {
    const floats e = exp(-fabs(x));
    return (x < ZERO ? e : ONE) / (ONE + e);
}

floats activate(floats x, int kind, float parameter) {
    switch (kind) {
        case RELU: return x < ZERO ? ZERO : x;  // this way round, NaN gets through
        case LEAKY_RELU: return x > ZERO ? x : parameter * x;
        case ELU: return x > ZERO ? x : parameter * expm1(x);
        case SIGMOID: return sigmoid(x);
        case TANH: return tanh(x);
        default: return x;
    }
}

// dy/dx from y alone, so that x need never be stored.
floats slope_at(floats y, int kind, float parameter) {
    switch (kind) {
        case RELU: return y > ZERO ? ONE : ZERO;
        case LEAKY_RELU: return y > ZERO ? ONE : (floats)parameter;
        case ELU: return y > ZERO ? ONE : y + parameter;
        case SIGMOID: return y * (ONE - y);
        case TANH: return ONE - y * y;
        default: return ONE;
    }
}

kernel void activate_all(int rows, int columns, global const floats *x, global floats *y,
                         int kind, float parameter) {
    FOR_CELLS(r, c) {
        const int i = r * columns + c;
        y[i] = activate(x[i], kind, parameter);
    }
}

kernel void activation_backward(int rows, int columns, global const floats *y,
                                global const floats *gy, global floats *gx,
                                int kind, float parameter) {
    FOR_CELLS(r, c) {
        const int i = r * columns + c;
        gx[i] = gy[i] * slope_at(y[i], kind, parameter);
    }
}
