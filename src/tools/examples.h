#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "ortlane/model.h"
#include "tools/baseline.h"

namespace ortlane {

/// Reads and sets the batch size in the shapes of a model's inputs.
class BatchShapes {
 public:
  /// With `max_batch`, the batch axes come from the model's report. Otherwise each comes from
  /// `stated`, or is an open first dimension, or is a dimension with the same name as one of those.
  BatchShapes(const Model& model, const std::map<std::string, std::optional<int>>& stated);

  /// `shapes`, and the declared shapes that leave nothing else open, each with `rows` rows.
  Shapes with_rows(Shapes shapes, std::int64_t rows) const;
  /// 1 if no input has rows.
  std::int64_t rows_in(const Inputs& inputs) const;
  /// Nothing for an input without rows.
  std::optional<std::size_t> axis_of(const std::string& input) const {
    return axes_.contains(input) ? std::optional(axes_.at(input)) : std::nullopt;
  }

 private:
  std::vector<Port> ports_;
  std::map<std::string, std::size_t> axes_;
};

/// What the user has said about a model's inputs.
struct InputSpec {
  std::vector<Shapes> shapes{};  ///< Calls rotate through these.
  Inputs given{};                ///< Values, not views. The other inputs are generated.
  std::int64_t max_integer = 1;
  bool varies_rows = true;  ///< Whether an open batch size is given two values, or one.
};

/// Makes samples for a model, each with new values and the baseline's outputs.
class Examples {
 public:
  /// Chooses the sizes that `spec` leaves open, among those that the baseline runs.
  Examples(const Model& model, const Options& options, const Baseline& baseline, InputSpec spec);

  /// Each entry has the shape of every tensor input.
  const std::vector<Shapes>& shapes() const { return shapes_; }
  const BatchShapes& layout() const { return layout_; }
  const Baseline& baseline() const { return baseline_; }

  /// A tensor that the user gave is unchanged in the first sample, and rotated along its axes in
  /// later ones, which keeps its indices in range and its masks aligned. Throws what the baseline
  /// throws.
  Sample next_sample(const Shapes& shapes);
  /// `count` samples for each of `shapes`, with the shapes in rotation.
  std::vector<Sample> next_samples(const std::vector<Shapes>& shapes, std::size_t count);
  /// Why the baseline refuses these shapes, if it does.
  std::optional<Error> rejection(const Shapes& shapes) const;

 private:
  /// The shapes that the user has stated or given, with `rows` and `size` where they are open.
  Shapes complete(Shapes shapes, std::int64_t rows, std::int64_t size) const;
  void choose_shapes(const Shapes& stated);
  Inputs inputs_for(const Shapes& shapes, std::int64_t rotation, bool rotate_integers) const;

  Signature signature_;
  const Baseline& baseline_;
  InputSpec spec_;
  InputPolicy policy_;
  BatchShapes layout_;
  std::map<std::string, std::int64_t> preferred_;  ///< The sizes of named dimensions.
  std::vector<Shapes> shapes_;
  std::int64_t rotation_ = 0;
};

}  // namespace ortlane
