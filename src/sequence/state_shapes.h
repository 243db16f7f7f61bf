#pragma once

#include <algorithm>
#include <map>
#include <mutex>
#include <optional>
#include <vector>

#include "exec/runner.h"
#include "sequence/state.h"

namespace ortlane {

inline bool is_empty(const Shape& shape) { return std::ranges::count(shape, 0) > 0; }

/// Learns by trial runs what a model does not declare of its state. A trial changes no sequence.
/// Each method takes the request of one sequence's step, with the state that it has so far.
class StateShapes {
 public:
  /// Both must outlive it.
  StateShapes(const StatePorts& ports, Runner& runner)
      : ports_(ports), runner_(runner), starts_(ports.links().size()) {}

  /// The shape of each link: the request's, or that of the zeros that it starts as. An open
  /// dimension follows the inputs or is 1, but state that grows along one starts empty.
  std::vector<Shape> shapes_for(const Request& request);

  /// Whether a step leaves the state in those shapes.
  bool are_steady(const Request& request, const std::vector<Shape>& shapes);

 private:
  /// What is known of one link: the axis on which it starts empty, if any.
  struct Start {
    bool known = false;
    std::optional<std::size_t> empty_axis{};
  };

  std::optional<std::int64_t> size_from_inputs(std::size_t feed, std::size_t axis,
                                               const Request& request) const;
  std::vector<Shape> shapes_from(const Request& request, const std::vector<Start>& starts) const;
  Shape first_guess(const StateLink& link, const Request& request) const;
  std::vector<Start> learn(const Request& request, const std::vector<Shape>& guesses,
                           std::vector<Start> starts) const;
  std::vector<Shape> shapes_after(const Request& request, const std::vector<Shape>& shapes) const;

  const StatePorts& ports_;
  Runner& runner_;
  std::mutex mutex_;
  std::vector<Start> starts_;
  std::map<std::vector<Shape>, bool> steady_;  ///< By the shapes of the state and the inputs.
};

}  // namespace ortlane
