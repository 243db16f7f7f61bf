#pragma once

#include <future>
#include <memory>
#include <thread>

#include "support/fixture.h"

namespace ortlane::testing {

/// Keeps every worker of a model with one lane inside a callback, so that requests queue up.
class Blockade {
 public:
  Blockade(const Model& model, int workers) {
    for (int held = 0; held < workers;) {
      auto entered = std::make_shared<std::promise<bool>>();
      const auto caller = std::this_thread::get_id();
      model.submit({{"x", floats({1, 8})}}).on_done([=, open = open_](const Future&) {
        // A request that was done already calls back here, and holds no worker.
        const bool on_worker = std::this_thread::get_id() != caller;
        entered->set_value(on_worker);
        if (on_worker) open.wait();
      });
      held += entered->get_future().get() ? 1 : 0;
    }
  }

  void lift() { opener_.set_value(); }

 private:
  std::promise<void> opener_;
  std::shared_future<void> open_ = opener_.get_future();
};

}  // namespace ortlane::testing
