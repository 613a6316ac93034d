// As much of CUDA as our kernels use, on one CPU thread. It stands in for `primitives.cuh` too.
//
// Blocks run one after another. A block's threads are coroutines, and each runs until it meets a barrier or its warp. So
// a missing barrier gives a wrong answer, as does memory that is read before a copy to it has been waited for.

#include <math.h>
#include <setjmp.h>
#include <ucontext.h>

#include <algorithm>
#include <cstring>
#include <functional>
#include <utility>
#include <vector>

#define __global__
#define __device__
#define __forceinline__ inline
#define __launch_bounds__(...)
#define __shared__ static

using std::max;
using std::min;

struct uint2 { unsigned x, y; };
struct alignas(16) uint4 { unsigned x, y, z, w; };
static uint2 threadIdx, blockIdx, blockDim;

namespace emulator {

struct Copy { void* destination; char bytes[16]; int size; };
struct Barrier { int n_arrived = 0, n_passed = 0; };
struct Thread { jmp_buf state; bool is_done; int n_exchanges; std::vector<Copy> copies; };

constexpr int MAX_THREADS = 1024, STACK_BYTES = 1 << 16;
static Thread threads[MAX_THREADS];
static Barrier block_barrier, warp_barriers[MAX_THREADS / 32];
static jmp_buf scheduler;
static std::function<void()> kernel;
alignas(16) static char shared[1 << 18];

inline void yield() {
    if (!_setjmp(threads[threadIdx.x].state)) _longjmp(scheduler, 1);
}

inline void wait_at(Barrier& barrier, int n_threads) {
    const int n_passed = barrier.n_passed;
    if (++barrier.n_arrived == n_threads) barrier = {0, n_passed + 1};
    while (barrier.n_passed == n_passed) yield();
}

// Every lane of a warp gives a value, and gets those of all 32.
template <typename T>
const T* exchange(const T& value) {
    static T values[2][MAX_THREADS];
    T* latest = values[threads[threadIdx.x].n_exchanges++ % 2];
    latest[threadIdx.x] = value;
    wait_at(warp_barriers[threadIdx.x / 32], 32);
    return latest + threadIdx.x / 32 * 32;
}

static void run_thread() {
    while (true) {
        threads[threadIdx.x].is_done = true;
        yield();
        kernel();
    }
}

static void start_threads(unsigned n_threads) {
    static unsigned n_started = 0;
    for (; n_started < n_threads; n_started++) {
        threadIdx.x = n_started;
        ucontext_t context;
        getcontext(&context);
        context.uc_stack = {new char[STACK_BYTES], 0, STACK_BYTES};
        makecontext(&context, run_thread, 0);
        if (!_setjmp(scheduler)) setcontext(&context);
    }
}

static void resume() {
    if (!_setjmp(scheduler)) _longjmp(threads[threadIdx.x].state, 1);
}

// Each warp runs for as long as it can, so that it gets as far ahead of the others as the barriers allow.
static void run_block() {
    for (unsigned t = 0; t < blockDim.x; t++) threads[t].is_done = threads[t].n_exchanges = 0;
    while (std::any_of(threads, threads + blockDim.x, [](const Thread& thread) { return !thread.is_done; })) {
        for (unsigned warp = 0; warp < blockDim.x / 32; warp++) {
            for (int n_passed = -1; n_passed != warp_barriers[warp].n_passed;) {
                n_passed = warp_barriers[warp].n_passed;
                for (threadIdx.x = 32 * warp; threadIdx.x < 32 * warp + 32; threadIdx.x++) {
                    if (!threads[threadIdx.x].is_done) resume();
                }
            }
        }
    }
}

struct Launch { long long grid[2], n_threads, shared_bytes, n_arguments; void** arguments; long long* sizes; };

// Return whether the arguments had the declared sizes, and the blocks kept within their shared memory.
template <typename... Argument, size_t... k>
bool launch(void (*function)(Argument...), const Launch& how, std::index_sequence<k...>) {
    if (how.n_arguments != sizeof...(k) || ((how.sizes[k] != sizeof(Argument)) || ...)) return false;
    kernel = [&] { function(*static_cast<Argument*>(how.arguments[k])...); };
    blockDim.x = how.n_threads;
    start_threads(how.n_threads);
    char* end = shared + how.shared_bytes;
    std::memset(end, 0xff, shared + sizeof shared - end);
    for (blockIdx.y = 0; blockIdx.y < how.grid[1]; blockIdx.y++) {
        for (blockIdx.x = 0; blockIdx.x < how.grid[0]; blockIdx.x++) {
            std::memset(shared, 0xff, how.shared_bytes);
            run_block();
        }
    }
    return std::all_of(end, shared + sizeof shared, [](char byte) { return byte == char(0xff); });
}

template <typename... Argument>
bool launch(void (*function)(Argument...), const Launch& how) {
    return launch(function, how, std::index_sequence_for<Argument...>());
}

template <typename To, typename From>
To bits_as(From value) {
    To result;
    std::memcpy(&result, &value, sizeof result);
    return result;
}

}  // namespace emulator

inline void __syncthreads() { emulator::wait_at(emulator::block_barrier, blockDim.x); }
inline int __float_as_int(float value) { return emulator::bits_as<int>(value); }
inline float __int_as_float(int bits) { return emulator::bits_as<float>(bits); }
inline int __ffsll(long long bits) { return __builtin_ffsll(bits); }
#define __log2f log2f

template <typename T>
T __ldg(const T* pointer) { return *pointer; }

template <typename T>
T __shfl_xor_sync(unsigned, T value, int mask) { return emulator::exchange(value)[threadIdx.x % 32 ^ mask]; }

template <typename T>
T __shfl_up_sync(unsigned, T value, unsigned step) {
    const unsigned lane = threadIdx.x % 32;
    return emulator::exchange(value)[lane < step ? lane : lane - step];
}

inline int __reduce_max_sync(unsigned, int value) {
    const int* values = emulator::exchange(value);
    return *std::max_element(values, values + 32);
}

inline char* shared_memory() { return emulator::shared; }

template <typename T>
void copy_async(T* shared, const T* global, bool wanted = true) {
    emulator::Copy copy = {shared, {}, sizeof(T)};
    if (wanted) std::memcpy(copy.bytes, global, sizeof(T));
    std::memset(shared, 0xff, sizeof(T));
    emulator::threads[threadIdx.x].copies.push_back(copy);
}

inline void wait_for_copies() {
    auto& copies = emulator::threads[threadIdx.x].copies;
    for (const auto& copy : copies) std::memcpy(copy.destination, copy.bytes, copy.size);
    copies.clear();
}

inline unsigned short to_half(float value) { return emulator::bits_as<unsigned short>(_Float16(value)); }
inline float from_half(unsigned short bits) { return emulator::bits_as<_Float16>(bits); }
inline float quick_exp2(float x) { return exp2f(x); }
inline float quick_reciprocal(float x) { return 1 / x; }

template <int N_TERMS>
struct Operands { double rows[2][N_TERMS], column[N_TERMS]; };

template <typename Real, int N_TERMS>
void multiply_add(Real (&sums)[4], const Operands<N_TERMS>& own) {
    const Operands<N_TERMS>* lanes = emulator::exchange(own);
    const int lane = threadIdx.x % 32;
    for (int k = 0; k < 4; k++) {
        const auto* rows = lanes + lane / 4 * 4;
        const auto* columns = lanes + (lane % 4 * 2 + k % 2) * 4;
        double sum = sums[k];
        for (int t = 0; t < 4; t++) {
            for (int term = 0; term < N_TERMS; term++) sum += rows[t].rows[k / 2][term] * columns[t].column[term];
        }
        sums[k] = sum;
    }
}

inline void multiply_add(double (&sums)[4], double upper_row, double lower_row, double column) {
    multiply_add(sums, Operands<1>{{{upper_row}, {lower_row}}, {column}});
}

inline void multiply_add(float (&sums)[4], uint2 upper_row, uint2 lower_row, uint2 column) {
    Operands<4> own;
    auto unpack = [](uint2 words, double* out) {
        for (int k = 0; k < 4; k++) out[k] = from_half((k < 2 ? words.x : words.y) >> k % 2 * 16);
    };
    unpack(upper_row, own.rows[0]);
    unpack(lower_row, own.rows[1]);
    unpack(column, own.column);
    multiply_add(sums, own);
}
