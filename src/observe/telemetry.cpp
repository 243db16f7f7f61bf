#include "observe/telemetry.h"

#include <algorithm>
#include <span>

#include "core/errors.h"
#include "observe/trace.h"

namespace ortlane {
namespace {

constexpr std::array kSecondsBounds{1e-6, 2e-6, 5e-6, 1e-5, 2e-5, 5e-5, 1e-4, 2e-4,
                                    5e-4, 1e-3, 2e-3, 5e-3, 0.01, 0.02, 0.05, 0.1,
                                    0.2,  0.5,  1.0,  2.0,  5.0,  10.0};

template <std::size_t Count>
constexpr std::array<double, Count> doubling(double first, double second) {
  std::array<double, Count> bounds{first, second};
  for (std::size_t index = 2; index < Count; ++index) bounds[index] = 2 * bounds[index - 1];
  return bounds;
}

constexpr auto kRowsBounds = doubling<16>(0, 1);
constexpr auto kBytesBounds = doubling<19>(1U << 20U, 1U << 21U);

struct Scale {
  const char* name;
  std::span<const double> bounds;
};

constexpr std::array<Scale, Histograms::kQuantities> kScales{{{"queue_seconds", kSecondsBounds},
                                                              {"upload_seconds", kSecondsBounds},
                                                              {"compute_seconds", kSecondsBounds},
                                                              {"download_seconds", kSecondsBounds},
                                                              {"batch_size_rows", kRowsBounds},
                                                              {"batch_padding_rows", kRowsBounds},
                                                              {"memory_bytes", kBytesBounds}}};
static_assert(std::max({kSecondsBounds.size(), kRowsBounds.size(), kBytesBounds.size()}) <
              Histograms::kMaxBuckets);

}  // namespace

void Histograms::add(Quantity quantity, double value) noexcept {
  const auto index = static_cast<std::size_t>(quantity);
  const auto bounds = kScales[index].bounds;
  // From the start, since only short calls would notice the search, and they end it soonest.
  const auto bound = std::ranges::find_if(bounds, [&](double most) { return value <= most; });
  histograms_[index].counts[bound - bounds.begin()].add();
  histograms_[index].sum.fetch_add(value, std::memory_order_relaxed);
}

void Histograms::count(Stats& stats) const {
  for (std::size_t index = 0; index < kQuantities; ++index) {
    if (index == stats.histograms.size()) {
      const auto& [name, bounds] = kScales[index];
      stats.histograms.push_back(
          {name, {bounds.begin(), bounds.end()}, std::vector<std::uint64_t>(bounds.size() + 1)});
    }
    Histogram& all = stats.histograms[index];
    for (std::size_t bucket = 0; bucket < all.counts.size(); ++bucket) {
      all.counts[bucket] += histograms_[index].counts[bucket].get();
    }
    all.sum += histograms_[index].sum.load(std::memory_order_relaxed);
  }
}

Telemetry::Telemetry(const Options& options)
    : trace_(Trace::open(options.trace)), profiled_(nvtx::is_watched()) {}

void Telemetry::note_wait(std::optional<Clock::time_point> since, Clock::time_point now) noexcept {
  if (!since) return;
  histograms_.add(Quantity::queue, now - *since);
  if (trace_) ignore_errors([&] { trace_->add_wait(*since, now); });
}

void Span::begin() noexcept {
  if (telemetry_.profiled_) nvtx::begin_range(name_);
  began_ = Clock::now();
}

void Span::end() noexcept {
  const auto ended = Clock::now();
  if (telemetry_.profiled_) nvtx::end_range();
  if (!telemetry_.trace_) return;
  ignore_errors([&] { telemetry_.trace_->add({name_, began_, ended, describe_feeds(request_)}); });
}

}  // namespace ortlane
