// One warp's product of 16 rows and 8 columns, over a depth of 32 bytes. All types lay their bytes
// out alike in the registers.

enum class Math { float16, bfloat16, tf32, float32, u8_u8, u8_s8, s8_u8, s8_s8 };

#define MMA(shape_and_types, sum)                                       \
  asm volatile("mma.sync.aligned." shape_and_types                      \
               " {%0,%1,%2,%3}, {%4,%5,%6,%7}, {%8,%9}, {%0,%1,%2,%3};" \
               : sum(d[0]), sum(d[1]), sum(d[2]), sum(d[3])             \
               : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b0), "r"(b1))

template <Math kMath>
INLINE void mma(float (&d)[4], const unsigned (&a)[4], unsigned b0, unsigned b1) {
#if __CUDA_ARCH__ >= 800
  if constexpr (kMath == Math::float16) MMA("m16n8k16.row.col.f32.f16.f16.f32", "+f");
  if constexpr (kMath == Math::bfloat16) MMA("m16n8k16.row.col.f32.bf16.bf16.f32", "+f");
  if constexpr (kMath == Math::tf32) MMA("m16n8k8.row.col.f32.tf32.tf32.f32", "+f");
#else
  static_assert(kMath == Math::float16);
#pragma unroll
  for (int half = 0; half < 2; ++half) {
    asm volatile(
        "mma.sync.aligned.m16n8k8.row.col.f32.f16.f16.f32 {%0,%1,%2,%3}, {%4,%5}, {%6}, "
        "{%0,%1,%2,%3};"
        : "+f"(d[0]), "+f"(d[1]), "+f"(d[2]), "+f"(d[3])
        : "r"(a[2 * half]), "r"(a[2 * half + 1]), "r"(half == 0 ? b0 : b1));
  }
#endif
}

template <Math kMath>
INLINE void mma(int (&d)[4], const unsigned (&a)[4], unsigned b0, unsigned b1) {
  if constexpr (kMath == Math::u8_u8) MMA("m16n8k32.row.col.s32.u8.u8.s32", "+r");
  if constexpr (kMath == Math::u8_s8) MMA("m16n8k32.row.col.s32.u8.s8.s32", "+r");
  if constexpr (kMath == Math::s8_u8) MMA("m16n8k32.row.col.s32.s8.u8.s32", "+r");
  if constexpr (kMath == Math::s8_s8) MMA("m16n8k32.row.col.s32.s8.s8.s32", "+r");
}

extern __shared__ __align__(1024) char dynamic_shared[];
