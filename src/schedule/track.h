#pragma once

#include <memory>
#include <vector>

#include "ortlane/value.h"
#include "schedule/turns.h"

namespace ortlane {

/// What a sequence feeds its steps. Nothing writes to these values, so sequences may share them.
struct Memory {
  /// For each feed: state, an input that is held, or nothing. State that is missing is zeros.
  std::vector<Value> values;
  bool growing = false;  ///< The last step changed a shape.
};

inline std::vector<Memory*> addresses_of(std::vector<Memory>& memories) {
  std::vector<Memory*> addresses;
  for (Memory& memory : memories) addresses.push_back(&memory);
  return addresses;
}

/// One sequence. Only the holder of its turn may touch `start`, `now` and `open`.
struct Track {
  std::shared_ptr<Turns> turns;
  Memory start;
  Memory now;
  /// Null once the sequence is closed. Its copies are counted as the open sequences.
  std::shared_ptr<const void> open;
};

}  // namespace ortlane
