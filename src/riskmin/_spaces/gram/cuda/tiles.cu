// Tiles of kernel values, which stay in registers from the dot products to the product by the coefficients.
//
// A block of threads takes 128 rows, and sweeps a span of columns past them, 128 at a time. The points' features
// stream through shared memory, while the tensor cores work on those that came before.
//
// Float32 dot products are taken in float16, which the tensor cores multiply many times as fast. Each feature is split
// into a leading and a trailing float16, and three of the four products between the parts are summed in float32
// (Ootomo and Yokota, arXiv 2203.03341).
//
// The macro SINGLE chooses float32 or float64, and FAMILY the kernel. `profile.py` and `distance.py` give the formulas.

enum Family { GAUSSIAN, POLYNOMIAL, SIGMOID, EUCLIDEAN, MANHATTAN };

#if SINGLE
typedef float real;
#else
typedef double real;
#endif

constexpr Family family = static_cast<Family>(FAMILY);
constexpr bool TAKES_DIFFERENCES = family == EUCLIDEAN || family == MANHATTAN;
constexpr bool IS_SPLIT = SINGLE && !TAKES_DIFFERENCES;
constexpr real FAR_OFFSET = -64;

constexpr int TILE = 128;
constexpr int N_THREADS = 256;
constexpr unsigned ALL_LANES = 0xffffffff;
// A warp has 32 rows and 64 columns of a tile, as 2 x 8 fragments of the shape that `multiply_add` takes.
constexpr int ROW_FRAGMENTS = 2;
constexpr int COLUMN_FRAGMENTS = 8;
typedef real Values[ROW_FRAGMENTS][COLUMN_FRAGMENTS][4];

// A packed point is a run of 16-byte units. Shared memory takes a chunk of eight at a time.
constexpr int UNIT_FEATURES = 16 / sizeof(real);
constexpr int CHUNK_UNITS = 8;

union Unit {
    uint4 bits;
    real features[UNIT_FEATURES];
    struct { uint2 leading, trailing; } parts;
    unsigned short halves[2][4];
};

// A point is `scale` times its packed features, which keeps those in float16's range.
struct alignas(2 * sizeof(real)) Header {
    real scale;
    real offset;
};

struct Form {
    double scale, offset, slope, linear, quadratic;
    long long degree, n_features, n_units;
};

// Some points of a packed set. Point p was packed from row `source_rows[p]` of `source`.
struct Points {
    const uint4* units;
    const Header* headers;
    const double* source;
    const int* source_rows;
    const int* chosen;
    long long count;
    // If it is not null, an earlier kernel has left the count here.
    const long long* late_count;

    // The last one is repeated to fill a tile.
    __device__ int at(int position) const { return chosen[min(position, static_cast<int>(count) - 1)]; }
};

// Pack the points, with a warp for each.
extern "C" __global__ void pack(Form form, Points points, const double* centre, uint4* units, Header* headers) {
    const long long point = (blockIdx.x * static_cast<long long>(blockDim.x) + threadIdx.x) / 32;
    const int lane = threadIdx.x % 32;
    if (point >= points.count) return;
    const double* row = points.source + points.source_rows[point] * form.n_features;
    // In float64, differences of the points themselves lose nothing.
    constexpr bool is_centred = SINGLE || !TAKES_DIFFERENCES;
    auto feature = [&](int k) { return k < form.n_features ? (row[k] - (is_centred ? centre[k] : 0)) * form.scale : 0; };

    double squared_norm = 0;
    for (int k = lane; k < form.n_features; k += 32) squared_norm += feature(k) * feature(k);
    for (int step = 16; step; step /= 2) squared_norm += __shfl_xor_sync(ALL_LANES, squared_norm, step);
    const double scale = IS_SPLIT ? ldexp(1.0, ilogb(fmax(sqrt(squared_norm), 1e-14)) - 13) : 1.0;
    if (lane == 0) headers[point] = {real(scale), real(family == GAUSSIAN ? -squared_norm / 2 : form.offset)};

    for (int u = lane; u < form.n_units; u += 32) {
        Unit unit;
        for (int k = 0; k < UNIT_FEATURES; k++) {
            const double value = feature(u * UNIT_FEATURES + k) / scale;
            if constexpr (IS_SPLIT) {
                unit.halves[0][k] = to_half(value);
                unit.halves[1][k] = to_half(value - from_half(unit.halves[0][k]));
            } else {
                unit.features[k] = value;
            }
        }
        units[point * form.n_units + u] = unit.bits;
    }
}

// One chunk of the features of a tile's rows, or of its columns.
struct Chunk {
    uint4 units[TILE * CHUNK_UNITS];

    // Each point's units are permuted, so that the lanes which read together meet different banks.
    __device__ static int place(int line, int unit) {
        return line * CHUNK_UNITS + (unit ^ ((line & 1) << 2 | (line >> 1 & 3)));
    }

    __device__ Unit read(int line, int unit) const { return {units[place(line, unit)]}; }

    __device__ void start_copy(const Points& points, int first, int chunk, int n_units) {
        const int unit = threadIdx.x % CHUNK_UNITS;
        if (chunk * CHUNK_UNITS + unit >= n_units) return;
#pragma unroll
        for (int k = 0; k < TILE * CHUNK_UNITS / N_THREADS; k++) {
            const int line = threadIdx.x / CHUNK_UNITS + k * (N_THREADS / CHUNK_UNITS);
            const uint4* source = points.units + static_cast<long long>(points.at(first + line)) * n_units;
            copy_async(&units[place(line, unit)], source + chunk * CHUNK_UNITS + unit);
        }
    }
};

// The start of a block's shared memory. The rows' chunks follow it, and then whatever a kernel needs for its outputs.
struct Staging {
    Header row_headers[TILE];
    Header column_headers[2][TILE];
    Chunk columns[2];
};

// Where a thread's values lie in the tile. `values[m][n][2 * i + j]` is in `row(m, i)` and `column(n, j)`.
__device__ __forceinline__ int warp_top() { return threadIdx.x / 64 * 32; }
__device__ __forceinline__ int warp_left() { return threadIdx.x / 32 % 2 * 64; }
__device__ __forceinline__ int row(int m, int i) { return warp_top() + 16 * m + 8 * i + threadIdx.x % 32 / 4; }
__device__ __forceinline__ int column(int n, int j) { return warp_left() + 8 * n + 2 * (threadIdx.x % 4) + j; }

// Call `visit(m, n, i, j)` for each of a thread's values. The loops are unrolled, so the values stay in registers.
template <typename Visit>
__device__ __forceinline__ void for_each_value(Visit visit) {
#pragma unroll
    for (int n = 0; n < COLUMN_FRAGMENTS; n++) {
#pragma unroll
        for (int m = 0; m < ROW_FRAGMENTS; m++) {
#pragma unroll
            for (int k = 0; k < 4; k++) visit(m, n, k / 2, k % 2);
        }
    }
}

// Add the terms of four units to the dot products. The order of the terms is free, so each lane takes one whole unit.
__device__ __forceinline__ void add_products(const Chunk& rows, const Chunk& columns, int first_unit, Values& sums) {
    const int unit = first_unit + threadIdx.x % 4;
    Unit upper[ROW_FRAGMENTS], lower[ROW_FRAGMENTS];
#pragma unroll
    for (int m = 0; m < ROW_FRAGMENTS; m++) {
        upper[m] = rows.read(row(m, 0), unit);
        lower[m] = rows.read(row(m, 1), unit);
    }
#pragma unroll
    for (int n = 0; n < COLUMN_FRAGMENTS; n++) {
        const Unit other = columns.read(warp_left() + 8 * n + threadIdx.x % 32 / 4, unit);
#pragma unroll
        for (int m = 0; m < ROW_FRAGMENTS; m++) {
#if SINGLE
            // The tensor cores round towards zero. So they start from 0, and the long sum is kept outside them.
            float terms[4] = {};
            multiply_add(terms, upper[m].parts.trailing, lower[m].parts.trailing, other.parts.leading);
            multiply_add(terms, upper[m].parts.leading, lower[m].parts.leading, other.parts.trailing);
            multiply_add(terms, upper[m].parts.leading, lower[m].parts.leading, other.parts.leading);
#pragma unroll
            for (int k = 0; k < 4; k++) sums[m][n][k] += terms[k];
#else
            multiply_add(sums[m][n], upper[m].features[0], lower[m].features[0], other.features[0]);
            multiply_add(sums[m][n], upper[m].features[1], lower[m].features[1], other.features[1]);
#endif
        }
    }
}

// Add the terms of four units to the distances.
__device__ __forceinline__ void add_differences(const Chunk& rows, const Chunk& columns, int first_unit, Values& sums) {
#pragma unroll 1
    for (int unit = first_unit; unit < first_unit + 4; unit++) {
        for_each_value([&](int m, int n, int i, int j) {
            const Unit x = rows.read(row(m, i), unit);
            const Unit z = columns.read(column(n, j), unit);
#pragma unroll
            for (int k = 0; k < UNIT_FEATURES; k++) {
                const real difference = x.features[k] - z.features[k];
                sums[m][n][2 * i + j] += family == EUCLIDEAN ? difference * difference : fabs(difference);
            }
        });
    }
}

// The Gaussian arguments of a far column have lost digits, so those that matter are computed again from differences.
__device__ __forceinline__ void repair(
    const Form& form, const Points& rows, const Points& columns, int left, const Header* headers, Values& arguments
) {
    real least_offset = 0;
    for_each_value([&](int, int n, int, int j) { least_offset = fmin(least_offset, headers[column(n, j)].offset); });
    if (!(least_offset < FAR_OFFSET)) return;

    auto bit = [](int m, int n, int i, int j) { return 8 * n + 4 * m + 2 * i + j; };
    const real relative_error = 8 * (form.n_features + 4) * (SINGLE ? 0x1p-23 : 0x1p-52);
    unsigned long long pending = 0;
    for_each_value([&](int m, int n, int i, int j) {
        const real offset = headers[column(n, j)].offset;
        const real threshold = relative_error * offset - __log2f(-offset);
        if (offset < FAR_OFFSET && !(arguments[m][n][2 * i + j] < threshold)) pending |= 1ull << bit(m, n, i, j);
    });
    for (; pending; pending &= pending - 1) {
        const int next = __ffsll(pending) - 1;
        const int row_point = rows.at(blockIdx.x * TILE + row(next / 4 % 2, next / 2 % 2));
        const int column_point = columns.at(left + column(next / 8, next % 2));
        const double* x = rows.source + rows.source_rows[row_point] * form.n_features;
        const double* z = columns.source + columns.source_rows[column_point] * form.n_features;
        double squared_distance = 0;
#pragma unroll 1
        for (int k = 0; k < form.n_features; k++) {
            const double difference = (x[k] - z[k]) * form.scale;
            squared_distance += difference * difference;
        }
        const real argument = -squared_distance / 2;
        for_each_value([&](int m, int n, int i, int j) {
            if (bit(m, n, i, j) == next) arguments[m][n][2 * i + j] = argument;
        });
    }
}

__device__ __forceinline__ float power_of_two(float exponent) { return quick_exp2(exponent); }
__device__ __forceinline__ double power_of_two(double exponent) { return exp2(exponent); }

// The kernel's value, from its argument or from a sum of differences.
__device__ __forceinline__ real kernel_value(const Form& form, real argument) {
    if constexpr (family == GAUSSIAN) return power_of_two(argument);
    if constexpr (family == SIGMOID) return tanh(argument);
    if constexpr (family == MANHATTAN) return power_of_two(argument * real(form.slope));
    if constexpr (family == EUCLIDEAN) {
        const real u = fmax(sqrt(argument) * real(form.slope), real(-1e4));
        return power_of_two(u) * ((u * real(form.quadratic) + real(form.linear)) * u + 1);
    }
    real value = 1;
#pragma unroll 1
    for (int k = 0; k < static_cast<int>(form.degree); k++) value *= argument;
    return value;
}

// Compute the tiles of this block's rows and its `span` of the columns, and pass each to `finish(values, left, parity)`.
// `prepare(left, parity)` is called one step earlier, and may start copies. The parity alternates between tiles.
// The rows' features are copied only once if they all fit in the `n_row_chunks` that shared memory has room for.
template <typename Prepare, typename Finish>
__device__ __forceinline__ void sweep(
    const Form& form, const Points& rows, const Points& columns, int span, int n_row_chunks, Prepare prepare, Finish finish
) {
    Staging& staging = *reinterpret_cast<Staging*>(shared_memory());
    Chunk* row_chunks = reinterpret_cast<Chunk*>(&staging + 1);
    const int n_units = form.n_units;
    const int n_chunks = (n_units + CHUNK_UNITS - 1) / CHUNK_UNITS;
    const bool keeps_rows = n_chunks <= n_row_chunks;
    const int top = blockIdx.x * TILE;
    const int start = blockIdx.y * span;
    const int stop = min(start + span, static_cast<int>(columns.count));

    auto start_copies = [&](int left, int chunk, int buffer) {
        if (!keeps_rows || left == start) row_chunks[keeps_rows ? chunk : buffer].start_copy(rows, top, chunk, n_units);
        staging.columns[buffer].start_copy(columns, left, chunk, n_units);
        if (chunk > 0) return;
        const int parity = left / TILE % 2;
        if (threadIdx.x < TILE) {
            copy_async(&staging.column_headers[parity][threadIdx.x], columns.headers + columns.at(left + threadIdx.x));
        }
        prepare(left, parity);
    };

    if (threadIdx.x < TILE) copy_async(&staging.row_headers[threadIdx.x], rows.headers + rows.at(top + threadIdx.x));
    int buffer = 0;
    start_copies(start, 0, buffer);
    for (int left = start; left < stop; left += TILE) {
        Values values = {};
        for (int chunk = 0; chunk < n_chunks; chunk++, buffer ^= 1) {
            wait_for_copies();
            __syncthreads();
            const bool is_last = chunk + 1 == n_chunks;
            if (!is_last || left + TILE < stop) start_copies(is_last ? left + TILE : left, is_last ? 0 : chunk + 1, buffer ^ 1);

            const Chunk& row_chunk = row_chunks[keeps_rows ? chunk : buffer];
#pragma unroll 1
            for (int unit = 0; unit < min(CHUNK_UNITS, n_units - chunk * CHUNK_UNITS); unit += 4) {
                if constexpr (TAKES_DIFFERENCES) add_differences(row_chunk, staging.columns[buffer], unit, values);
                else add_products(row_chunk, staging.columns[buffer], unit, values);
            }
        }

        const int parity = left / TILE % 2;
        const Header* headers = staging.column_headers[parity];
        if constexpr (!TAKES_DIFFERENCES) {
            for_each_value([&](int m, int n, int i, int j) {
                const Header x = staging.row_headers[row(m, i)];
                const Header z = headers[column(n, j)];
                real& value = values[m][n][2 * i + j];
                value = (IS_SPLIT ? value * x.scale * z.scale : value) + (x.offset + z.offset);
            });
        }
        if constexpr (family == GAUSSIAN) repair(form, rows, columns, left, headers, values);
        for_each_value([&](int m, int n, int i, int j) {
            values[m][n][2 * i + j] = kernel_value(form, values[m][n][2 * i + j]);
        });
        finish(values, left, parity);
    }
}

// Settle the count of the columns, and return whether this block has any.
__device__ __forceinline__ bool has_columns(Points& columns, int span) {
    if (columns.late_count) columns.count = *columns.late_count;
    return blockIdx.y * span < columns.count;
}

// Write K[rows, columns] to `out`, in C order.
extern "C" __global__ void __launch_bounds__(N_THREADS, SINGLE ? 2 : 1)
fill(Form form, Points rows, Points columns, long long span, long long n_row_chunks, real* out) {
    if (!has_columns(columns, span)) return;
    sweep(form, rows, columns, span, n_row_chunks, [](int, int) {}, [&](const Values& values, int left, int) {
        for_each_value([&](int m, int n, int i, int j) {
            const int r = blockIdx.x * TILE + row(m, i);
            const int c = left + column(n, j);
            if (r < rows.count && c < columns.count) out[r * columns.count + c] = values[m][n][2 * i + j];
        });
    });
}

struct Product {
    // Output k has its coefficients from `k * stride` on.
    const real* coefficients;
    long long stride, n_outputs;
    // `factor` times K @ coefficients is added to `sums[span][row][output]`.
    double factor;
    double* sums;
    // If these are not null, `column_sums[k]` gets the product of K by the coefficients of rows 32 k to 32 k + 31.
    const double* row_coefficients;
    double* column_sums;
};

__device__ __forceinline__ void write_column_sums(
    const Product& product, int n_rows, long long n_columns, int left, const Values& values
) {
    double sums[COLUMN_FRAGMENTS][2] = {};
    for_each_value([&](int m, int n, int i, int j) {
        const int r = blockIdx.x * TILE + row(m, i);
        sums[n][j] += r < n_rows ? __ldg(product.row_coefficients + r) * values[m][n][2 * i + j] : 0.0;
    });
    double* out = product.column_sums + (blockIdx.x * TILE + warp_top()) / 32 * n_columns + left;
#pragma unroll
    for (int k = 0; k < 2 * COLUMN_FRAGMENTS; k++) {
        double sum = sums[k / 2][k % 2];
        for (int step = 4; step < 32; step *= 2) sum += __shfl_xor_sync(ALL_LANES, sum, step);
        if (threadIdx.x % 32 < 4 && left + column(k / 2, k % 2) < n_columns) out[column(k / 2, k % 2)] = sum;
    }
}

// Multiply K[rows, columns] by coefficients. Every sum has one owner and a fixed order, so results repeat.
extern "C" __global__ void __launch_bounds__(N_THREADS, SINGLE ? 2 : 1)
multiply(Form form, Points rows, Points columns, long long span, long long n_row_chunks, Product product) {
    if (!has_columns(columns, span)) return;
    const int n_outputs = product.n_outputs;
    // For each output: the running sums of the rows in each half of the tile, and the coefficients of each parity.
    struct Output {
        double sums[2][TILE];
        real coefficients[2][TILE];
    };
    Output* outputs = reinterpret_cast<Output*>(shared_memory() + sizeof(Staging) + n_row_chunks * sizeof(Chunk));
    for (int k = 0; k < n_outputs; k++) outputs[k].sums[threadIdx.x / TILE][threadIdx.x % TILE] = 0;

    auto copy_coefficients = [&](int left, int parity) {
        const int line = threadIdx.x % TILE;
        const bool is_column = left + line < columns.count;
        for (int k = threadIdx.x / TILE; k < n_outputs; k += N_THREADS / TILE) {
            const real* source = product.coefficients + k * product.stride + (is_column ? left + line : 0);
            copy_async(&outputs[k].coefficients[parity][line], source, is_column);
        }
    };
    auto add_to_sums = [&](const Values& values, int left, int parity) {
#pragma unroll 1
        for (int k = 0; k < n_outputs; k++) {
            real sums[4] = {};
            for_each_value([&](int m, int n, int i, int j) {
                sums[2 * m + i] += outputs[k].coefficients[parity][column(n, j)] * values[m][n][2 * i + j];
            });
            // Four lanes share the same four rows. They trade sums, so that each ends with the total of one row.
            const int m = threadIdx.x / 2 % 2;
            const int i = threadIdx.x % 2;
            const real upper = (m ? sums[2] : sums[0]) + __shfl_xor_sync(ALL_LANES, m ? sums[0] : sums[2], 2);
            const real lower = (m ? sums[3] : sums[1]) + __shfl_xor_sync(ALL_LANES, m ? sums[1] : sums[3], 2);
            const real total = (i ? lower : upper) + __shfl_xor_sync(ALL_LANES, i ? upper : lower, 1);
            outputs[k].sums[warp_left() / 64][row(m, i)] += total;
        }
        if (!SINGLE && product.column_sums) write_column_sums(product, rows.count, columns.count, left, values);
    };
    sweep(form, rows, columns, span, n_row_chunks, copy_coefficients, add_to_sums);

    __syncthreads();
    const int r = blockIdx.x * TILE + threadIdx.x;
    if (threadIdx.x >= TILE || r >= rows.count) return;
    for (int k = 0; k < n_outputs; k++) {
        const double sum = outputs[k].sums[0][threadIdx.x] + outputs[k].sums[1][threadIdx.x];
        product.sums[(blockIdx.y * rows.count + r) * n_outputs + k] += product.factor * sum;
    }
}

// Add the rows of a matrix to `out`.
extern "C" __global__ void add_rows(const double* matrix, long long n_rows, long long n_columns, double* out) {
    const long long c = blockIdx.x * static_cast<long long>(blockDim.x) + threadIdx.x;
    if (c >= n_columns) return;
    double sum = 0;
    for (int r = 0; r < n_rows; r++) sum += matrix[r * n_columns + c];
    out[c] += sum;
}

// Add each row of a matrix, times its factor, to that row of `out`.
extern "C" __global__ void add_scaled_rows(
    const double* matrix, const double* factors, long long n_rows, long long n_columns, double* out
) {
    const long long k = blockIdx.x * static_cast<long long>(blockDim.x) + threadIdx.x;
    if (k < n_rows * n_columns) out[k] += factors[k / n_columns] * matrix[k];
}
