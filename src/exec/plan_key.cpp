#include "exec/plan_key.h"

#include <algorithm>

#include "core/text.h"

namespace ortlane {
namespace {

// Inputs that the host reads are shapes, axes and flags. Anything larger is data, and never
// repeats.
constexpr std::size_t kMaxKeyedBytes = 1024;

void append(std::string& key, const void* data, std::size_t bytes) {
  if (bytes > 0) key.append(static_cast<const char*>(data), bytes);
}

void append(std::string& key, std::size_t number) { append(key, &number, sizeof number); }

}  // namespace

std::string find_request_blocker(const Stage& stage, const Request& request) {
  const Signature& signature = stage.signature();
  for (std::size_t index = 0; index < request.feeds.size(); ++index) {
    const Input* feed = request.feeds[index];
    const Port& port = signature.feed(index);
    if (feed == nullptr) continue;
    if (!is_numeric_tensor(port)) {
      return format("input {} is a {}, which lives on the host", quote(port.name), port.type);
    }
    if (stage.capture_rules().feeds[index] != FeedRole::by_value) continue;
    if (is_on_device(feed)) {
      return format("input {} is read on the host, but is given on the device", quote(port.name));
    }
    if (feed->tensor().size_bytes() > kMaxKeyedBytes) {
      return format("input {} is read on the host, where a graph would freeze it",
                    quote(port.name));
    }
  }
  for (const Fetch& fetch : request.fetches) {
    const Port& port = signature.outputs[fetch.port];
    if (fetch.on_device && stage.capture_rules().updates_in_place(request, fetch)) {
      return format("output {} updates an input in place, and a graph would copy the whole of it",
                    quote(port.name));
    }
    if (!is_numeric_tensor(port) || port.optional) {
      return format("output {} is a {}, which has no fixed buffer", quote(port.name), port.type);
    }
    if (std::ranges::any_of(request.feeds,
                            [&](const Input* feed) { return feed && feed->name() == port.name; })) {
      return format("output {} is an input handed back, which no kernel writes", quote(port.name));
    }
  }
  return {};
}

std::string plan_key(const Stage& stage, const Request& request) {
  std::string key;
  key.reserve(128);
  for (std::size_t index = 0; index < request.feeds.size(); ++index) {
    if (request.feeds[index] == nullptr) continue;
    const TensorView& tensor = request.feeds[index]->tensor();
    append(key, index);
    append(key, tensor.shape().size());
    append(key, tensor.shape().data(), tensor.shape().size() * sizeof(std::int64_t));
    if (stage.capture_rules().feeds[index] == FeedRole::by_value) {
      append(key, tensor.data(), tensor.size_bytes());
    }
  }
  for (const Fetch& fetch : request.fetches) append(key, request.feeds.size() + fetch.port);
  return key;
}

}  // namespace ortlane
