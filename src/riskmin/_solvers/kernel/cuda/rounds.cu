// Working set selection and SMO, for the rounds of `rounds.py`. `program.py` defines the terms.
//
// The macro SLOTS is the size of a working set, and GROUPS the number of groups of variables. A block of threads selects
// BUCKET_SLOTS of them, and SMO runs in one block of SMO_THREADS.

constexpr unsigned ALL_LANES = 0xffffffff;

// What the rounds leave for each other, and for the CPU. `rounds.py` has the same layout.
struct State {
    long long n_rounds, n_iter, n_columns;
    // `SLOTS`, until the rounds are over, and then 0.
    long long n_slots;
    // The variables that the last round moved, and those that it left in the first slots for the next.
    long long n_moved, n_carried;
    long long is_slow;
    double violation;
    // The sum of K_jj delta_j^2 over all moves, in the units of `Task::scale`.
    double squared_moves;
    // An estimate of each group's multiplier.
    double multipliers[2];
};

struct Task {
    long long size, split;
    double epsilon;
    const double* lower;
    const double* upper;
    double* beta;
    const double* residual;
    // Each variable's point in the kernel matrix, and its `Flags`.
    const int* points;
    unsigned char* flags;

    double atol, reduction;
    long long max_iter, max_round_iter, max_carried;
    // The unit of `moves`, which keeps them in float32's range.
    double scale;

    State* state;
    // The variable in each slot of the working set, or -1, and its point.
    int* slots;
    int* slot_points;
    // The extremes of each bucket of `select_working_set`.
    double* extremes;
    // The points of the variables that moved, and how far each went.
    int* moved_points;
    float* moves;
};

// All that selection needs to know of a variable besides its residual, in one byte.
enum Flags { MAY_RISE = 1, MAY_FALL = 2, IS_NEGATIVE = 4, IS_POSITIVE = 8, IS_CARRIED = 16 };

__device__ __forceinline__ int flags_of(double beta, double lower, double upper) {
    return (beta < upper ? MAY_RISE : 0) | (beta > lower ? MAY_FALL : 0) | (beta < 0 ? IS_NEGATIVE : 0) |
           (beta > 0 ? IS_POSITIVE : 0);
}

// What a residual needs added, to give `grad_up` or `grad_low`. A variable at its bound gets `barred`.
template <typename T>
__device__ __forceinline__ T offset_up(int flags, T epsilon, T barred) {
    return flags & MAY_RISE ? (flags & IS_NEGATIVE ? epsilon : -epsilon) : -barred;
}

template <typename T>
__device__ __forceinline__ T offset_low(int flags, T epsilon, T barred) {
    return flags & MAY_FALL ? (flags & IS_POSITIVE ? -epsilon : epsilon) : barred;
}

extern "C" __global__ void set_flags(Task task) {
    const int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < task.size) task.flags[i] = flags_of(task.beta[i], task.lower[i], task.upper[i]);
}

// Selection needs no sort. The variables are dealt into buckets, and each bucket among the warps of a block. A warp
// gives the working set one variable that should go up, and one that should go down. These are random violators, except
// that each bucket gives its worst. The worst violators crowd in one place, where a few moves satisfy them all.

constexpr int BUCKET_WARPS = BUCKET_SLOTS / 2;
constexpr double HUGE_GRADIENT = 1e300;

__device__ __forceinline__ int count_buckets(const State& state) { return (SLOTS - state.n_carried) / BUCKET_SLOTS; }

struct Candidate {
    double key = -HUGE_GRADIENT;
    int variable = -1;

    __device__ void consider(double other_key, int other) {
        if (other_key > key || (other_key == key && other < variable)) {
            key = other_key;
            variable = other;
        }
    }

    __device__ void take_best_of_warp() {
        for (int step = 16; step; step /= 2) {
            consider(__shfl_xor_sync(ALL_LANES, key, step), __shfl_xor_sync(ALL_LANES, variable, step));
        }
    }
};

// A positive number that seems random, and is another in each round.
__device__ __forceinline__ double random_key(unsigned variable, unsigned round) {
    unsigned bits = variable * 0x9E3779B1u + round * 0x7FEB352Du;
    bits = (bits ^ bits >> 16) * 0x85EBCA6Bu;
    bits = (bits ^ bits >> 13) * 0xC2B2AE35u;
    return 1.0 + (bits ^ bits >> 16);
}

extern "C" __global__ void select_working_set(Task task) {
    const State state = *task.state;
    const int n_buckets = count_buckets(state);
    if (!state.n_slots || blockIdx.x >= n_buckets) return;
    const int warp = threadIdx.x / 32;
    const int group = blockIdx.x % GROUPS;
    const int stop = group + 1 < GROUPS ? task.split : task.size;
    const int n_own_buckets = (n_buckets + GROUPS - 1 - group) / GROUPS;
    const int n_warps = n_own_buckets * BUCKET_WARPS;
    const int first = (group ? task.split : 0) + blockIdx.x / GROUPS * BUCKET_WARPS + warp + threadIdx.x % 32 * n_warps;
    const double multiplier = group ? state.multipliers[1] : state.multipliers[0];

    // Side 0 is for going up, and side 1 for going down, with its gradients negated.
    Candidate worst[2], sampled[2];
    double extremes[2] = {-HUGE_GRADIENT, -HUGE_GRADIENT};
#pragma unroll 8
    for (int i = first; i < stop; i += 32 * n_warps) {
        const int flags = task.flags[i];
        const double residual = task.residual[i];
        const double random = random_key(i, state.n_rounds);
#pragma unroll
        for (int side = 0; side < 2; side++) {
            const double gradient = side ? -residual - offset_low(flags, task.epsilon, 2 * HUGE_GRADIENT)
                                         : residual + offset_up(flags, task.epsilon, 2 * HUGE_GRADIENT);
            extremes[side] = fmax(extremes[side], gradient);
            if (flags & IS_CARRIED) continue;
            const double excess = gradient - (side ? -multiplier : multiplier);
            worst[side].consider(gradient, i);
            sampled[side].consider(excess > 0 ? random : excess, i);
        }
    }

    __shared__ double worst_keys[2][BUCKET_WARPS], warp_extremes[2][BUCKET_WARPS];
#pragma unroll
    for (int side = 0; side < 2; side++) {
        worst[side].take_best_of_warp();
        sampled[side].take_best_of_warp();
        for (int step = 16; step; step /= 2) {
            extremes[side] = fmax(extremes[side], __shfl_xor_sync(ALL_LANES, extremes[side], step));
        }
        if (threadIdx.x % 32 == 0) {
            worst_keys[side][warp] = worst[side].key;
            warp_extremes[side][warp] = extremes[side];
        }
    }
    __syncthreads();
    if (threadIdx.x % 32) return;

    int chosen[2];
#pragma unroll
    for (int side = 0; side < 2; side++) {
        int worst_warp = 0;
        for (int w = 0; w < BUCKET_WARPS; w++) {
            if (worst_keys[side][w] > worst_keys[side][worst_warp]) worst_warp = w;
            extremes[side] = fmax(extremes[side], warp_extremes[side][w]);
        }
        chosen[side] = warp == worst_warp ? worst[side].variable : sampled[side].variable;
        if (side && chosen[1] == chosen[0]) chosen[1] = -1;
        const int slot = state.n_carried + blockIdx.x * BUCKET_SLOTS + 2 * warp + side;
        task.slots[slot] = chosen[side];
        task.slot_points[slot] = task.points[max(chosen[side], 0)];
        if (warp == 0) task.extremes[2 * blockIdx.x + side] = extremes[side];
    }
}

// SMO runs in one block, whose threads hold the residuals in registers. A step is the two selections of `smo.py`, and
// its time is mostly latency: two barriers, and two rows of the kernel matrix from the L2 cache.

constexpr int SMO_WARPS = SMO_THREADS / 32;
constexpr int OWN_SLOTS = SLOTS / SMO_THREADS;
// The gradient of a variable that cannot move. It is finite, since an infinity with a slot in its bits would be a NaN.
constexpr float BARRED = 1e30f;
// The relative rounding error of a kernel value.
constexpr float NOISE = 0x1p-21f;

// A thread's k-th slot. They come in fours, which one instruction loads.
__device__ __forceinline__ int own_slot(int k) { return (k / 4 * SMO_THREADS + threadIdx.x) * 4 + k % 4; }

struct alignas(16) Four {
    float values[4];
};

__device__ __forceinline__ void load_own(const float* row, float (&values)[OWN_SLOTS]) {
#pragma unroll
    for (int k = 0; k < OWN_SLOTS; k += 4) {
        const Four four = *reinterpret_cast<const Four*>(row + own_slot(k));
#pragma unroll
        for (int j = 0; j < 4; j++) values[k + j] = four.values[j];
    }
}

__device__ __forceinline__ void store_own(const float (&values)[OWN_SLOTS], float* row) {
#pragma unroll
    for (int k = 0; k < OWN_SLOTS; k += 4) {
        *reinterpret_cast<Four*>(row + own_slot(k)) = {{values[k], values[k + 1], values[k + 2], values[k + 3]}};
    }
}

// A value whose last bits give way to its slot, so that a maximum also says where it is.
__device__ __forceinline__ float with_slot(float value, int slot) {
    return __int_as_float((__float_as_int(value) & -SLOTS) | slot);
}

__device__ __forceinline__ int slot_in(float value) { return __float_as_int(value) & (SLOTS - 1); }

// This maps the bits of floats to integers of the same order, and back.
__device__ __forceinline__ int reordered(int bits) { return bits ^ (bits >> 31 & 0x7fffffff); }

// The largest of one value from each thread. A barrier must come between `offer` and `result`, and before the next.
struct alignas(16) BlockMaximum {
    int of_warps[SMO_WARPS];

    __device__ void offer(float value) {
        const int largest = __reduce_max_sync(ALL_LANES, reordered(__float_as_int(value)));
        if (threadIdx.x % 32 == 0) of_warps[threadIdx.x / 32] = largest;
    }

    __device__ float result() const {
        int largest = of_warps[0];
#pragma unroll
        for (int w = 1; w < SMO_WARPS; w++) largest = max(largest, of_warps[w]);
        return __int_as_float(reordered(largest));
    }
};

// Combine one value from each thread, and give every thread the result. `before` gets that of the earlier threads.
template <typename T, typename Combine>
__device__ __forceinline__ T scan(T value, T neutral, Combine combine, T& before) {
    __shared__ T of_warps[SMO_WARPS];
    const int lane = threadIdx.x % 32;
    for (int step = 1; step < 32; step *= 2) {
        const T earlier = __shfl_up_sync(ALL_LANES, value, step);
        if (lane >= step) value = combine(earlier, value);
    }
    const T in_warp = __shfl_up_sync(ALL_LANES, value, 1);
    __syncthreads();
    if (lane == 31) of_warps[threadIdx.x / 32] = value;
    __syncthreads();
    T total = neutral;
    for (int w = 0; w < SMO_WARPS; w++) {
        if (w == threadIdx.x / 32) before = lane ? combine(total, in_warp) : total;
        total = combine(total, of_warps[w]);
    }
    return total;
}

__device__ __forceinline__ double largest_in_block(double value) {
    double unused;
    return scan(value, -HUGE_GRADIENT, [](double a, double b) { return fmax(a, b); }, unused);
}

template <typename T>
__device__ __forceinline__ T sum_in_block(T value, T& before) {
    return scan(value, T(0), [](T a, T b) { return a + b; }, before);
}

// This is quicker than `fmin`, which would also drop a NaN in `b`.
__device__ __forceinline__ double lesser(double a, double b) { return a < b ? a : b; }

// The working set, in shared memory. Gradients are distances from their multiplier, in units of the violation.
struct WorkingSet {
    double beta[SLOTS], lower[SLOTS], upper[SLOTS];
    alignas(16) float diagonal[SLOTS], grad_up[SLOTS], grad_low[SLOTS];
    BlockMaximum first, second, least_low;
};

// A thread's own part of it.
struct OwnSlots {
    int variables[OWN_SLOTS];
    float residual[OWN_SLOTS], diagonal[OWN_SLOTS], up[OWN_SLOTS], low[OWN_SLOTS];
};

// Take steps until each group's violation is at most `atol`. Return their number, and write the groups' middles.
__device__ __forceinline__ int take_steps(
    const Task& task, const float* block, double unit, float atol, int max_iter, WorkingSet& set, OwnSlots& own,
    float (&middles)[2]
) {
    const float epsilon = fmin(task.epsilon / unit, 1e20);
    const double per_unit = 1 / unit;
    int n_iter = 0;
    int i = -1, j = -1;
    double beta_i = 0, beta_j = 0;
    for (int group = 0, n_solved = 0; n_solved < GROUPS; group = GROUPS - 1 - group) {
        float up[OWN_SLOTS], low[OWN_SLOTS];
        float best_up = -2 * BARRED, least_low = 2 * BARRED;
#pragma unroll
        for (int k = 0; k < OWN_SLOTS; k++) {
            const bool is_in_group = GROUPS == 1 || (own.variables[k] >= task.split) == group;
            up[k] = is_in_group ? own.residual[k] + own.up[k] : -BARRED;
            low[k] = is_in_group ? own.residual[k] + own.low[k] : BARRED;
            best_up = fmaxf(best_up, with_slot(up[k], own_slot(k)));
            least_low = fminf(least_low, low[k]);
        }
        set.first.offer(best_up);
        set.least_low.offer(-least_low);
        store_own(up, set.grad_up);
        __syncthreads();

        // Only now has every thread read the last step's variables.
        if (threadIdx.x == 0 && j >= 0) {
            set.beta[i] = beta_i;
            set.beta[j] = beta_j;
        }
        j = -1;
        i = slot_in(set.first.result());
        float row_i[OWN_SLOTS], row_j[OWN_SLOTS];
        load_own(block + i * SLOTS, row_i);
        store_own(low, set.grad_low);
        const float grad_up = set.grad_up[i];
        const float min_grad_low = -set.least_low.result();
        const float k_ii = set.diagonal[i];
        const float min_curvature = NOISE * fabsf(k_ii) + 1e-30f;
        float best_gain = 0;
#pragma unroll
        for (int k = 0; k < OWN_SLOTS; k++) {
            const float slope = fmaxf(grad_up - low[k], 0);
            const float curvature = fmaxf(k_ii + own.diagonal[k] - 2 * row_i[k], min_curvature);
            best_gain = fmaxf(best_gain, with_slot(slope * slope * quick_reciprocal(curvature), own_slot(k)));
        }
        set.second.offer(best_gain);
        __syncthreads();

        if (!(grad_up - min_grad_low > atol) || n_iter == max_iter) {
            const float middle = (grad_up + min_grad_low) / 2;
            (group ? middles[1] : middles[0]) = fabsf(middle) < BARRED / 4 ? middle : 0;
            n_solved++;
            continue;
        }
        const int partner = slot_in(set.second.result());
        load_own(block + partner * SLOTS, row_j);
        const float trace = k_ii + set.diagonal[partner];
        const float curvature = fmaxf(trace - 2 * block[i * SLOTS + partner], NOISE * fabsf(trace) + 1e-30f);
        const double ideal = (grad_up - set.grad_low[partner]) * quick_reciprocal(curvature) * unit;
        beta_i = set.beta[i];
        beta_j = set.beta[partner];
        const double ceiling = task.epsilon > 0 && beta_i < 0 ? 0 : set.upper[i];
        const double floor = task.epsilon > 0 && beta_j > 0 ? 0 : set.lower[partner];
        const double room = lesser(ceiling - beta_i, beta_j - floor);
        const double move = lesser(room, ideal);
        // A branch here would make the compiler put off loading the second row.
        const bool is_sound = 0 < move && move < HUGE_GRADIENT;
        j = is_sound ? partner : -1;

        // A variable that only rounding kept from its breakpoint would count as free, and would set the multiplier.
        const double reach = move * (1 + 0x1p-48);
        beta_i = reach >= ceiling - beta_i ? ceiling : beta_i + move;
        beta_j = reach >= beta_j - floor ? floor : beta_j - move;
        const int flags_i = flags_of(beta_i, set.lower[i], set.upper[i]);
        const int flags_j = flags_of(beta_j, set.lower[partner], set.upper[partner]);
        const float scaled_move = move * per_unit;
#pragma unroll
        for (int k = 0; k < OWN_SLOTS; k++) {
            if (own_slot(k) == i) {
                own.up[k] = offset_up(flags_i, epsilon, BARRED);
                own.low[k] = offset_low(flags_i, epsilon, BARRED);
            }
            if (own_slot(k) == j) {
                own.up[k] = offset_up(flags_j, epsilon, BARRED);
                own.low[k] = offset_low(flags_j, epsilon, BARRED);
            }
            own.residual[k] += scaled_move * (row_j[k] - row_i[k]);
        }
        n_iter += is_sound;
        n_solved = is_sound ? 0 : GROUPS;
    }
    __syncthreads();
    return n_iter;
}

// Write back the variables, list those that moved, and carry free ones over to the next round, the newest first.
__device__ __forceinline__ void finish_round(const Task& task, const WorkingSet& set, const OwnSlots& own, State& state) {
    // The three kinds of slot are counted together, in 16 bits each.
    constexpr long long MOVED = 1, FREE_AND_NEW = 1 << 16, FREE_AND_CARRIED = 1ll << 32;
    auto count_of = [](long long counts, long long kind) { return static_cast<int>(counts / kind % (1 << 16)); };

    long long kinds[OWN_SLOTS], own_counts = 0;
    double moves[OWN_SLOTS], squared_moves = 0;
    int flags[OWN_SLOTS];
#pragma unroll
    for (int k = 0; k < OWN_SLOTS; k++) {
        const int slot = own_slot(k);
        const double beta = set.beta[slot];
        flags[k] = flags_of(beta, set.lower[slot], set.upper[slot]);
        moves[k] = own.variables[k] < 0 ? 0 : (beta - task.beta[own.variables[k]]) / task.scale;
        const bool is_free = flags[k] & MAY_RISE && flags[k] & MAY_FALL && (beta != 0 || task.epsilon == 0);
        kinds[k] = (moves[k] != 0 ? MOVED : 0) + (!is_free ? 0 : slot < state.n_carried ? FREE_AND_CARRIED : FREE_AND_NEW);
        own_counts += kinds[k];
        squared_moves += moves[k] * moves[k] * fabsf(own.diagonal[k]);
    }
    long long before;
    double unused;
    const long long counts = sum_in_block(own_counts, before);
    state.squared_moves += sum_in_block(squared_moves, unused);
    state.n_moved = count_of(counts, MOVED);
    state.n_columns += state.n_moved;
    state.n_carried = min(count_of(counts, FREE_AND_NEW) + count_of(counts, FREE_AND_CARRIED), int(task.max_carried));

#pragma unroll
    for (int k = 0; k < OWN_SLOTS; k++) {
        const int variable = own.variables[k];
        if (variable < 0) continue;
        const int point = task.points[variable];
        if (count_of(kinds[k], MOVED)) {
            task.moved_points[count_of(before, MOVED)] = point;
            task.moves[count_of(before, MOVED)] = moves[k];
        }
        int slot = SLOTS;
        if (count_of(kinds[k], FREE_AND_NEW)) slot = count_of(before, FREE_AND_NEW);
        if (count_of(kinds[k], FREE_AND_CARRIED)) slot = count_of(counts, FREE_AND_NEW) + count_of(before, FREE_AND_CARRIED);
        if (slot < state.n_carried) {
            task.slots[slot] = variable;
            task.slot_points[slot] = point;
        }
        task.beta[variable] = set.beta[own_slot(k)];
        task.flags[variable] = flags[k] | (slot < state.n_carried ? IS_CARRIED : 0);
        before += kinds[k];
    }
}

// Solve the working set's subproblem, given its kernel matrix, unless the rounds are over.
extern "C" __global__ void __launch_bounds__(SMO_THREADS) solve_working_set(Task task, const float* __restrict__ block) {
    State state = *task.state;
    if (!state.n_slots) return;
    const int n_buckets = count_buckets(state);
    double origins[2] = {};
    state.violation = 0;
#pragma unroll
    for (int group = 0; group < GROUPS; group++) {
        double up = -HUGE_GRADIENT, negated_low = -HUGE_GRADIENT;
        for (int bucket = threadIdx.x * GROUPS + group; bucket < n_buckets; bucket += SMO_THREADS * GROUPS) {
            up = fmax(up, task.extremes[2 * bucket]);
            negated_low = fmax(negated_low, task.extremes[2 * bucket + 1]);
        }
        up = largest_in_block(up);
        negated_low = largest_in_block(negated_low);
        state.violation = fmax(state.violation, up + negated_low);
        origins[group] = fmin(up, negated_low) > -HUGE_GRADIENT ? (up - negated_low) / 2 : 0;
    }
    const bool has_stalled = state.n_rounds && !state.n_moved;
    if (!(state.violation > task.atol) || state.n_iter == task.max_iter || state.is_slow || has_stalled) {
        state.n_slots = state.n_moved = 0;
        if (threadIdx.x == 0) *task.state = state;
        return;
    }

    WorkingSet& set = *reinterpret_cast<WorkingSet*>(shared_memory());
    OwnSlots own;
    const double unit = state.violation;
    const float epsilon = fmin(task.epsilon / unit, 1e20);
#pragma unroll
    for (int k = 0; k < OWN_SLOTS; k++) {
        const int slot = own_slot(k);
        const int variable = own.variables[k] = slot < state.n_carried + n_buckets * BUCKET_SLOTS ? task.slots[slot] : -1;
        const bool is_empty = variable < 0;
        const double beta = set.beta[slot] = is_empty ? 0 : task.beta[variable];
        const double lower = set.lower[slot] = is_empty ? 0 : task.lower[variable];
        const double upper = set.upper[slot] = is_empty ? 0 : task.upper[variable];
        const double origin = variable >= task.split ? origins[1] : origins[0];
        own.residual[k] = is_empty ? 0 : fmax(fmin((task.residual[variable] - origin) / unit, 1e20), -1e20);
        own.diagonal[k] = set.diagonal[slot] = block[slot * SLOTS + slot];
        own.up[k] = offset_up(flags_of(beta, lower, upper), epsilon, BARRED);
        own.low[k] = offset_low(flags_of(beta, lower, upper), epsilon, BARRED);
    }

    const float atol = fmax(0.9 * task.atol / unit, task.reduction);
    const int max_iter = min(task.max_round_iter, task.max_iter - state.n_iter);
    float middles[2] = {};
    const int n_iter = take_steps(task, block, unit, atol, max_iter, set, own, middles);
    finish_round(task, set, own, state);
    state.n_rounds++;
    state.n_iter += n_iter;
    state.is_slow = n_iter == task.max_round_iter;
    state.multipliers[0] = origins[0] + middles[0] * unit;
    state.multipliers[1] = origins[1] + middles[1] * unit;
    if (threadIdx.x == 0) *task.state = state;
}
