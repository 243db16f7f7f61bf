#include "device/portable.h"

#include "core/text.h"

namespace ortlane {
namespace {

/// Stands in for the headers that the host's form of a kernel has.
constexpr std::string_view kDevicePrelude = R"(
namespace std {
using int8_t = signed char;
using int16_t = short;
using int32_t = int;
using int64_t = long long;
using uint8_t = unsigned char;
using uint16_t = unsigned short;
using uint32_t = unsigned;
using uint64_t = unsigned long long;
}

struct Float16 {
  std::uint16_t bits = 0;
  Float16() = default;
  explicit Float16(float value) { asm("cvt.rn.f16.f32 %0, %1;" : "=h"(bits) : "f"(value)); }
  explicit operator float() const {
    float value;
    asm("cvt.f32.f16 %0, %1;" : "=f"(value) : "h"(bits));
    return value;
  }
};

// The instruction for this came only with sm_80.
struct BFloat16 {
  std::uint16_t bits = 0;
  BFloat16() = default;
  explicit BFloat16(float value) {
    const unsigned all = __float_as_uint(value);
    bits = (value != value ? all | 0x400000U : all + 0x7fffU + ((all >> 16) & 1U)) >> 16;
  }
  explicit operator float() const { return __uint_as_float(unsigned{bits} << 16); }
};

struct DeviceBlock {
  template <class Work> void each_thread(const Work& work) const {
    work(std::uint64_t{threadIdx.x});
    __syncthreads();
  }
};

struct DeviceMemory {
  template <class T> T load(const T* from) const { return *from; }
  unsigned fetch_add(unsigned* to, unsigned amount) const { return atomicAdd(to, amount); }
  template <class T> void store(T* to, const T& value) const {
    if constexpr (sizeof(T) == 16 && alignof(T) == 16) {
      // Left to itself, the compiler splits this store to merge it with a narrow one nearby.
      unsigned words[4];
      memcpy(words, &value, sizeof words);
      asm volatile("st.global.v4.u32 [%0], {%1, %2, %3, %4};" :: "l"(__cvta_generic_to_global(to)),
                   "r"(words[0]), "r"(words[1]), "r"(words[2]), "r"(words[3]) : "memory");
    } else {
      *to = value;
    }
  }
};
)";

constexpr std::string_view kEntry = R"(
static_assert(sizeof({1}) == {2}, "The host lays the arguments out otherwise.");

extern "C" __global__ void __launch_bounds__({3}) {0}(const {1} body, Index columns, Index items) {{
{4}
}}
)";

constexpr std::string_view kCallForItem = R"(
  const Index item = Index(blockIdx.x) * kBlockThreads + threadIdx.x;
  if (item < items) body(item % columns, item / columns, DeviceMemory());
)";

constexpr std::string_view kCallForBlock = R"(
  __shared__ decltype(body)::Shared shared;
  body(Index(blockIdx.x), shared, DeviceBlock(), DeviceMemory());
)";

}  // namespace

std::string cuda_source(const Kernel& kernel, std::string_view body_type, std::string_view text,
                        bool shares_memory) {
  return format("{}\n{}\n{}\n{}", kDevicePrelude, kKernelSupport, text,
                format(kEntry, kernel.name, body_type, kernel.argument_bytes, Kernel::kBlockThreads,
                       shares_memory ? kCallForBlock : kCallForItem));
}

}  // namespace ortlane
