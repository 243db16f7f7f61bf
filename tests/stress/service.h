#pragma once

#include <atomic>
#include <memory>
#include <random>
#include <vector>

#include "support/fixture.h"

namespace ortlane::testing {

using Random = std::mt19937_64;

/// From `low` to `high`, both included.
inline std::int64_t between(Random& random, std::int64_t low, std::int64_t high) {
  return std::uniform_int_distribution(low, high)(random);
}

inline bool one_in(Random& random, std::int64_t count) { return between(random, 1, count) == 1; }

/// One loaded model, as its clients see it.
struct Instance {
  Subject subject;
  std::function<Inputs(Random&)> make_inputs;
  /// Its steps take x and the state s, both [1,8], and give y and s_out.
  bool has_state = false;
  /// Set before it is closed. Only then may a request fail as `closed`.
  std::shared_ptr<std::atomic<bool>> closing = std::make_shared<std::atomic<bool>>(false);
};

/// One way of using the library.
struct Service {
  std::string name;
  std::function<Instance()> open;
  bool can_replay = true;
};

class Services : public Contract {
 protected:
  /// Between them, they have every kind of runner and stage. `sizes` is how many numbers of rows
  /// their calls have.
  std::vector<Service> services(std::int64_t sizes) const;

 private:
  Subject chain(const std::string& first, const std::string& second, const Options& options) const;
};

}  // namespace ortlane::testing
