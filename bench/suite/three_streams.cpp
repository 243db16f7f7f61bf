#include <cstring>
#include <deque>
#include <mutex>

#include "baselines.h"
#include "device/memory_budget.h"
#include "kernels/preprocess.h"
#include "runtime/ort_values.h"
#include "runtime/session_options.h"

namespace ortlane {
namespace {

using ort::api;
using ort::check;

/// Room for one port's rows, on the device and in pinned memory.
class Buffer {
 public:
  Buffer(const std::shared_ptr<MemoryBudget>& budget, const Port& port, std::int64_t max_rows)
      : port_(port),
        pinned_(budget, MemoryKind::pinned, bytes(max_rows)),
        device_(budget, MemoryKind::device, bytes(max_rows)) {}

  const std::string& name() const { return port_.name; }

  Tensor on_host(std::int64_t rows, std::shared_ptr<void> owner) const {
    return Tensor::wrap(pinned_.data(), port_.dtype, shape(rows), {}, std::move(owner));
  }
  Tensor on_device(std::int64_t rows) const {
    return Tensor::wrap(device_.data(), port_.dtype, shape(rows), device_.device().location());
  }

  void fill(const TensorView& from) const {
    std::memcpy(pinned_.data(), from.data(), from.size_bytes());
  }
  void upload(const Stream& stream, std::int64_t rows) const {
    stream.copy(Copy::upload, device_.data(), pinned_.data(), bytes(rows));
  }
  void download(const Stream& stream, std::int64_t rows) const {
    stream.copy(Copy::download, pinned_.data(), device_.data(), bytes(rows));
  }

 private:
  Shape shape(std::int64_t rows) const {
    Shape sizes;
    for (const Dimension& dimension : *port_.shape) sizes.push_back(dimension.size);
    sizes.at(0) = rows;
    return sizes;
  }
  std::size_t bytes(std::int64_t rows) const {
    std::size_t total = bit_width(port_.dtype) / 8;
    for (const std::int64_t size : shape(rows)) total *= size;
    return total;
  }

  const Port& port_;
  Block pinned_;
  Block device_;
};

/// What one batch in flight needs.
struct Batch {
  Batch(const std::shared_ptr<MemoryBudget>& budget, const Signature& expansion,
        const Signature& net, std::int64_t max_rows)
      : planes(budget, net.inputs.at(0), max_rows),
        uploaded(budget->device()),
        computed(budget->device()),
        downloaded(budget->device()) {
    for (const Port& port : expansion.inputs) packed.emplace_back(budget, port, max_rows);
    for (const Port& port : net.outputs) outputs.emplace_back(budget, port, max_rows);
  }

  std::deque<Buffer> packed;
  Buffer planes;
  std::deque<Buffer> outputs;
  Event uploaded;
  Event computed;
  Event downloaded;

  // These stay as they are while the number of rows does.
  std::int64_t rows = 0;
  ort::Owned<OrtIoBinding> binding;
  Inputs to_expand;
  Tensor expanded;
};

class ThreeStreams {
 public:
  ThreeStreams(const std::filesystem::path& file, Device& device, std::int64_t max_rows)
      : budget_(std::make_shared<MemoryBudget>(&device, 0)),
        max_rows_(max_rows),
        upload_(device),
        compute_(device),
        download_(device) {
    const auto options = ort::session_options({});
    auto settings = ort::cuda_settings({}, device.location().index);
    // The quickest to plan, and no slower to run than the default search.
    settings["cudnn_conv_algo_search"] = "HEURISTIC";
    ort::append_cuda(options.get(), settings, compute_.handle());
    session_ = ort::create_session(ModelSource::from_file(file), options.get());
    net_ = ort::read_signature(session_.get());
    stage_ = preprocess_stage(BitPlanes{}, net_.inputs.at(0), &device);
    kernel_ = stage_->open_on(compute_.handle());
  }

  Outputs run(const Inputs& inputs) {
    const std::shared_ptr<Batch> batch = borrow();
    for (std::size_t index = 0; index < batch->packed.size(); ++index) {
      batch->packed[index].fill(inputs.at(index).tensor());
    }
    bind(*batch, inputs.at(0).tensor().shape().at(0));
    enqueue(*batch);
    batch->downloaded.synchronize();
    std::vector<Output> results;
    for (const Buffer& output : batch->outputs) {
      results.push_back({output.name(), output.on_host(batch->rows, batch)});
    }
    return Outputs(std::move(results));
  }

 private:
  std::shared_ptr<Batch> borrow() {
    const std::scoped_lock lock(pool_mutex_);
    if (idle_.empty()) {
      idle_.push_back(&batches_.emplace_back(budget_, stage_->signature(), net_, max_rows_));
    }
    Batch* batch = idle_.front();
    idle_.pop_front();
    return {batch, [this](Batch* done) {
              const std::scoped_lock returning(pool_mutex_);
              idle_.push_back(done);
            }};
  }

  void bind(Batch& batch, std::int64_t rows) const {
    if (std::exchange(batch.rows, rows) == rows) return;
    batch.to_expand.clear();
    for (const Buffer& part : batch.packed) {
      batch.to_expand.emplace_back(part.name(), part.on_device(rows));
    }
    batch.expanded = batch.planes.on_device(rows);
    batch.binding = ort::make<OrtIoBinding>(api().CreateIoBinding, session_.get());
    check(api().BindInput(batch.binding.get(), batch.planes.name().c_str(),
                          ort::to_ort(batch.expanded.view()).get()));
    for (const Buffer& output : batch.outputs) {
      check(api().BindOutput(batch.binding.get(), output.name().c_str(),
                             ort::to_ort(output.on_device(rows).view()).get()));
    }
  }

  /// The batch's last use has ended, since its caller waited, so nothing need wait for that.
  void enqueue(Batch& batch) {
    Request expansion;
    for (const Input& input : batch.to_expand) expansion.feeds.push_back(&input);
    expansion.fetches.push_back({0, &batch.expanded, true});

    const DeviceGuard current(budget_->device());
    const std::scoped_lock lock(network_mutex_);
    for (const Buffer& part : batch.packed) part.upload(upload_, batch.rows);
    batch.uploaded.record_and_wait(upload_.handle(), compute_.handle());
    kernel_->enqueue(expansion);
    check(api().RunWithBinding(session_.get(), run_options_.get(), batch.binding.get()));
    batch.computed.record_and_wait(compute_.handle(), download_.handle());
    for (const Buffer& output : batch.outputs) output.download(download_, batch.rows);
    batch.downloaded.record(download_.handle());
  }

  std::shared_ptr<MemoryBudget> budget_;
  std::int64_t max_rows_;
  Stream upload_;
  Stream compute_;
  Stream download_;
  ort::Owned<OrtSession> session_;
  ort::Owned<OrtRunOptions> run_options_ = ort::unsynchronized_run_options();
  Signature net_;
  std::shared_ptr<Stage> stage_;  ///< Only for its kernel, which is the one that engines write.
  std::unique_ptr<Session> kernel_;
  std::mutex network_mutex_;
  std::mutex pool_mutex_;
  std::deque<Batch> batches_;
  std::deque<Batch*> idle_;
};

}  // namespace

RunFunction three_stream_baseline(const std::filesystem::path& file, Device& device,
                                  std::int64_t max_rows) {
  return [baseline = std::make_shared<ThreeStreams>(file, device, max_rows)](const Inputs& inputs) {
    return baseline->run(inputs);
  };
}

}  // namespace ortlane
