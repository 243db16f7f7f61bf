#include "exec/provider_graph.h"

#include <algorithm>
#include <span>

#include "core/samples.h"
#include "core/text.h"
#include "exec/stages.h"
#include "weights/open_model.h"

namespace ortlane {
namespace {

/// The size that the request gives each named dimension. With those fixed, ONNX Runtime folds the
/// shape arithmetic that would otherwise run on the CPU and prevent a graph.
std::map<std::string, std::int64_t> named_sizes(const Signature& signature,
                                                const Request& request) {
  std::map<std::string, std::int64_t> sizes;
  std::set<std::string> ambiguous;
  for (std::size_t index = 0; index < signature.inputs.size(); ++index) {
    const auto& declared = signature.inputs[index].shape;
    if (request.feeds[index] == nullptr || !declared) continue;
    const Shape& shape = request.feeds[index]->tensor().shape();
    for (std::size_t axis = 0; axis < declared->size(); ++axis) {
      const std::string& name = (*declared)[axis].name;
      if (name.empty()) continue;
      if (sizes.try_emplace(name, shape[axis]).first->second != shape[axis]) ambiguous.insert(name);
    }
  }
  for (const std::string& name : ambiguous) sizes.erase(name);
  return sizes;
}

class ReservedSession final : public Session {
 public:
  ReservedSession(std::unique_ptr<MemoryReservation> weights, std::unique_ptr<Session> session)
      : weights_(std::move(weights)), session_(std::move(session)) {}

  const Signature& signature() const override { return session_->signature(); }
  Placement placement() const override { return session_->placement(); }
  std::vector<Value> run(const Request& request) override { return session_->run(request); }

 private:
  std::unique_ptr<MemoryReservation> weights_;
  std::unique_ptr<Session> session_;
};

bool is_all_zeros(const TensorView& tensor) {
  const std::span bytes(static_cast<const std::byte*>(tensor.data()), tensor.size_bytes());
  return std::ranges::count(bytes, std::byte{0}) == std::ssize(bytes);
}

}  // namespace

std::unique_ptr<Session> open_graph_session(const Provider& provider, SessionSpec spec,
                                            const Request& like,
                                            const std::set<std::string, std::less<>>& used_names,
                                            const std::shared_ptr<MemoryBudget>& budget,
                                            const Signature& signature) {
  std::size_t bytes = 0;
  for (const NamedWeight& weight : spec.given) bytes += weight.tensor.size_bytes();
  const std::size_t room = room_for_weights(*provider.provider_device(), *budget);
  if (budget->used() + bytes > room) {
    throw AllocationError(
        format("another copy of the weights would take the model past {}", describe_bytes(room)),
        bytes);
  }
  auto weights = std::make_unique<MemoryReservation>(budget, bytes);
  spec.graph_dimensions = named_sizes(signature, like);
  auto session = provider.open(spec, std::nullopt);
  const CaptureRules rules = capture_rules_of(*session, used_names);
  if (!rules.not_capturable_reason.empty()) {
    throw Error(ErrorCode::unsupported, rules.not_capturable_reason);
  }
  for (std::size_t index = 0; index < rules.feeds.size(); ++index) {
    if (rules.feeds[index] != FeedRole::by_value) continue;
    fail(ErrorCode::unsupported, "input {} is read on the host, where a graph would freeze it",
         quote(session->signature().feed(index).name));
  }
  return std::make_unique<ReservedSession>(std::move(weights), std::move(session));
}

std::vector<Value> ProviderGraph::run_eagerly(Stage& stage, const Request& request) {
  Request eager{
      .feeds = request.feeds, .fetches = request.fetches, .wait_limit = request.wait_limit};
  for (Fetch& fetch : eager.fetches) fetch = {.port = fetch.port};
  return stage.run(eager);
}

ProviderGraph::ProviderGraph(Stage& stage, const Request& request,
                             const std::vector<Value>& expected, Tolerance tolerance)
    : device_(*stage.provider_device()), session_(stage.open_with_graph(request)) {
  bind(request, expected);
  capture_on_other_values(request);
  const std::vector<Tensor>& replayed = replay(request);
  for (std::size_t index = 0; index < expected.size(); ++index) {
    if (tolerance.accepts(device_.download(replayed[index].view()), expected[index])) continue;
    fail(ErrorCode::unsupported, "a replay disagreed with an eager run on output {}",
         quote(stage.signature().outputs[request.fetches[index].port].name));
  }
}

void ProviderGraph::bind(const Request& request, const std::vector<Value>& results) {
  const auto buffer_like = [&](const TensorView& tensor) {
    if (tensor.size() == 0) fail(ErrorCode::unsupported, "an empty tensor has no buffer");
    return device_.allocate(tensor.dtype(), tensor.shape());
  };
  inputs_.reserve(request.feeds.size());
  for (const Input* feed : request.feeds) {
    bound_.feeds.push_back(feed != nullptr
                               ? &inputs_.emplace_back(feed->name(), buffer_like(feed->tensor()))
                               : nullptr);
  }
  outputs_.reserve(results.size());
  for (std::size_t index = 0; index < results.size(); ++index) {
    const Tensor& buffer = outputs_.emplace_back(buffer_like(results[index].tensor().view()));
    bound_.fetches.push_back({request.fetches[index].port, &buffer, true});
  }
}

// If the graph keeps any value of its capture, the check on the request's values then fails. Zeros
// are the likeliest to be valid, also as indices, but a request for warming up may be zeros itself.
void ProviderGraph::capture_on_other_values(const Request& request) {
  for (std::size_t index = 0; index < request.feeds.size(); ++index) {
    if (request.feeds[index] == nullptr) continue;
    const TensorView& real = request.feeds[index]->tensor();
    const bool is_zeros = real.location().on_host() ? is_all_zeros(real)
                                                    : is_all_zeros(device_.download(real).view());
    const Tensor other = is_zeros ? generate_input({}, real.dtype(), real.shape(), index, {})
                                  : zero_tensor(real.dtype(), real.shape());
    device_.copy(other.view(), bound_.feeds[index]->value().tensor());
  }
  session_->run(bound_);
}

const std::vector<Tensor>& ProviderGraph::replay(const Request& request) {
  for (std::size_t index = 0; index < request.feeds.size(); ++index) {
    if (request.feeds[index] == nullptr) continue;
    device_.copy(request.feeds[index]->tensor(), bound_.feeds[index]->value().tensor());
  }
  session_->run(bound_);
  return outputs_;
}

}  // namespace ortlane
