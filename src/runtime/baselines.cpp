#include "runtime/baselines.h"

#include <cstring>
#include <list>

#include "core/errors.h"
#include "device/memory_budget.h"
#include "runtime/ort_named.h"
#include "runtime/ort_values.h"
#include "runtime/providers.h"
#include "runtime/session_options.h"

namespace ortlane {
namespace {

using ort::api;
using ort::check;

class Plain {
 public:
  Plain(const ModelSource& source, const Options& options, Device* device) {
    const auto made = ort::session_options(options);
    if (device != nullptr) {
      ort::append_cuda(made.get(), ort::cuda_settings(options, device->location().index), {});
    } else if (provider_kind(options) == ProviderKind::named) {
      ort::NamedTarget(options).append(made.get());
    }
    session_ = ort::create_session(source, made.get());
    signature_ = ort::read_signature(session_.get());
    for (const Port& port : signature_.outputs) output_names_.push_back(port.name.c_str());
  }

  const Signature& signature() const { return signature_; }

  Outputs run(const Inputs& inputs) const {
    std::vector<ort::Owned<OrtValue>> owners;
    std::vector<const OrtValue*> values;
    std::vector<const char*> names;
    for (const Input& input : inputs) {
      if (input.kind() == Value::Kind::none) continue;
      const Port& port = signature_.feed(find_feed(signature_, input.name()));
      values.push_back(owners.emplace_back(ort::to_ort(input, port)).get());
      names.push_back(input.name().c_str());
    }
    std::vector<OrtValue*> results(output_names_.size());
    check(api().Run(session_.get(), nullptr, names.data(), values.data(), values.size(),
                    output_names_.data(), results.size(), results.data()));
    std::vector<Output> outputs;
    outputs.reserve(results.size());
    for (std::size_t index = 0; index < results.size(); ++index) {
      outputs.push_back(
          {output_names_[index], ort::from_ort(ort::Owned<OrtValue>(results[index]))});
    }
    return Outputs(std::move(outputs));
  }

 private:
  ort::Owned<OrtSession> session_;
  Signature signature_;
  std::vector<const char*> output_names_;
};

/// Also where "auto" leads to DirectML.
std::unique_ptr<Provider> bound_provider_in_use(const Options& options) {
  auto provider = bound_provider(options);
  if (provider_kind(options) == ProviderKind::automatic && options.device == "auto") {
    ignore_errors([&] { provider = directml_provider(options, 0); });
  }
  return provider;
}

Outputs run_on_host_tensors(Session& session, const Inputs& inputs) {
  const Signature& signature = session.signature();
  auto values = session.run(check_request(signature, Location::cpu(), inputs, {}));
  std::vector<Output> outputs;
  for (Value& value : values) {
    outputs.push_back({signature.outputs[outputs.size()].name, std::move(value)});
  }
  return Outputs(std::move(outputs));
}

class Expert {
 public:
  Expert(const ModelSource& source, const Options& options, Device& device, const Inputs& example,
         const Outputs& example_results)
      : budget_(std::make_shared<MemoryBudget>(&device, 0)), stream_(device) {
    const auto made = ort::session_options(options);
    auto settings = ort::cuda_settings(options, device.location().index);
    settings["enable_cuda_graph"] = "1";
    ort::append_cuda(made.get(), settings, stream_.handle());
    session_ = ort::create_session(source, made.get());
    binding_ = ort::make<OrtIoBinding>(api().CreateIoBinding, session_.get());
    for (const Input& input : example) {
      const Bound& bound = inputs_.emplace_back(budget_, input.name(), input.tensor());
      check(api().BindInput(binding_.get(), bound.name.c_str(), ort::to_ort(bound.view).get()));
    }
    for (const auto& [name, value] : example_results) {
      const Bound& bound = outputs_.emplace_back(budget_, name, value.tensor().view());
      check(api().BindOutput(binding_.get(), name.c_str(), ort::to_ort(bound.view).get()));
    }
    // Its first calls capture, during which no other thread may use CUDA.
    for (int call = 0; call < 3; ++call) run(example);
  }

  Outputs run(const Inputs& inputs) const {
    auto given = inputs.begin();
    for (const Bound& bound : inputs_) {
      std::memcpy(bound.pinned.data(), (given++)->tensor().data(), bound.view.size_bytes());
      stream_.copy(Copy::upload, bound.device.data(), bound.pinned.data(), bound.view.size_bytes());
    }
    check(api().RunWithBinding(session_.get(), run_options_.get(), binding_.get()));
    for (const Bound& bound : outputs_) {
      stream_.copy(Copy::download, bound.pinned.data(), bound.device.data(),
                   bound.view.size_bytes());
    }
    stream_.synchronize();
    std::vector<Output> outputs;
    for (const Bound& bound : outputs_) {
      outputs.push_back({bound.name, Tensor::copy_of({bound.pinned.data(), bound.view.dtype(),
                                                      bound.view.shape()})});
    }
    return Outputs(std::move(outputs));
  }

 private:
  struct Bound {
    Bound(const std::shared_ptr<MemoryBudget>& budget, std::string port, const TensorView& like)
        : name(std::move(port)),
          pinned(budget, MemoryKind::pinned, round_up(like.size_bytes() + 1)),
          device(budget, MemoryKind::device, round_up(like.size_bytes() + 1)),
          view(device.data(), like.dtype(), like.shape(), budget->device().location()) {}

    std::string name;
    Block pinned;
    Block device;
    TensorView view;
  };

  std::shared_ptr<MemoryBudget> budget_;
  Stream stream_;
  std::list<Bound> inputs_;
  std::list<Bound> outputs_;
  ort::Owned<OrtSession> session_;
  ort::Owned<OrtIoBinding> binding_;
  ort::Owned<OrtRunOptions> run_options_ = ort::unsynchronized_run_options();
};

}  // namespace

RunFunction plain_baseline(const ModelSource& source, const Options& options, Device* device,
                           Signature* signature) {
  if (const auto provider = device == nullptr ? bound_provider_in_use(options) : nullptr) {
    // Its session is as plain, but takes turns with the others on the device.
    const std::shared_ptr<Session> session = provider->open({source}, std::nullopt);
    if (signature != nullptr) *signature = session->signature();
    return [session](const Inputs& inputs) { return run_on_host_tensors(*session, inputs); };
  }
  const auto baseline = std::make_shared<Plain>(source, options, device);
  if (signature != nullptr) *signature = baseline->signature();
  return [baseline](const Inputs& inputs) { return baseline->run(inputs); };
}

RunFunction expert_baseline(const ModelSource& source, const Options& options, Device& device,
                            const Inputs& example, const Outputs& example_results) {
  return [baseline = std::make_shared<Expert>(source, options, device, example, example_results)](
             const Inputs& inputs) { return baseline->run(inputs); };
}

}  // namespace ortlane
