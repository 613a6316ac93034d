// The instructions that CUDA C++ has no plain name for. Every program is compiled after this file.

// The block's dynamic shared memory.
__device__ __forceinline__ char* shared_memory() {
    extern __shared__ uint4 memory[];
    return reinterpret_cast<char*>(memory);
}

// Start to copy a value from global to shared memory. If it is not `wanted`, zeros arrive in its place.
template <typename T>
__device__ __forceinline__ void copy_async(T* shared, const T* global, bool wanted = true) {
    const unsigned destination = static_cast<unsigned>(__cvta_generic_to_shared(shared));
    const int n_read = wanted ? sizeof(T) : 0;
    if constexpr (sizeof(T) == 16) {
        asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2;" ::"r"(destination), "l"(global), "r"(n_read));
    } else {
        asm volatile("cp.async.ca.shared.global [%0], [%1], %2, %3;"
                     ::"r"(destination), "l"(global), "n"(sizeof(T)), "r"(n_read));
    }
}

// Wait for all the copies that this thread has started.
__device__ __forceinline__ void wait_for_copies() {
    asm volatile("cp.async.wait_all;" ::: "memory");
}

// The tensor cores add a 16 x 8 product to `sums`, for a whole warp. Lane 4 g + t holds the sums of rows g and g + 8 in
// columns 2 t and 2 t + 1. It supplies a quarter of the terms of those two rows, and the same terms of column g.

// Each word holds two terms in float16.
__device__ __forceinline__ void multiply_add(float (&sums)[4], uint2 upper_row, uint2 lower_row, uint2 column) {
    asm("mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32 {%0,%1,%2,%3}, {%4,%5,%6,%7}, {%8,%9}, {%0,%1,%2,%3};"
        : "+f"(sums[0]), "+f"(sums[1]), "+f"(sums[2]), "+f"(sums[3])
        : "r"(upper_row.x), "r"(lower_row.x), "r"(upper_row.y), "r"(lower_row.y), "r"(column.x), "r"(column.y));
}

__device__ __forceinline__ void multiply_add(double (&sums)[4], double upper_row, double lower_row, double column) {
    asm("mma.sync.aligned.m16n8k4.row.col.f64.f64.f64.f64 {%0,%1,%2,%3}, {%4,%5}, {%6}, {%0,%1,%2,%3};"
        : "+d"(sums[0]), "+d"(sums[1]), "+d"(sums[2]), "+d"(sums[3])
        : "d"(upper_row), "d"(lower_row), "d"(column));
}

// The bits of the nearest float16, and the value of such bits.
__device__ __forceinline__ unsigned short to_half(float value) {
    unsigned short bits;
    asm("cvt.rn.f16.f32 %0, %1;" : "=h"(bits) : "f"(value));
    return bits;
}

__device__ __forceinline__ float from_half(unsigned short bits) {
    float value;
    asm("cvt.f32.f16 %0, %1;" : "=f"(value) : "h"(bits));
    return value;
}

// 2^x and 1 / x in one instruction each, to within two units in the last place.
__device__ __forceinline__ float quick_exp2(float x) {
    float result;
    asm("ex2.approx.ftz.f32 %0, %1;" : "=f"(result) : "f"(x));
    return result;
}

__device__ __forceinline__ float quick_reciprocal(float x) {
    float result;
    asm("rcp.approx.ftz.f32 %0, %1;" : "=f"(result) : "f"(x));
    return result;
}
