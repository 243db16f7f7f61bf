#pragma once

// Finds which sizes of a model's inputs vary, and groups the requests into ranges of those sizes.
// One compiled plan then serves a whole range.

#include <map>
#include <mutex>
#include <set>
#include <span>

#include "compiler/lowering/lower.h"
#include "core/request.h"

namespace ortlane {

/// The sizes of all axes of a request's feeds, in order.
Shape all_sizes(const Request& request);

/// The least of 16, 32, 64, 128, 256, 384, 512, 768 and so on that holds `size`.
std::int64_t capacity_for(std::int64_t size);

/// Which of `all_sizes` have varied, and which of those have always changed by the same amount, as
/// a mask's length does with a cache's. Each such group is one run-time size: its largest member.
class SizePattern {
 public:
  explicit SizePattern(Shape first) : first_(std::move(first)), groups_(first_.size(), kFixed) {}

  /// Widens the pattern, so that it covers `sizes`.
  void add(const Shape& sizes);
  /// The run-time sizes. Empty if the pattern does not cover `sizes`.
  std::optional<Shape> values_for(const Shape& sizes) const;
  /// The reverse, for constants or for a program's symbols.
  compiler::Sizes sizes_for(const compiler::Sizes& values) const;
  /// The least of each run-time size. Sizes of 0 and 1 mean more to ONNX than a length, so no
  /// member goes below 2.
  Shape least() const;

  bool operator==(const SizePattern& other) const = default;

 private:
  static constexpr std::size_t kFixed = SIZE_MAX;

  Shape first_;
  std::vector<std::size_t> groups_;
  std::vector<std::size_t> largest_;  ///< The place of each group's largest member.
};

/// The requests that follow a pattern, up to a capacity for each run-time size.
struct SizeRange {
  SizePattern pattern;
  Shape capacities;
  std::string key{};          ///< Of its plan.
  std::int64_t requests = 1;  ///< How many can share a launch.

  /// The run-time sizes. Empty for sizes outside the range.
  std::optional<Shape> values_for(const Shape& sizes) const;
  /// Makes the sizes of `binding` vary. Its shapes are in the range.
  void apply_to(compiler::Binding& binding) const;
  /// Such as "x [1,2..64], mask [1,3..65]". The request is in the range.
  std::string describe(const Request& request) const;
};

/// The ranges of a model's requests. Any thread may call.
class SizeRanges {
 public:
  using Range = std::shared_ptr<const SizeRange>;

  /// The ranges that hold some requests, and that have had enough shapes to be worth a plan.
  struct Found {
    Range own;                    ///< The tightest that the request can have.
    std::vector<Range> others{};  ///< Those that may stand in for that one, the smallest first.

    /// The same ranges for launches that `count` requests share, of at most `max_batch`.
    Found shared_by(std::int64_t count, std::int64_t max_batch) const;
  };

  /// `family` is the requests' plan key without the sizes that may vary. Each range holds them all.
  Found find(const std::string& family, std::span<const Shape> requests) const;
  /// For a request that has succeeded without a range's plan, or with that of one not its own.
  void note(const std::string& family, const Shape& sizes);

 private:
  struct Entry {
    Range range;
    std::set<Shape> shapes{};
    std::size_t requests = 0;

    bool is_worth_a_plan() const;
  };

  struct Family {
    SizePattern pattern;
    std::set<Shape> shapes{};
    std::vector<Entry> entries{};
  };

  mutable std::mutex mutex_;
  std::map<std::string, Family> families_;
};

}  // namespace ortlane
