#include <algorithm>

#include "compiler/port_table.h"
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
    Inputs copies;
    copies.reserve(request.feeds.size() + 1);
    std::vector<Value> values(request.fetches.size());
    std::vector<Tensor> results(values.size());
    Request bound = request;
    Tensor table;
    try {
      for (const Input*& feed : bound.feeds) {
        if (feed == nullptr) continue;
        const TensorView& given = feed->tensor();
        const Tensor copy = MemoryScope::tensor(given.dtype(), given.shape(), &device_);
        transfer(is_on_device(feed) ? Copy::on_device : Copy::upload, copy, given.data());
        feed = &copies.emplace_back(feed->name(), copy);
      }
      for (std::size_t at = 0; at < results.size(); ++at) {
        const Port& port = signature_.outputs[bound.fetches[at].port];
        results[at] = MemoryScope::tensor(
            port.dtype, compiler::evaluate(model_.find_port(port.name)->second.shape, sizes),
            &device_);
        bound.fetches[at].into = &results[at];
      }
      if (!sizes.empty()) {
        table = table_for(bound, sizes);
        const Tensor uploaded = MemoryScope::tensor(table.dtype(), table.shape(), &device_);
        transfer(Copy::upload, uploaded, table.data());
        bound.feeds = {&copies.emplace_back("port table", uploaded)};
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
    for (const compiler::TensorId id : region.inputs)
      ports.push_back(address_of(id, request, false));
    for (const compiler::TensorId id : region.outputs)
      ports.push_back(address_of(id, request, true));
    const Tensor workspace = MemoryScope::tensor(
        DType::uint8, {static_cast<std::int64_t>(executable.workspace_bytes())}, &device_);
    executable.enqueue(region, ports, workspace.data(), stream_);
  }

 private:
  const compiler::Program& program() const { return model_.executable->program(); }

  void* address_of(compiler::TensorId id, const Request& request, bool is_output) const {
    const auto data = [](const Input* feed) { return const_cast<void*>(feed->tensor().data()); };
    if (!program().sizes.empty())
      return static_cast<std::byte*>(data(request.feeds.front())) + program()[id].offset;
    const std::string& name = model_.ports.at(id).name;
    if (!is_output) return data(request.feeds[find_feed(signature_, name)]);
    return std::ranges::find(request.fetches, find_output(signature_, name), &Fetch::port)
        ->into->data();
  }

  /// The request is the program's last, since the check of a replay has it as the first.
  Tensor table_for(const Request& bound, const Shape& sizes) const {
    compiler::PortTable table(program());
    const std::int64_t last = program().requests - 1;
    table.add(last, sizes);
    for (const RangePort& port : stage_.input_ports()) {
      const TensorView& tensor = bound.feeds[port.index]->tensor();
      table.set(last, port.tensor, tensor.data(), tensor.size());
    }
    for (const Fetch& fetch : bound.fetches)
      table.set(last, stage_.output_port(fetch.port).tensor, fetch.into->data(),
                fetch.into->size());
    return table.finish();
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
