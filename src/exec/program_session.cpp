#include <algorithm>

#include "core/errors.h"
#include "device/memory_scope.h"
#include "exec/compiled_stage.h"

namespace ortlane {
namespace {

class ProgramSession final : public Session {
 public:
  ProgramSession(const CompiledStage& stage, StreamHandle stream)
      : stage_(stage),
        model_(*stage.compiled()),
        signature_(stage.signature()),
        device_(*stage.device()),
        stream_(stream) {}

  const Signature& signature() const override { return signature_; }
  Placement placement() const override { return {}; }

  std::vector<Value> run(const Request& request) override {
    const Shape sizes = stage_.values_for(request).value();
    const Input sizes_feed("sizes", compiler::sizes_tensor(sizes));
    Inputs copies;
    copies.reserve(request.feeds.size() + 1);
    std::vector<Value> values(request.fetches.size());
    std::vector<Tensor> results(values.size());
    Request bound = request;
    if (!sizes.empty()) bound.feeds.push_back(&sizes_feed);
    try {
      for (const Input*& feed : bound.feeds) {
        if (feed == nullptr) continue;
        const TensorView& given = feed->tensor();
        const Tensor copy =
            buffer_for(feed == &sizes_feed ? "" : feed->name(), given.dtype(), given.shape());
        transfer(is_on_device(feed) ? Copy::on_device : Copy::upload, copy, given.data());
        feed = &copies.emplace_back(feed->name(), copy);
      }
      for (std::size_t at = 0; at < results.size(); ++at) {
        const Port& port = signature_.outputs[bound.fetches[at].port];
        results[at] =
            buffer_for(port.name, port.dtype,
                       compiler::evaluate(model_.find_port(port.name)->second.shape, sizes));
        bound.fetches[at].into = &results[at];
      }
      enqueue(bound);
      for (std::size_t at = 0; at < results.size(); ++at)
        values[at] = deliver(results[at], request.fetches[at]);
      device_.synchronize_stream(stream_);
    } catch (...) {
      ignore_errors([&] { device_.synchronize_stream(stream_); });
      throw;
    }
    return values;
  }

  void enqueue(const Request& request) override {
    const compiler::Executable& executable = *model_.executable;
    const auto& region = executable.regions().at(0);
    std::vector<void*> ports;
    for (const compiler::TensorId id : region.inputs) {
      const Input* feed = model_.ports.contains(id)
                              ? request.feeds[find_feed(signature_, model_.ports.at(id).name)]
                              : request.feeds.back();
      ports.push_back(const_cast<void*>(feed->tensor().data()));
    }
    for (const compiler::TensorId id : region.outputs) {
      const std::size_t port = find_output(signature_, model_.ports.at(id).name);
      ports.push_back(std::ranges::find(request.fetches, port, &Fetch::port)->into->data());
    }
    const Tensor workspace = MemoryScope::tensor(
        DType::uint8, {static_cast<std::int64_t>(executable.workspace_bytes())}, &device_);
    executable.enqueue(region, ports, workspace.data(), stream_);
  }

 private:
  /// A tensor of that shape, at the start of memory for the port's capacity.
  Tensor buffer_for(std::string_view name, DType dtype, const Shape& shape) const {
    const auto* port = model_.find_port(name);
    const Tensor whole = MemoryScope::tensor(
        dtype, port != nullptr ? model_.executable->program()[port->first].shape : shape, &device_);
    return {TensorView(whole.data(), dtype, shape, whole.location()), whole.storage()};
  }

  void transfer(Copy kind, const Tensor& to, const void* from) const {
    if (to.size() > 0) device_.copy(kind, to.data(), from, to.size_bytes(), stream_);
  }

  Tensor deliver(const Tensor& result, const Fetch& fetch) const {
    if (fetch.into == nullptr && fetch.on_device) return result;
    Tensor to = fetch.into != nullptr ? *fetch.into : Tensor::empty(result.dtype(), result.shape());
    transfer(to.location().on_host() ? Copy::download : Copy::on_device, to, result.data());
    return to;
  }

  const CompiledStage& stage_;
  const compiler::CompiledModel& model_;
  const Signature& signature_;
  Device& device_;
  StreamHandle stream_;
};

}  // namespace

std::unique_ptr<Session> open_program(const CompiledStage& stage, StreamHandle stream) {
  return std::make_unique<ProgramSession>(stage, stream);
}

}  // namespace ortlane
