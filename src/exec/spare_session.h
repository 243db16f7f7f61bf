#pragma once

#include <atomic>
#include <cstdint>
#include <functional>
#include <memory>
#include <mutex>
#include <vector>

#include "exec/cold_shapes.h"
#include "weights/variants.h"

namespace ortlane {

/// Shares a model's eager runs between its usual session and its spare form's, which is opened
/// when it is first needed. Any thread may call.
class FallbackSession {
 public:
  using Open = std::function<std::unique_ptr<Session>(const SessionSpec&)>;

  FallbackSession(FallbackSpec fallback, Open open)
      : fallback_(std::move(fallback)), open_(std::move(open)) {}

  /// For a model whose new shapes must not wait on the whole device once it is loaded.
  void open_ahead(const Signature& signature);
  std::vector<Value> run(Session& usual, const Request& request);
  /// With the plans, the spare session goes too.
  void trim(TrimOptions options);

 private:
  /// Throws if it cannot be opened.
  std::shared_ptr<Session> session();
  /// Null if it cannot be opened.
  std::shared_ptr<Session> session_if_possible();
  std::vector<Value> run_by_shape(Session& usual, const Request& request);

  FallbackSpec fallback_;
  Open open_;
  ConvDispatchPolicy shapes_;
  std::mutex opening_;
  /// An open that found no memory is tried again, ever more rarely.
  std::atomic<std::uint64_t> asked_ = 0;
  std::atomic<std::uint64_t> next_try_ = 1;
  std::shared_ptr<Session> session_;
};

}  // namespace ortlane
