#include "rewrite/peak.h"

#include <algorithm>
#include <bit>

namespace ortlane::rewrite {
namespace {

constexpr std::size_t kScanBytes = std::size_t{1} << 20U;
constexpr std::uint32_t kInfinityBits = 0x7f800000;

}  // namespace

// Magnitudes are ordered as their bits are.
float peak_of(std::string_view floats) {
  const auto* bytes = reinterpret_cast<const std::uint8_t*>(floats.data());
  const auto* const end = bytes + floats.size() / 4 * 4;
  std::uint32_t peak = 0;
  for (; bytes != end; bytes += 4) {
    const std::uint32_t bits = bytes[0] | std::uint32_t{bytes[1]} << 8U |
                               std::uint32_t{bytes[2]} << 16U | (bytes[3] & 0x7fU) << 24U;
    peak = bits > peak ? bits : peak;
  }
  return std::bit_cast<float>(std::min(peak, kInfinityBits));
}

float read_peak(const Weight& weight) {
  const DataFile::Reader reader(*weight.file);
  std::string buffer;
  float peak = 0;
  for (std::size_t done = 0; done < weight.bytes; done += buffer.size()) {
    buffer.resize(std::min(kScanBytes, weight.bytes - done));
    reader.read(weight.offset + done, buffer.data(), buffer.size());
    peak = std::max(peak, peak_of(buffer));
  }
  return peak;
}

}  // namespace ortlane::rewrite
