// Chooses among each kernel's implementations: first by timing each alone, and then by trying the
// close ones in the whole program, where the neighbours and the state of the caches are the real
// ones.

#include <algorithm>
#include <mutex>

#include "compiler/codegen/cuda_code.h"
#include "core/errors.h"
#include "core/request.h"
#include "core/text.h"

namespace ortlane::compiler {
namespace {

using Microseconds = std::chrono::duration<double, std::micro>;

constexpr std::size_t kLaunchesAlone = 8;
constexpr std::size_t kMaxRivals = 3;
constexpr double kRivalMargin = 1.3;  ///< A rival is at most this much slower alone than the best.
constexpr std::chrono::milliseconds kTimeInProgram(1000);

class Autotuner {
 public:
  Autotuner(CudaCode& code, const Program& program, const Addresses& addresses, Device& device,
            std::stop_token stop)
      : code_(code),
        program_(program),
        addresses_(addresses),
        device_(device),
        stop_(std::move(stop)) {}

  std::string run() {
    std::vector<Ranking> rankings;
    for (KernelFamily& family : code_.families()) {
      if (!program_.writes_constant(program_.kernels[family.kernels.front()]))
        rankings.push_back(rank(family));
    }
    std::ranges::stable_sort(rankings, std::greater(), [](const Ranking& each) {
      return each.timings.front().time * static_cast<double>(each.family->kernels.size());
    });
    const auto deadline = Clock::now() + kTimeInProgram;
    for (std::size_t at = 0; at < program_.kernels.size(); ++at) {
      if (!program_.writes_constant(program_.kernels[at])) all_.push_back(at);
    }
    for (Ranking& ranking : rankings) {
      if (Clock::now() < deadline) try_rivals(ranking);
    }
    return format("{:.1f} us in all\n{}", time(all_).count(), table(rankings));
  }

 private:
  struct Timing {
    KernelFamily::Choice choice;
    Microseconds time;
    std::optional<Microseconds> in_program{};  ///< Against the first of the ranking.
  };

  struct Ranking {
    KernelFamily* family;
    std::vector<Timing> timings{};  ///< The fastest first.
  };

  std::unique_ptr<GraphExec> capture(std::span<const std::size_t> kernels) {
    check_not_stopped(stop_);
    std::unique_lock alone(capture_lock(), std::defer_lock);
    if (!device_.isolates_captures()) alone.lock();
    device_.begin_capture(stream_.handle());
    try {
      code_.enqueue(kernels, addresses_, stream_.handle());
    } catch (...) {
      ignore_errors([&] { device_.end_capture(stream_.handle()); });
      throw;
    }
    return device_.end_capture(stream_.handle());
  }

  /// The least of several replays, since other work on the GPU only ever adds to a time.
  Microseconds time(std::span<const std::size_t> kernels) {
    const auto graph = capture(kernels);
    Microseconds least = Microseconds::max();
    Microseconds spent{};
    for (int round = 0; round < 2 || (round < 7 && spent < Microseconds(3000)); ++round) {
      start_.record(stream_.handle());
      graph->launch(stream_.handle());
      end_.record(stream_.handle());
      end_.synchronize();
      spent += end_.since(start_);
      least = std::min<Microseconds>(least, end_.since(start_));
    }
    return least;
  }

  Ranking rank(KernelFamily& family) {
    // Taking the family's kernels in turn keeps their weights as cold as they will be.
    std::vector<std::size_t> launches;
    for (std::size_t at = 0; at < std::max(kLaunchesAlone, family.kernels.size()); ++at) {
      launches.push_back(family.kernels[at % family.kernels.size()]);
    }
    Ranking ranking{&family};
    for (const Implementation& implementation : family.implementations) {
      for (const bool overlaps : {true, false}) {
        if (overlaps && (program_.target.architecture < 90 || implementation.library)) continue;
        family.choice = {&implementation, overlaps};
        try {
          // A library loads its kernel at the first call, which a capture should not include.
          if (implementation.library)
            code_.enqueue(std::span(launches).first(1), addresses_, stream_.handle());
          ranking.timings.push_back(
              {family.choice, time(launches) / static_cast<double>(launches.size())});
        } catch (const Error& failure) {
          if (failure.code() != ErrorCode::unsupported) throw;
        }
      }
    }
    std::ranges::stable_sort(ranking.timings, {}, &Timing::time);
    family.choice = ranking.timings.at(0).choice;
    return ranking;
  }

  void try_rivals(Ranking& ranking) {
    std::optional<Microseconds> first;
    Microseconds least{};
    KernelFamily::Choice best = ranking.family->choice;
    for (Timing& rival : std::span(ranking.timings)
                             .first(std::min(ranking.timings.size(), kMaxRivals + 1))
                             .subspan(1)) {
      if (rival.time > ranking.timings.front().time * kRivalMargin) break;
      if (!first) first = time(all_);
      ranking.family->choice = rival.choice;
      rival.in_program = time(all_) - *first;
      if (*rival.in_program < least - *first * 5e-4) least = *rival.in_program, best = rival.choice;
    }
    ranking.family->choice = best;
  }

  std::string table(const std::vector<Ranking>& rankings) const {
    std::string text;
    for (const auto& [family, timings] : rankings) {
      const Kernel& kernel = program_.kernels[family->kernels.front()];
      text += format("{} x {} {}, {} loop(s), level {}\n", family->kernels.size(),
                     kernel.loops.front().name, describe(kernel.loops.front().extents),
                     kernel.loops.size(), kernel.level);
      for (const auto& [choice, alone, in_program] : timings) {
        const bool won = choice.implementation == family->choice.implementation &&
                         choice.overlaps == family->choice.overlaps;
        text +=
            format("  {} {:8.2f} {:>7} {}{}\n", won ? '*' : ' ', alone.count(),
                   in_program ? format("{:+.1f}", in_program->count()) : "",
                   choice.implementation->candidate.label, choice.overlaps ? "" : ", no overlap");
      }
    }
    return text;
  }

  CudaCode& code_;
  const Program& program_;
  const Addresses& addresses_;
  Device& device_;
  std::stop_token stop_;
  Stream stream_{device_, device_.create_capture_stream()};
  Event start_{device_, Event::Timing::timed};
  Event end_{device_, Event::Timing::timed};
  std::vector<std::size_t> all_;
};

}  // namespace

std::string choose_fastest(CudaCode& code, const Program& program, const Addresses& addresses,
                           Device& device, const std::stop_token& stop) {
  // Two programs that were timed at once would disturb each other.
  static auto* const timing = new std::mutex;
  const std::lock_guard lock(*timing);
  return Autotuner(code, program, addresses, device, stop).run();
}

}  // namespace ortlane::compiler
