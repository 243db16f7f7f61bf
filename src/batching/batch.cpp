#include "batching/batch.h"

#include <algorithm>
#include <atomic>

#include "core/samples.h"
#include "core/storage.h"
#include "core/text.h"

namespace ortlane {
namespace {

// Up to here a batch costs about the same at any size, so doubling wastes little.
constexpr std::int64_t kLaunchBoundRows = 4;

/// 1, 2, 4, 6, 8, 12, 16, 24, 32 and so on: at most a third of a batch is padding.
std::vector<std::int64_t> default_sizes(std::int64_t max_batch) {
  std::vector<std::int64_t> sizes;
  for (std::int64_t size = 1; size < max_batch; size *= 2) {
    sizes.push_back(size);
    if (size >= kLaunchBoundRows && size + size / 2 < max_batch) sizes.push_back(size + size / 2);
  }
  return sizes;
}

class Key {
 public:
  Key() { text_.reserve(kUsualBytes); }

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
  static constexpr std::size_t kUsualBytes = 256;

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

/// Empty if the request lacks one of the axes.
std::optional<std::int64_t> sum_of(const AxisSum& sum, const Request& request) {
  std::int64_t total = sum.constant;
  for (const auto& [feed, axis] : sum.axes) {
    const Input* input = request.feeds[feed];
    if (input == nullptr || axis >= std::ssize(input->tensor().shape())) return std::nullopt;
    total += std::min<std::int64_t>(input->tensor().shape()[axis], INT64_MAX / 8);
  }
  return total;
}

void open_axis(Port& port, std::optional<int> axis) {
  if (!axis || !port.shape || std::cmp_greater_equal(*axis, port.shape->size())) return;
  Dimension& dimension = (*port.shape)[*axis];
  if (dimension.size >= 0) dimension = {.size = -1, .name = "batch"};
}

}  // namespace

Buckets::Buckets(const Options& options, std::int64_t fixed_rows, bool on_gpu)
    : sizes_(options.buckets), largest_(options.max_batch) {
  if (fixed_rows > 0) {
    if (std::ranges::any_of(sizes_, [&](std::int64_t size) { return size != fixed_rows; })) {
      fail(ErrorCode::invalid_argument,
           "buckets cannot be {}: the model takes only batches of {}. Leave buckets out.",
           describe(sizes_), fixed_rows);
    }
    sizes_ = {fixed_rows};
    largest_ = std::min(largest_, fixed_rows);
    return;
  }
  if (sizes_.empty() && !on_gpu) return;
  if (sizes_.empty()) sizes_ = default_sizes(largest_);
  sizes_.push_back(largest_);
  std::ranges::sort(sizes_);
  sizes_.erase(std::ranges::unique(sizes_).begin(), sizes_.end());
}

std::int64_t Buckets::largest_within(std::int64_t rows) const {
  if (sizes_.empty() || rows >= largest_) return std::min(rows, largest_);
  const auto above = std::ranges::upper_bound(sizes_, rows);
  return above == sizes_.begin() ? 0 : *std::prev(above);
}

std::int64_t Buckets::size_for(std::int64_t rows) const {
  return sizes_.empty() ? rows : *std::ranges::lower_bound(sizes_, rows);
}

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
  for (const auto& [size, limit] : layout.conditions) {
    const auto needed = sum_of(size, request);
    if (!needed || needed > sum_of(limit, request)) return std::nullopt;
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
    : request(of), rows(count), sizes(std::move(padded)) {
  const auto copy_of = [&](std::size_t feed) -> std::optional<Input>& {
    shared.resize(request.feeds.size());
    return shared[feed];
  };
  Key text;
  TensorCopier::CopyBatch copies(config.copier, request);
  for (std::size_t index = 0; index < request.feeds.size(); ++index) {
    const Input* feed = request.feeds[index];
    text.add(feed == nullptr ? 0 : 1 + static_cast<int>(is_on_device(feed)));
    if (feed == nullptr) continue;
    if (feed->kind() != Value::Kind::tensor) {
      text.add_content(copy_of(index).emplace(feed->name(), deep_copy(feed->value())));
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
    copy_of(index).emplace(feed->name(), copy);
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

namespace {

/// Whether the ranges follow each other from the first row on.
bool are_packed(std::span<const RowRange> ranges) {
  std::int64_t next = 0;
  return std::ranges::all_of(ranges, [&](const RowRange& range) {
    return std::exchange(next, next + range.rows) == range.first;
  });
}

Shape with_rows(Shape shape, int axis, std::int64_t rows) {
  shape[axis] = rows;
  return shape;
}

/// Fills the rest of `tensor` with its first `used` rows, which the model is known to accept.
void pad_rows(const Tensor& tensor, int axis, std::int64_t used, TensorCopier::CopyBatch& copies) {
  if (used == 0) {
    const Tensor zeros = zero_tensor(tensor.dtype(), tensor.shape());
    copies.hold(zeros);
    return copies.copy(zeros.view(), tensor);
  }
  for (const std::int64_t all = tensor.shape()[axis]; used < all; used *= 2) {
    copies.copy(tensor.view(), {}, tensor, {axis, used},
                with_rows(tensor.shape(), axis, std::min(used, all - used)));
  }
}

}  // namespace

Batch::Batch(const BatchConfig& config, const BatchItem& like, std::int64_t capacity, Memory memory)
    : config_(config),
      feeds_(like.shared),
      fetches_(like.request.fetches),
      planning_(like.request.planning),
      forced_lane_(like.request.forced_lane),
      sizes_(config.padding.empty() ? 0 : capacity),
      unstacked_(like.is_unstacked ? capacity : 0) {
  if (like.is_unstacked) return;
  feeds_.resize(like.request.feeds.size());
  for (Fetch& fetch : fetches_) fetch = {.port = fetch.port, .on_device = fetch.on_device};
  for (std::size_t index = 0; index < feeds_.size(); ++index) {
    const Input* feed = like.request.feeds[index];
    const std::optional<int> axis = config.layout.feeds[index];
    if (feed == nullptr || !axis) continue;
    Shape shape = config.padding.padded_shape(index, feed->tensor().shape(), like.sizes);
    feeds_[index].emplace(
        feed->name(),
        allocate(feed->tensor(), with_rows(std::move(shape), *axis, capacity), memory));
  }
}

Tensor Batch::allocate(const TensorView& like, Shape shape, Memory memory) const {
  const bool on_host = like.location().on_host();
  if (on_host && memory == Memory::pinned) {
    return config_.copier.staging(like.dtype(), std::move(shape));
  }
  return config_.copier.allocate(like.dtype(), std::move(shape), !on_host);
}

std::size_t Batch::size_bytes() const {
  std::size_t bytes = 0;
  for (const auto& feed : feeds_) {
    if (feed && feed->kind() == Value::Kind::tensor) bytes += feed->tensor().size_bytes();
  }
  return bytes;
}

void Batch::write(const BatchItem& item, RowRange from, std::int64_t at) const {
  if (item.is_unstacked) {
    unstacked_[at] = &item.request;
    return;
  }
  if (from.rows > 0 && at < std::ssize(sizes_)) sizes_[at] = item.sizes;
  TensorCopier::CopyBatch copies(config_.copier, item.request);
  for (std::size_t index = 0; index < feeds_.size(); ++index) {
    const std::optional<int> axis = config_.layout.feeds[index];
    if (!feeds_[index] || !axis) continue;
    config_.padding.write(index, item.request.feeds[index]->tensor(), {axis, from.first},
                          feeds_[index]->value().tensor(), {axis, at}, from.rows, copies);
  }
  copies.finish();
}

Padding::Sizes Batch::sizes_at(std::int64_t at) const {
  return at < std::ssize(sizes_) ? sizes_[at] : Padding::Sizes();
}

Tensor Batch::arrange_feed(std::size_t feed, std::span<const RowRange> ranges, std::int64_t bucket,
                           TensorCopier::CopyBatch& copies) const {
  const Tensor& buffer = feeds_[feed]->value().tensor();
  const int axis = config_.layout.feeds[feed].value();
  Shape shape = with_rows(buffer.shape(), axis, bucket);
  std::int64_t used = 0;
  for (const RowRange& range : ranges) used += range.rows;

  const bool rows_lead =
      std::all_of(shape.begin(), shape.begin() + axis, [](std::int64_t size) { return size == 1; });
  // Padding in place would overwrite the rows of members that are to run after these.
  const bool may_pad = used == bucket || used >= written_rows_;
  Tensor arranged;
  if (are_packed(ranges) && may_pad && (rows_lead || shape == buffer.shape())) {
    arranged = {{buffer.data(), buffer.dtype(), std::move(shape), buffer.location()},
                buffer.storage()};
  } else {
    arranged = allocate(buffer.view(), std::move(shape), Memory::pinned);
    copies.hold(arranged);
    std::int64_t at = 0;
    for (const RowRange& range : ranges) {
      copies.copy(buffer.view(), {axis, range.first}, arranged,
                  {axis, std::exchange(at, at + range.rows)},
                  with_rows(buffer.shape(), axis, range.rows));
    }
  }
  pad_rows(arranged, axis, used, copies);
  return arranged;
}

Request Batch::arrange(std::span<const RowRange> ranges, std::int64_t bucket,
                       Inputs& inputs) const {
  Request request{.feeds = {},
                  .fetches = fetches_,
                  .planning = planning_,
                  .settled = true,
                  .forced_lane = forced_lane_};
  inputs.reserve(feeds_.size());
  TensorCopier::CopyBatch copies(config_.copier, request);
  for (std::size_t index = 0; index < feeds_.size(); ++index) {
    const Input* feed = feeds_[index] ? &*feeds_[index] : nullptr;
    if (feed != nullptr && config_.layout.feeds[index]) {
      feed = &inputs.emplace_back(feed->name(), arrange_feed(index, ranges, bucket, copies));
    }
    request.feeds.push_back(feed);
  }
  copies.finish();
  return request;
}

}  // namespace ortlane
