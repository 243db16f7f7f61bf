// What every generated kernel starts with. It includes no header, which keeps NVRTC quick.

#define INLINE __forceinline__

using Integer = long long;

/// Packed elements of any type, the first in the lowest bits.
template <int kCount>
struct Words {
  unsigned word[kCount];
};

template <int kBytes>
INLINE Words<(kBytes + 3) / 4> load(const char* from) {
  if constexpr (kBytes == 16) {
    const uint4 bits = *reinterpret_cast<const uint4*>(from);
    return {bits.x, bits.y, bits.z, bits.w};
  } else if constexpr (kBytes == 8) {
    const uint2 bits = *reinterpret_cast<const uint2*>(from);
    return {bits.x, bits.y};
  } else if constexpr (kBytes == 4) {
    return {*reinterpret_cast<const unsigned*>(from)};
  } else if constexpr (kBytes == 2) {
    return {*reinterpret_cast<const unsigned short*>(from)};
  } else {
    return {*reinterpret_cast<const unsigned char*>(from)};
  }
}

/// A run-time size. No kernel writes those, so the load may move out of loops and before the wait.
INLINE int load_size(const char* sizes, int id) {
  int size;
  asm("ld.global.nc.b32 %0, [%1];" : "=r"(size) : "l"(sizes + 4 * id));
  return size;
}

/// Where one request has a port, as in port_table.h.
struct PortEntry {
  char* address;
  unsigned pitch;
  unsigned last;
};

INLINE PortEntry load_entry(const char* entries, int request) {
  unsigned long long address, rest;
  asm("ld.global.nc.v2.b64 {%0, %1}, [%2];" : "=l"(address), "=l"(rest) : "l"(entries + 16 * request));
  return {static_cast<char*>(__cvta_global_to_generic(address)), unsigned(rest), unsigned(rest >> 32)};
}

/// Of a vector of `kCount` elements. A place past the end of its slice gives the last vector.
template <int kElementBytes, int kCount>
INLINE char* address_in(const PortEntry& port, unsigned slice, unsigned place) {
  const unsigned inside = min(place, port.last) & ~(kCount - 1U);
  return port.address + kElementBytes * (1ULL * slice * port.pitch + inside);
}

template <int kBytes>
INLINE void store(char* to, unsigned a, unsigned b = 0, unsigned c = 0, unsigned d = 0) {
  if constexpr (kBytes == 16) *reinterpret_cast<uint4*>(to) = {a, b, c, d};
  if constexpr (kBytes == 8) *reinterpret_cast<uint2*>(to) = {a, b};
  if constexpr (kBytes == 4) *reinterpret_cast<unsigned*>(to) = a;
  if constexpr (kBytes == 2) *reinterpret_cast<unsigned short*>(to) = a;
  if constexpr (kBytes == 1) *reinterpret_cast<unsigned char*>(to) = a;
}

INLINE float from_float16(unsigned bits) {
  float value;
  asm("cvt.f32.f16 %0, %1;" : "=f"(value) : "h"(static_cast<unsigned short>(bits)));
  return value;
}

INLINE float from_bfloat16(unsigned bits) { return __uint_as_float(bits << 16); }

INLINE unsigned to_float16(float value) {
  unsigned short bits;
  asm("cvt.rn.f16.f32 %0, %1;" : "=h"(bits) : "f"(value));
  return bits;
}

INLINE unsigned to_float16(float low, float high) {
#if __CUDA_ARCH__ >= 800
  unsigned bits;
  asm("cvt.rn.f16x2.f32 %0, %2, %1;" : "=r"(bits) : "f"(low), "f"(high));
  return bits;
#else
  return to_float16(low) | to_float16(high) << 16;
#endif
}

INLINE unsigned to_bfloat16(float low, float high = 0) {
#if __CUDA_ARCH__ >= 800
  unsigned bits;
  asm("cvt.rn.bf16x2.f32 %0, %2, %1;" : "=r"(bits) : "f"(low), "f"(high));
  return bits;
#else
  const auto rounded = [](float value) {
    const unsigned bits = __float_as_uint(value);
    return value != value ? 0x7FFF : (bits + 0x7FFF + (bits >> 16 & 1)) >> 16;
  };
  return rounded(low) | rounded(high) << 16;
#endif
}

/// Tensor cores would cut the low bits off, which errs twice as far and always towards zero.
INLINE unsigned to_tf32(unsigned bits) {
#if __CUDA_ARCH__ >= 900
  asm("cvt.rn.tf32.f32 %0, %1;" : "=r"(bits) : "f"(__uint_as_float(bits)));
#elif __CUDA_ARCH__ >= 800
  asm("cvt.rna.tf32.f32 %0, %1;" : "=r"(bits) : "f"(__uint_as_float(bits)));
#endif
  return bits;
}

INLINE Integer maximum(Integer a, Integer b) { return a > b ? a : b; }
INLINE Integer minimum(Integer a, Integer b) { return a < b ? a : b; }

INLINE float maximum(float a, float b) {
#if __CUDA_ARCH__ >= 800
  asm("max.NaN.f32 %0, %0, %1;" : "+f"(a) : "f"(b));
  return a;
#else
  return a > b || a != a ? a : b;
#endif
}

INLINE float minimum(float a, float b) { return -maximum(-a, -b); }

INLINE float sigmoid(float x) {
  float result;
  asm("rcp.approx.f32 %0, %1;" : "=f"(result) : "f"(1 + expf(-x)));
  return result;
}

// On Hopper a kernel starts while the one before it still runs, and may read only weights until it
// has called `wait_for_inputs`. A kernel that does not depend on that one goes straight on. It
// waits at its end instead, so that the next kernel's wait covers both.

INLINE void wait_for_inputs(bool is_independent) {
#if __CUDA_ARCH__ >= 900
  if (is_independent) {
    asm volatile("fence.acq_rel.gpu;" ::: "memory");
  } else {
    asm volatile("griddepcontrol.wait;" ::: "memory");
  }
  asm volatile("griddepcontrol.launch_dependents;");
#endif
}

INLINE void finish_after_predecessor(bool is_independent) {
#if __CUDA_ARCH__ >= 900
  if (is_independent && blockIdx.x == 0) asm volatile("griddepcontrol.wait;" ::: "memory");
#endif
}
