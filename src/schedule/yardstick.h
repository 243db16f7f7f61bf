#pragma once

#include <cstddef>
#include <map>
#include <mutex>
#include <optional>
#include <string>
#include <vector>

#include "core/request.h"

namespace ortlane {

/// One output of a request, on the host.
struct PortValue {
  std::size_t port = 0;
  Value value;
};

/// Tells a wrong answer from rounding. Any thread may call.
class OutputComparator {
 public:
  /// No float is held to less than the tolerance of `coarsest`. `signature` must outlive it.
  OutputComparator(const Signature& signature, DType coarsest)
      : signature_(signature), coarsest_(coarsest) {}

  /// The first difference, in words. Both lists have the same ports.
  std::optional<std::string> difference(const std::vector<PortValue>& got,
                                        const std::vector<PortValue>& wanted) const;
  /// Notes how large right answers are. One that happens to be near zero, such as a lone score, is
  /// then held to the usual size, since it has been rounded as much as the others.
  void learn(const std::vector<PortValue>& right);

 private:
  /// For a geometric mean, which a few huge answers do not move far.
  struct Sizes {
    double sum_of_logs = 0;
    double count = 0;
  };

  double error_of(const PortValue& got, const PortValue& wanted) const;

  const Signature& signature_;
  DType coarsest_;
  mutable std::mutex mutex_;
  std::map<std::size_t, Sizes> sizes_;  ///< By port.
};

}  // namespace ortlane
