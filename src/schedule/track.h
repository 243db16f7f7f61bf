#pragma once

#include <memory>
#include <vector>

#include "ortlane/value.h"
#include "schedule/turns.h"

namespace ortlane {

/// What a sequence feeds its steps. Nothing writes to these values, so sequences may share them.
struct StateTensors {
  /// For each feed: state, an input that is held, or nothing. State that is missing is zeros.
  std::vector<Value> values;
  bool growing = false;  ///< The last step changed a shape.
};

inline std::vector<StateTensors*> addresses_of(std::vector<StateTensors>& states) {
  std::vector<StateTensors*> addresses;
  for (StateTensors& tensors : states) addresses.push_back(&tensors);
  return addresses;
}

/// One sequence. Only the holder of its turn may touch `start`, `now` and `open`.
struct SequenceState {
  std::shared_ptr<Strand> strand;
  StateTensors start;
  StateTensors now;
  /// Null once the sequence is closed. Its copies are counted as the open sequences.
  std::shared_ptr<const void> open;
};

}  // namespace ortlane
