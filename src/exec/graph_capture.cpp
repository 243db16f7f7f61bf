#include "exec/graph_capture.h"

#include <algorithm>
#include <mutex>

#include "core/compare.h"
#include "core/samples.h"
#include "core/text.h"
#include "device/device.h"
#include "exec/compiled_stage.h"
#include "exec/graph_launch.h"
#include "exec/growing_tensor.h"

namespace ortlane {
namespace {

using Kind = CaptureFailure::Kind;

// After a port table, for inputs from the host, which then take no transfer of their own.
constexpr std::size_t kSpareInputBytes = std::size_t{1} << 20U;

/// A request like another, with inputs of its own and no buffers.
class RequestCopy : NonCopyable {
 public:
  /// `make_input(index)` gives a tensor or a view for each feed that `like` has.
  template <class MakeInput>
  RequestCopy(const Request& like, const MakeInput& make_input)
      : request_{like.feeds, like.fetches} {
    inputs_.reserve(like.feeds.size());
    for (std::size_t index = 0; index < like.feeds.size(); ++index) {
      if (like.feeds[index] == nullptr) continue;
      request_.feeds[index] = &inputs_.emplace_back(like.feeds[index]->name(), make_input(index));
    }
    for (Fetch& fetch : request_.fetches) fetch = {.port = fetch.port};
  }

  Request& request() { return request_; }

 private:
  Inputs inputs_;
  Request request_;
};

IoRegion region_for(std::size_t index, const TensorView& tensor) {
  return {index, tensor.dtype(), tensor.shape(), tensor.size_bytes()};
}

/// Whether the run itself did what no capture allows, as opposed to another thread spoiling it.
bool waited_for_gpu(std::string_view message) {
  return message.find("not permitted when stream is capturing") != std::string_view::npos ||
         message.find("last recorded in a capturing stream") != std::string_view::npos;
}

class GraphCapture {
 public:
  GraphCapture(CapturedGraph& captured, DeviceContext& context, const CaptureRules& rules,
               const Request& request)
      : captured_(captured),
        context_(context),
        rules_(rules),
        session_(*captured.capture_session->session),
        workspace_(context.borrow_workspace()),
        real_(request, [&](std::size_t index) { return on_host(request, index); }) {}

  void make() {
    const auto expected = run(real_.request());
    run_on_other_values(expected);
    lay_out_ports(expected);
    capture();
    check_contents();
    reserve_graph_memory();
    const auto replayed = replay_for_check();
    for (std::size_t index = 0; index < expected.size(); ++index) {
      if (agree(replayed[index], expected[index])) continue;
      refuse(format("a replay disagreed with an eager run on output {}", output_name(index)));
    }
  }

  /// The two take turns, so that other requests disturb them alike.
  void race(const Rival& rival) {
    constexpr std::chrono::milliseconds kLongEnough(20);
    StreamHandle stream = captured_.lane.stream().handle();
    Event start(context_.device, Event::Timing::timed);
    Event end(context_.device, Event::Timing::timed);
    const auto time = [&](const Rival& run) {
      start.record(stream);
      start.synchronize();  // An eager run does not follow this stream.
      run(real_.request());
      end.record(stream);
      end.synchronize();
      return std::chrono::duration<double, std::micro>(end.since(start));
    };
    const Rival replay = [&](const Request& request) {
      launch_graph(captured_, context_, session_.signature(), request);
    };
    auto ours = time(replay);
    auto theirs = time(rival);
    // A tie goes to the compiled graph, which needs less memory.
    const auto is_slower = [&] { return ours > theirs * 1.02 + std::chrono::microseconds(1); };
    for (int round = 1; is_slower() && (round < 3 || (round < 50 && ours * round < kLongEnough));
         ++round) {
      ours = std::min(ours, time(replay));
      theirs = std::min(theirs, time(rival));
    }
    if (is_slower()) {
      refuse(format("a call took {:.0f} us compiled, and {:.0f} us with ONNX Runtime's kernels",
                    ours.count(), theirs.count()));
    }
  }

 private:
  [[noreturn]] static void refuse(const std::string& reason) {
    throw CaptureFailure(Kind::refused, reason);
  }

  std::string output_name(std::size_t fetch) {
    return quote(session_.signature().outputs[real_.request().fetches[fetch].port].name);
  }

  /// The session's runs have dense outputs, so here those that append to an input have room.
  std::vector<Value> replay_for_check() {
    Request request = real_.request();
    for (Fetch& fetch : request.fetches) {
      fetch.on_device = fetch.may_have_room =
          captured_.ranged != nullptr && captured_.ranged->output_port(fetch.port).appends_to;
    }
    std::vector<Value> values = launch_graph(captured_, context_, session_.signature(), request);
    for (Value& value : values) {
      if (has_room(value)) value = without_room(value).tensor().to_host();
    }
    return values;
  }

  TensorView on_host(const Request& request, std::size_t index) {
    const TensorView& tensor = request.feeds[index]->tensor();
    if (tensor.location().on_host()) return tensor;
    const Tensor& copy = downloads_.emplace_back(Tensor::empty(tensor.dtype(), tensor.shape()));
    workspace_->event.record_and_wait(gather_on_callers_stream(request),
                                      workspace_->stream.handle());
    workspace_->stream.copy(Copy::download, copy.data(), tensor.data(), tensor.size_bytes());
    workspace_->stream.synchronize();
    return copy.view();
  }

  /// Not in the lane's memory: what a kernel allocates once and keeps would there be overwritten
  /// by the lane's other graphs.
  std::vector<Value> run(const Request& request) {
    try {
      return MemoryScope(workspace_->scratch).run([&] { return session_.run(request); });
    } catch (const std::exception&) {
      ignore_errors([&] { captured_.capture_session->stream.synchronize(); });
      throw;
    }
  }

  /// Runs the session on zeros just before the capture. If the graph keeps any value of that run,
  /// the check that follows, on the real inputs, fails. Zeros are the values likeliest to be valid,
  /// also as indices.
  void run_on_other_values(const std::vector<Value>& expected) {
    RequestCopy zeros(real_.request(), [&](std::size_t index) {
      const TensorView& real = real_.request().feeds[index]->tensor();
      return rules_.feeds[index] == FeedRole::by_value ? Tensor::copy_of(real)
                                                       : zero_tensor(real.dtype(), real.shape());
    });
    std::vector<Value> values;
    try {
      values = run(zeros.request());
    } catch (const Error& failure) {
      if (failure.ort_status() == 0) throw;
      values = run(real_.request());
    }
    for (std::size_t index = 0; index < expected.size(); ++index) {
      if (values[index].tensor().shape() == expected[index].tensor().shape()) continue;
      refuse(format("the shape of output {} depends on the data", output_name(index)));
    }
  }

  void lay_out_ports(const std::vector<Value>& results) {
    if (captured_.ranged != nullptr) {
      const compiler::Program& program = captured_.ranged->compiled()->executable->program();
      captured_.inputs.bytes = program.port_table_bytes + kSpareInputBytes;
      return;
    }
    std::vector<IoRegion> inputs;
    std::vector<IoRegion> outputs;
    const auto& feeds = real_.request().feeds;
    for (std::size_t index = 0; index < feeds.size(); ++index) {
      if (feeds[index] == nullptr || rules_.feeds[index] != FeedRole::device) continue;
      inputs.push_back(region_for(index, feeds[index]->tensor()));
    }
    outputs.reserve(results.size());
    for (std::size_t index = 0; index < results.size(); ++index) {
      outputs.push_back(region_for(index, results[index].tensor().view()));
    }
    captured_.inputs = pack(std::move(inputs));
    captured_.outputs = pack(std::move(outputs));
  }

  Tensor bound_tensor(std::byte* buffer, const IoRegion& region) const {
    return Tensor::wrap(buffer + region.offset, region.dtype, region.shape,
                        context_.device.location());
  }

  Tensor bound_input(std::size_t index) {
    const auto region = std::ranges::find(captured_.inputs.regions, index, &IoRegion::index);
    if (region != captured_.inputs.regions.end())
      return bound_tensor(captured_.input_buffer, *region);
    Tensor kept = Tensor::copy_of(real_.request().feeds[index]->tensor());
    captured_.memory.keep_content({kept.data(), kept.size_bytes()}, kept.storage());
    return kept;
  }

  void capture() {
    Scratch scratch = workspace_->scratch;
    scratch.device = captured_.lane.scratch();
    const Arena::Lease inputs(scratch.device, captured_.inputs.bytes);
    const Arena::Lease outputs(scratch.device, captured_.outputs.bytes);
    captured_.memory.keep_addresses(inputs, captured_.inputs.bytes);
    captured_.memory.keep_addresses(outputs, captured_.outputs.bytes);
    captured_.input_buffer = inputs.data();
    captured_.output_buffer = outputs.data();

    if (captured_.ranged != nullptr) {
      const Input table(
          "port table",
          bound_tensor(inputs.data(), {0, DType::uint8, {std::int64_t(captured_.inputs.bytes)}}));
      return capture_run(scratch, {.feeds = {&table}, .fetches = {}});
    }
    RequestCopy bound(real_.request(), [&](std::size_t index) { return bound_input(index); });
    std::vector<Tensor> buffers(captured_.outputs.regions.size());
    for (const IoRegion& region : captured_.outputs.regions) {
      buffers[region.index] = bound_tensor(captured_.output_buffer, region);
      bound.request().fetches[region.index].into = &buffers[region.index];
      bound.request().fetches[region.index].on_device = true;
    }
    capture_run(scratch, bound.request());
  }

  void capture_run(const Scratch& scratch, const Request& request) {
    Device& device = context_.device;
    std::unique_lock alone(capture_lock(), std::defer_lock);
    if (!device.isolates_captures()) alone.lock();
    StreamHandle stream = captured_.capture_session->stream.handle();
    bool open = false;
    try {
      device.begin_capture(stream);
      open = true;
      MemoryScope(scratch, &captured_.memory).run([&] { session_.enqueue(request); });
      open = false;
      captured_.graph = device.end_capture(stream);
    } catch (const std::exception& failure) {
      captured_.capture_session->invalidated = true;
      if (open) ignore_errors([&] { device.end_capture(stream); });
      if (dynamic_cast<const AllocationError*>(&failure) != nullptr) throw;
      device.check_health();
      if (std::string_view(failure.what()).find("CUDA Graph capture") != std::string_view::npos) {
        refuse(format("a kernel declines to be captured: {}", failure.what()));
      }
      if (waited_for_gpu(failure.what())) {
        refuse(format("a node waits for the GPU in the middle of the run: {}", failure.what()));
      }
      throw CaptureFailure(Kind::invalidated, format("the capture failed: {}", failure.what()));
    }
  }

  void check_contents() const {
    const GraphContents& contents = captured_.graph->contents();
    if (contents.involves_host) refuse("a node hands data to the host in the middle of the run");
    for (const ByteRange& range : contents.host_reads) {
      if (captured_.memory.holds_content(range)) continue;
      refuse("a node uploads from host memory that would be gone by the next replay");
    }
  }

  void reserve_graph_memory() {
    const std::size_t bytes = captured_.graph->contents().reserved_bytes;
    try {
      captured_.reservation = captured_.lane.reserve_for_graph(bytes);
    } catch (const AllocationError&) {
      throw CaptureFailure(
          Kind::invalidated,
          format("memory_limit has no room for the {} that cuBLAS needs in a graph",
                 describe_bytes(bytes)));
    }
  }

  CapturedGraph& captured_;
  DeviceContext& context_;
  const CaptureRules& rules_;
  Session& session_;
  ObjectPool<Workspace>::Lease workspace_;
  std::vector<Tensor> downloads_;
  RequestCopy real_;  ///< The request's own values, on the host.
};

}  // namespace

IoPacking pack(std::vector<IoRegion> regions, std::size_t start) {
  IoPacking layout{std::move(regions), start};
  std::ranges::stable_sort(layout.regions, {}, &IoRegion::bytes);
  for (IoRegion& region : layout.regions) {
    region.offset = layout.bytes;
    layout.bytes += round_up(region.bytes);
  }
  return layout;
}

std::shared_ptr<CapturedGraph> capture_graph(std::shared_ptr<CaptureSession> capture_session,
                                             Lane& lane, DeviceContext& context,
                                             const CaptureRules& rules, const Request& request,
                                             const Rival& rival) {
  auto captured = std::make_shared<CapturedGraph>(lane);
  captured->capture_session = std::move(capture_session);
  captured->ranged = rules.ranged;
  Inputs copies;
  GraphCapture recording(*captured, context, rules, without_room(request, copies));
  const auto make = [&] {
    const DeviceGuard current(context.device);
    recording.make();
    if (rival) recording.race(rival);
  };
  if (rules.bound_to_thread) {
    captured->capture_session->thread.run(make);
  } else {
    make();
  }
  return captured;
}

}  // namespace ortlane
