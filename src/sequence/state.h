#pragma once

#include <cstddef>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "analysis/layout.h"
#include "exec/stage_graph.h"
#include "ortlane/value.h"
#include "sequence/strand.h"

namespace ortlane {

/// An input, and the output that feeds it at the next step.
struct StateLink {
  std::size_t feed = 0;
  std::size_t output = 0;
};

/// The ports of a model that has state, as the steps of its sequences see them.
class StatePorts {
 public:
  /// Throws for links that name no port, or ports that do not fit. `signature` is the model's as
  /// callers see it. Without a layout, every port of one dimension or more has its rows on axis 0.
  StatePorts(const StageGraph& stage_graph, Signature signature, const Options& options,
             const std::optional<RowLayout>& rows);

  /// The model's own, in which the state is required.
  const Signature& signature() const { return signature_; }
  /// The same with the state optional.
  const Signature& without_state() const { return without_state_; }
  const std::vector<StateLink>& links() const { return links_; }
  const RowLayout& rows() const { return rows_; }
  /// Whether `rows` is from the graph, not assumed.
  bool rows_are_known() const { return rows_are_known_; }

  bool is_merged_decoder() const { return is_merged_decoder_; }
  bool is_state(std::size_t feed) const;
  /// Whether a sequence keeps this feed on the GPU: it is numeric, and nothing reads it on the
  /// host.
  bool lives_on_device(std::size_t feed) const { return lives_on_device_[feed]; }

  /// Checks the inputs that start a sequence, of which any may be left out.
  Request check_start(const Inputs& inputs) const;
  /// Checks the inputs of a step, of one sequence or of a row each of `many`. Those that are left
  /// out are looked for in the sequence later.
  Request check_step(const Inputs& inputs, const RunOptions& options,
                     std::optional<std::size_t> many = {}) const;

 private:
  Signature signature_;
  Signature without_state_;
  Signature all_optional_;
  Signature any_rows_;  ///< All optional too.
  Location location_;
  std::vector<StateLink> links_;
  RowLayout rows_;
  bool rows_are_known_;
  bool is_merged_decoder_;
  std::vector<bool> lives_on_device_;
};

/// What a sequence feeds its steps. Nothing changes these values, so sequences may share them.
struct StateTensors {
  /// For each feed: state, an input that is held, or nothing. State that is missing is zeros.
  std::vector<Value> values;
  bool growing = false;  ///< The last step changed a shape, or a value has room to grow.
};

inline std::vector<StateTensors*> addresses_of(std::vector<StateTensors>& states) {
  std::vector<StateTensors*> addresses;
  for (StateTensors& tensors : states) addresses.push_back(&tensors);
  return addresses;
}

/// One sequence. Only the holder of its strand may touch `start`, `now` and `open`.
struct SequenceState {
  std::shared_ptr<Strand> strand;
  StateTensors start;
  StateTensors now;
  /// Null once the sequence is closed. Its copies are counted as the open sequences.
  std::shared_ptr<const void> open;
};

}  // namespace ortlane
