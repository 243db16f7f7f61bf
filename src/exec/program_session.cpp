#include <algorithm>

#include "core/errors.h"
#include "device/memory_scope.h"
#include "exec/compiled_stage.h"

namespace ortlane {
namespace {

class ProgramSession final : public Session {
 public:
  ProgramSession(const compiler::CompiledModel& model, const Signature& signature, Device& device,
                 StreamHandle stream)
      : model_(model), signature_(signature), device_(device), stream_(stream) {}

  const Signature& signature() const override { return signature_; }
  Placement placement() const override { return {}; }

  std::vector<Value> run(const Request& request) override {
    Inputs uploaded;
    uploaded.reserve(request.feeds.size());
    std::vector<Value> values(request.fetches.size());
    std::vector<Tensor> results(values.size());
    Request bound = request;
    try {
      for (const Input*& feed : bound.feeds) {
        if (feed == nullptr || is_on_device(feed)) continue;
        const Tensor copy =
            MemoryScope::tensor(feed->tensor().dtype(), feed->tensor().shape(), &device_);
        transfer(Copy::upload, copy, feed->tensor().data());
        feed = &uploaded.emplace_back(feed->name(), copy);
      }
      for (std::size_t at = 0; at < results.size(); ++at) {
        const Port& port = signature_.outputs[bound.fetches[at].port];
        results[at] = MemoryScope::tensor(port.dtype, shape_of(port.name), &device_);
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
      const Input* feed = request.feeds[find_feed(signature_, model_.ports.at(id).first)];
      ports.push_back(const_cast<void*>(feed->tensor().data()));
    }
    for (const compiler::TensorId id : region.outputs) {
      const std::size_t port = find_output(signature_, model_.ports.at(id).first);
      ports.push_back(std::ranges::find(request.fetches, port, &Fetch::port)->into->data());
    }
    const Tensor workspace = MemoryScope::tensor(
        DType::uint8, {static_cast<std::int64_t>(executable.workspace_bytes())}, &device_);
    executable.enqueue(region, ports, workspace.data(), stream_);
  }

 private:
  const Shape& shape_of(const std::string& name) const {
    return std::ranges::find(model_.ports, name, [](const auto& port) { return port.second.first; })
        ->second.second;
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

  const compiler::CompiledModel& model_;
  const Signature& signature_;
  Device& device_;
  StreamHandle stream_;
};

}  // namespace

std::unique_ptr<Session> open_program(const compiler::CompiledModel& model,
                                      const Signature& signature, Device& device,
                                      StreamHandle stream) {
  return std::make_unique<ProgramSession>(model, signature, device, stream);
}

}  // namespace ortlane
