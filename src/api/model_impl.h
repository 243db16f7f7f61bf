#pragma once

#include <memory>
#include <mutex>

#include "api/load.h"
#include "api/replicas.h"
#include "api/submission.h"
#include "core/non_copyable.h"
#include "ortlane/model.h"
#include "platform/lifetime.h"
#include "schedule/idle_timer.h"
#include "threads/worker_pool.h"

namespace ortlane {

/// The state behind a `Model` handle. It checks each call, admits it, and passes it to a replica.
class ModelImpl : NonCopyable {
 public:
  /// `loaded` has one for each replica.
  static std::shared_ptr<ModelImpl> create(std::vector<ReplicaSpec> loaded, const Options& options);
  static ModelImpl& of(const Model& model) { return model.impl(); }

  ~ModelImpl();

  const Signature& signature() const { return signature_; }
  const std::vector<Port>& listed_outputs() const { return listed_outputs_; }
  const std::vector<Port>& unlisted_outputs() const { return unlisted_outputs_; }
  /// Absent without `max_batch`.
  const std::optional<RowLayout>& rows() const { return rows_; }
  /// For each output, the axis whose size is that of the rows which a slot's call asks for, if any.
  const std::vector<std::optional<int>>& slot_output_axes();
  /// The same for a feed: the batch axis under `max_batch`, and otherwise the first if it is open.
  std::optional<int> slot_feed_axis(std::size_t feed) const;
  Location location() const { return replicas_.first().location; }

  Outputs run(const Inputs& inputs, const RunOptions& options, ForcedLane* forced_lane = nullptr);
  Future submit(const Inputs& inputs, const RunOptions& options, Submission::Reading reading);
  void warm_up(const Inputs& inputs, const RunOptions& options);
  /// The ports that a warm-up with only the inputs of `shapes` needs values for.
  const Signature& signature_to_warm(const std::map<std::string, Shape>& shapes) const;
  Tensor allocate_input(DType dtype, Shape shape);
  std::function<bool()> mark(StreamHandle stream) const;

  /// What a pipeline takes of each replica of its models.
  struct PipelineMember {
    StageGraph stage_graph;
    Report static_report;
    Graphs graphs = Graphs::automatic;
    bool schedules = false;  ///< It has `max_batch`, `pad` or `state`.
    std::optional<Reference> reference{};
  };
  std::vector<PipelineMember> pipeline_members();

  /// Absent for a pipeline. It is set before any other thread can reach the model.
  const std::optional<LoadArgs>& load_args() const { return load_args_; }
  void set_load_args(LoadArgs load_args) { load_args_ = std::move(load_args); }
  /// Gives `other`, a new load of the same model, this one's sessions and plans, and takes its.
  /// Returns false if a sequence is open, or if there is no pause between requests.
  bool swap_replicas(ModelImpl& other);
  void set_tuning(const TuningReport& tuning);
  void add_notice(std::string notice);

  Stats stats() const;
  Report report() const;
  void trim(TrimOptions options);
  void close();

 private:
  friend class OpenSequence;

  ModelImpl(std::vector<ReplicaSpec> loaded, const Options& options);
  void check_process() const;
  /// Counts the request that `serve` serves, and its failure.
  template <class Serve>
  auto counted(const Serve& serve) {
    check_process();
    requests_.add();
    try {
      return serve();
    } catch (const std::exception&) {
      failures_.add();
      rethrow_as_error();
    }
  }
  /// Counts a blocking call's request, and holds its place in the queue.
  class Admitted {
   public:
    Admitted(ModelImpl& model, const RunOptions& options, Request& request)
        : counted_(model.admission_.request_counts()),
          ticket_(model.admission_.enter(options.when_full.value_or(model.when_full_),
                                         request.wait_limit)) {
      request.wait_limit.counted = &counted_;
    }

   private:
    mutable CountedRequest counted_;
    AdmissionControl::Ticket ticket_;
  };
  void release_idle_memory();
  std::vector<std::shared_ptr<WorkerPool>> pools() const;
  Stats stats_locked() const;

  platform::Origin origin_;
  /// Guards `static_report_` and the replicas against `close`. An admission ticket does that too.
  mutable std::mutex mutex_;
  Replicas replicas_;
  std::shared_ptr<ForkJoinPool> fork_join_;
  Report static_report_;  ///< After `close`, it has the replicas' last counts too.
  std::optional<LoadArgs> load_args_;
  Signature signature_;
  std::vector<Port> listed_outputs_;
  std::vector<Port> unlisted_outputs_;
  std::optional<RowLayout> rows_;
  WhenFull when_full_;
  Graphs graphs_;
  bool schedules_;
  Counter requests_;
  Counter failures_;
  AdmissionControl admission_;
  std::once_flag found_slot_output_axes_;
  std::vector<std::optional<int>> slot_output_axes_;
  std::shared_ptr<IdleTimer> idle_timer_;  ///< Null without the option `idle_release`.
};

}  // namespace ortlane
