#pragma once

#include <string>
#include <vector>

#include "api/c/value.h"

namespace ortlane::c {

/// What is behind every `ortlane_outputs`. It points into itself, so it stays where it is made.
class Results : public ortlane_outputs {
 public:
  explicit Results(const Outputs& outputs);
  /// None of `inputs` may be a view.
  explicit Results(const Inputs& inputs);
  Results(const Results&) = delete;
  Results& operator=(const Results&) = delete;
  ~Results() = default;

 private:
  struct Held {
    std::string name;
    ortlane_value value;
  };

  void describe();

  std::vector<Held> held_;
  std::vector<ortlane_output> described_;
};

/// Gives the caller `outputs`, unless it passed no place for them.
void hand_over(const Outputs& outputs, ortlane_outputs** out);

}  // namespace ortlane::c
