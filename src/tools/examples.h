#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "tools/baseline.h"
#include "tools/batch_shapes.h"

namespace ortlane {

/// What the user has said about a model's inputs.
struct InputWishes {
  std::vector<Shapes> shapes{};  ///< Calls rotate through these.
  Inputs given{};                ///< Values, not views. The other inputs are generated.
  std::int64_t max_integer = 1;
};

/// Inputs for a model with the baseline's answers, and other values at each draw.
class Examples {
 public:
  /// Chooses the sizes that `wishes` leaves open, among those that the baseline runs.
  Examples(const Model& model, const Options& options, const Baseline& baseline,
           InputWishes wishes);

  /// Each has every tensor input's shape.
  const std::vector<Shapes>& shapes() const { return shapes_; }
  const BatchShapes& layout() const { return layout_; }
  const Baseline& baseline() const { return baseline_; }

  /// A given tensor is itself in the first draw, and rotated along its axes in later ones, which
  /// keeps its indices in range and its masks in step. Throws what the baseline throws.
  Sample draw(const Shapes& shapes);
  /// `count` draws for each of `shapes`, the shapes in rotation.
  std::vector<Sample> draw(const std::vector<Shapes>& shapes, std::size_t count);
  /// Why the baseline refuses these shapes, if it does.
  std::optional<Error> refusal(const Shapes& shapes) const;

 private:
  /// The shapes that the user has stated or given, with `rows` and `size` where they are open.
  Shapes complete(Shapes shapes, std::int64_t rows, std::int64_t size) const;
  void choose_shapes(const Shapes& stated);
  Inputs inputs_for(const Shapes& shapes, std::int64_t turn, bool rotate_integers) const;

  Signature signature_;
  const Baseline& baseline_;
  InputWishes wishes_;
  InputPolicy policy_;
  BatchShapes layout_;
  std::map<std::string, std::int64_t> preferred_;  ///< For named dimensions.
  std::vector<Shapes> shapes_;
  std::int64_t turn_ = 0;
};

}  // namespace ortlane
