#include "schedule/packing.h"

#include <atomic>

#include "core/storage.h"

namespace ortlane {
namespace {

class Key {
 public:
  void add(std::int64_t number) { add_bytes(&number, sizeof number); }

  void add(const Shape& shape) {
    add(std::ssize(shape));
    add_bytes(shape.data(), shape.size() * sizeof(std::int64_t));
  }

  bool is_unique() const { return unique_; }

  void add_content(const Input& input) {
    if (input.kind() != Value::Kind::tensor || is_on_device(&input)) {
      static std::atomic<std::int64_t> unique = 0;  // It cannot be compared, so it equals no other.
      unique_ = true;
      return add(--unique);
    }
    const TensorView& tensor = input.tensor();
    add(tensor.shape());
    if (tensor.dtype() != DType::string) return add_bytes(tensor.data(), tensor.size_bytes());
    for (const std::string& text : tensor.values<std::string>()) {
      add(std::ssize(text));
      add_bytes(text.data(), text.size());
    }
  }

  std::string take() { return std::move(text_); }

 private:
  void add_bytes(const void* data, std::size_t bytes) {
    if (bytes > 0) text_.append(static_cast<const char*>(data), bytes);
  }

  std::string text_;
  bool unique_ = false;
};

/// ONNX Runtime allows that, but the rows were shown to be independent for a scalar.
bool outgrows_a_scalar(const Port& port, const Input& input) {
  return port.kind == Value::Kind::tensor && port.shape && port.shape->empty() &&
         input.tensor().size() != 1;
}

void open_axis(Port& port, std::optional<int> axis) {
  if (!axis || !port.shape || std::cmp_greater_equal(*axis, port.shape->size())) return;
  Dimension& dimension = (*port.shape)[*axis];
  if (dimension.size >= 0) dimension = {.size = -1, .name = "batch"};
}

}  // namespace

Signature with_open_rows(Signature signature, const RowLayout& layout) {
  for (std::size_t index = 0; index < signature.inputs.size(); ++index) {
    open_axis(signature.inputs[index], layout.feeds[index]);
  }
  for (std::size_t index = 0; index < signature.outputs.size(); ++index) {
    open_axis(signature.outputs[index], layout.outputs[index]);
  }
  return signature;
}

std::optional<std::int64_t> BatchConfig::rows_of(const Request& request) const {
  for (const Fetch& fetch : request.fetches) {
    if (layout.unsplittable[fetch.port]) return std::nullopt;
  }
  std::optional<std::int64_t> rows;
  for (std::size_t index = 0; index < request.feeds.size(); ++index) {
    const std::optional<int> axis = layout.feeds[index];
    if (request.feeds[index] == nullptr) continue;
    if (!axis && outgrows_a_scalar(signature.feed(index), *request.feeds[index]))
      return std::nullopt;
    if (!axis) continue;
    const Shape& shape = request.feeds[index]->tensor().shape();
    if (std::cmp_greater_equal(*axis, shape.size()) ||
        shape[*axis] != rows.value_or(shape[*axis])) {
      return std::nullopt;
    }
    rows = shape[*axis];
  }
  // Only a model that cannot take an empty batch gets padding alone.
  if (rows == 0 && layout.fixed_rows == 0) return std::nullopt;
  return rows;
}

BatchItem::BatchItem(const BatchConfig& config, const Request& of, std::int64_t count,
                     Padding::Sizes padded)
    : request(of), rows(count), sizes(std::move(padded)), shared(of.feeds.size()) {
  Key text;
  TensorCopier::CopyBatch copies(config.copier, request);
  for (std::size_t index = 0; index < request.feeds.size(); ++index) {
    const Input* feed = request.feeds[index];
    text.add(feed == nullptr ? 0 : 1 + static_cast<int>(is_on_device(feed)));
    if (feed == nullptr) continue;
    if (feed->kind() != Value::Kind::tensor) {
      text.add_content(shared[index].emplace(feed->name(), deep_copy(feed->value())));
      continue;
    }
    const TensorView& given = feed->tensor();
    Shape shape = config.padding.padded_shape(index, given.shape(), sizes);
    if (const auto axis = config.layout.feeds[index]) {
      shape[*axis] = 1;
      row_bytes += tensor_bytes(given.dtype(), shape);
      on_device |= is_on_device(feed);
      text.add(shape);
      continue;
    }
    const Tensor copy = config.copier.allocate(given.dtype(), std::move(shape), is_on_device(feed));
    shared[index].emplace(feed->name(), copy);
    config.padding.write(index, given, {}, copy, {}, 0, copies);
    text.add_content(*shared[index]);
  }
  copies.finish();
  for (const Fetch& fetch : request.fetches) {
    text.add(static_cast<std::int64_t>(2 * fetch.port) + static_cast<int>(fetch.on_device));
  }
  text.add(static_cast<std::int64_t>(request.planning));
  alone = text.is_unique();
  key = text.take();
}

}  // namespace ortlane
