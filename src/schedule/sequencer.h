#pragma once

#include <map>
#include <memory>
#include <mutex>
#include <span>
#include <vector>

#include "device/arena.h"
#include "schedule/state_shapes.h"
#include "schedule/step_check.h"

namespace ortlane {

/// Steps a model's sequences. Any thread may call, for memories whose turn it holds.
class Sequencer {
 public:
  /// `route` is the model's own. The first four, and any verifier, must outlive the sequencer.
  Sequencer(const StageGraph& stage_graph, const DeviceContexts& contexts, const Route& route,
            const Arrangement& arrangement, std::shared_ptr<const StatePorts> ports,
            Options options, Verifier* verifier);
  Sequencer(const Sequencer&) = delete;
  Sequencer& operator=(const Sequencer&) = delete;
  ~Sequencer() { cells_->close(); }

  const StatePorts& ports() const { return *ports_; }
  const TensorCopier& copier() const { return copier_; }
  std::size_t open_count() const { return open_.use_count() - 1; }

  /// `memory`, or else an empty one, with copies of the feeds that `given` has.
  Memory remember(const Request& given, Memory memory = {});
  std::shared_ptr<Track> open(const Memory& start) const;
  /// A host copy of the state.
  Inputs recall(const Memory& memory) const;

  /// One sequence's step. `call` and `memory` must outlive it.
  std::unique_ptr<Step> prepare(const Request& call, Memory& memory);
  /// Steps each memory with its row of `call`. If that fails, all are as they were.
  std::vector<Value> step_all(const Request& call, std::span<Memory* const> memories);
  /// Whether those steps are known to agree on every output that has no rows.
  bool differ_only_in_rows(const Request& call, std::span<Memory* const> memories) const;
  void warm_up(const Request& call);

  void count(Stats& stats) const;
  void describe(Report& report) const;
  void trim(TrimOptions options);
  void list_crews(std::vector<std::shared_ptr<Crew>>& crews) const;

 private:
  using Feeds = std::vector<std::size_t>;

  Tensor make_cell(DType dtype, Shape shape) const;
  /// The links' feeds, then those of the inputs that come from `memory`.
  Feeds feeds_from(const Memory& memory, const Request& call) const;
  bool can_gather(const Feeds& feeds) const;
  const Gathering& gathering_for(const Feeds& feeds);
  std::vector<const Route*> gathering_routes() const;
  /// Null unless the memories can share a batch. `first` is the first one's row of `call`.
  std::unique_ptr<Step> try_to_gather(const Request& call, const Request& first,
                                      std::span<Memory* const> memories);
  std::unique_ptr<Step> prepare_unchecked(const Request& call, Memory& memory);
  std::unique_ptr<Step> prepare_plainly(const Request& call, Memory& memory);
  Request row_of(const Request& call, std::int64_t row, Inputs& inputs) const;
  std::vector<Value> step_all_unchecked(const Request& call, std::span<Memory* const> memories);
  std::vector<Value> step_one_by_one(const Request& call, std::span<Memory* const> memories,
                                     const Verifier::Run& run);

  const StageGraph& stage_graph_;
  const DeviceContexts& contexts_;
  const Route& route_;
  const Arrangement& arrangement_;
  std::shared_ptr<const StatePorts> ports_;
  Options options_;
  Verifier* verifier_;
  TensorCopier copier_;
  StateShapes shapes_;
  /// Every step has ended on the device before its state is released, so an arena can serve all.
  std::shared_ptr<Arena> cells_;
  std::shared_ptr<std::mutex> turns_mutex_ = std::make_shared<std::mutex>();
  std::shared_ptr<const void> open_ = std::make_shared<int>();

  mutable std::mutex mutex_;
  std::map<Feeds, Gathering> gatherings_;
};

}  // namespace ortlane
