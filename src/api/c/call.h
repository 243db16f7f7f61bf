#pragma once

#include <stop_token>
#include <string>
#include <vector>

#include "api/c/boundary.h"
#include "api/c/handles.h"
#include "core/non_copyable.h"
#include "ortlane/future.h"
#include "ortlane/model.h"
#include "ortlane/options.h"

// The arguments and the results that all kinds of run have in common.

struct ortlane_cancel_token {
  std::stop_source source;
};

struct ortlane_future {
  ortlane::Future future;
};

namespace ortlane::c {

/// What is behind every `ortlane_outputs`. It points into itself, so it stays where it is made.
class Results : public ortlane_outputs, NonCopyable {
 public:
  explicit Results(const Outputs& outputs);
  /// None of `inputs` may be a view.
  explicit Results(const Inputs& inputs);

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

Inputs to_inputs(const ortlane_input* inputs, std::size_t count);
Shapes to_shapes(const ortlane_named_shape* shapes, std::size_t count);
ortlane_when_full from_when_full(WhenFull when_full);
/// Call it before anything else can fail, since it takes over the duty to call `release`.
RunOptions to_run_options(const ortlane_run_options* options);

/// `run(options)` returns the `Outputs`.
template <class Run>
ortlane_error* run_call(const ortlane_run_options* options, ortlane_outputs** out, const Run& run) {
  if (out != nullptr) *out = nullptr;
  return guard([&] { hand_over(run(to_run_options(options)), out); });
}

/// `submit(options)` returns the `Future`.
template <class Submit>
ortlane_error* submit_call(const ortlane_run_options* options, ortlane_future** out,
                           const Submit& submit) {
  if (out != nullptr) *out = nullptr;
  return guard([&] {
    const RunOptions converted = to_run_options(options);
    required(out, "out");
    // `new` allocates first, so no request is left running by a call that fails.
    *out = new ortlane_future{submit(converted)};
  });
}

}  // namespace ortlane::c
