#include "exec/range_launch.h"

#include <algorithm>
#include <deque>

#include "compiler/port_table.h"
#include "exec/compiled_stage.h"
#include "exec/growing_tensor.h"

namespace ortlane {
namespace {

using compiler::TensorId;

bool is_aligned(const void* address) {
  return reinterpret_cast<std::uintptr_t>(address) % compiler::kPortAlignment == 0;
}

/// Whether a caller's device buffer shares memory with another of the request's tensors. Kernels
/// that wrote it directly could then overwrite what others have yet to read.
bool has_overlapping_buffers(const Request& request) {
  struct Extent {
    const std::byte* start;
    std::size_t bytes;
    bool is_written;
  };
  std::vector<Extent> extents;
  const auto add = [&](const TensorView& tensor, bool is_written) {
    if (tensor.size() == 0) return;
    extents.push_back(
        {static_cast<const std::byte*>(tensor.data()), tensor.size_bytes(), is_written});
  };
  for (const Fetch& fetch : request.fetches) {
    if (fetch.into != nullptr && fetch.on_device) add(fetch.into->view(), true);
  }
  if (extents.empty()) return false;
  for (const Input* feed : request.feeds) {
    if (is_on_device(feed)) add(feed->tensor(), false);
  }
  std::ranges::sort(extents, {}, &Extent::start);
  const std::byte* end_of_any = nullptr;
  const std::byte* end_of_written = nullptr;
  for (const auto& [start, bytes, is_written] : extents) {
    if (start < (is_written ? end_of_any : end_of_written)) return true;
    end_of_any = std::max(end_of_any, start + bytes);
    if (is_written) end_of_written = start + bytes;
  }
  return false;
}

/// Joins the requests in one, whose tensors `launch_packed` copies or orders, and writes the table.
class RangeLaunch : NonCopyable {
 public:
  RangeLaunch(const CapturedGraph& captured, DeviceContext& context, const Request& first)
      : captured_(captured),
        context_(context),
        stage_(*captured.ranged),
        program_(stage_.compiled()->executable->program()),
        table_(program_) {
    joined_.stream = first.stream;
    joined_.settled = !first.brings_device_memory();
  }

  /// A step that has failed leaves the room to the next.
  ~RangeLaunch() {
    for (const auto& [storage, from, to] : grown_) storage->try_resize(to, from);
  }

  void add(const Request& request) {
    const Shape sizes = stage_.values_for(request).value();
    std::vector<Shape> shapes;
    shapes.reserve(request.fetches.size());
    for (const Fetch& fetch : request.fetches)
      shapes.push_back(compiler::evaluate(*stage_.output_port(fetch.port).shape, sizes));
    std::vector<Value>& values = values_.emplace_back(request.fetches.size());
    const bool is_in_place = try_to_append(request, shapes, values);
    table_.add(row(), sizes, is_in_place);
    for (const RangePort& port : stage_.input_ports()) add_input(port, *request.feeds[port.index]);
    const bool may_write_buffers = !has_overlapping_buffers(request);
    for (std::size_t at = 0; at < values.size(); ++at)
      add_output(request.fetches[at], at, std::move(shapes[at]), may_write_buffers);
  }

  std::vector<std::vector<Value>> run(EventTimer* event_timer) {
    // The table comes first, where the graph reads it.
    const IoRegion table{joined_.feeds.size(), DType::uint8, {}, program_.port_table_bytes};
    PackedPorts ports{pack(std::move(inputs_), round_up(table.bytes)), pack(std::move(outputs_))};
    ports.inputs.regions.insert(ports.inputs.regions.begin(), table);
    const auto borrow = [&](std::size_t bytes) {
      return ports.buffers.emplace_back(context_.buffers->acquire(bytes))->data();
    };
    const bool fits = ports.inputs.bytes <= captured_.inputs.bytes;
    ports.input_buffer = fits ? captured_.input_buffer : borrow(ports.inputs.bytes);
    ports.output_buffer = borrow(ports.outputs.bytes);
    for (const IoRegion& region : std::span(ports.inputs.regions).subspan(1))
      enter(input_places_[region.index], ports.input_buffer, region);
    for (const IoRegion& region : ports.outputs.regions)
      enter(output_places_[region.index], ports.output_buffer, region);
    joined_.feeds.push_back(&copies_.emplace_back("port table", table_.finish()));

    std::vector<Value> made =
        launch_packed(captured_, std::move(ports), context_, joined_, event_timer);
    for (std::size_t at = 0; at < made.size(); ++at)
      values_[output_places_[at].row][output_places_[at].fetch] = std::move(made[at]);
    grown_.clear();
    return std::move(values_);
  }

 private:
  /// Of a feed or a fetch of the joined request.
  struct Place {
    std::int64_t row;
    TensorId port;
    std::size_t fetch = 0;
  };

  struct Growth {
    GrowingStorage* storage;
    std::size_t from, to;
  };

  std::int64_t row() const { return std::ssize(values_) - 1; }

  void enter(const Place& place, const std::byte* buffer, const IoRegion& region) {
    table_.set(place.row, place.port, buffer + region.offset,
               compiler::element_count(region.shape));
  }

  /// Null unless the feed has room, in slices as the program has them.
  GrowingStorage* room_of(const Input& feed, TensorId port) const {
    GrowingStorage* storage = GrowingStorage::of(storage_of(feed));
    return storage != nullptr && storage->slices() == program_[port].slices ? storage : nullptr;
  }

  /// Makes all outputs that append to an input that input's own memory, or else none.
  bool try_to_append(const Request& request, const std::vector<Shape>& shapes,
                     std::vector<Value>& values) {
    const auto first = std::ssize(grown_);
    for (std::size_t at = 0; at < values.size(); ++at) {
      const RangePort& port = stage_.output_port(request.fetches[at].port);
      if (!port.appends_to) continue;
      const Input& feed = *request.feeds[*port.appends_to];
      const Growth growth{room_of(feed, port.tensor), feed.tensor().size(),
                          static_cast<std::size_t>(compiler::element_count(shapes[at]))};
      if (!request.fetches[at].may_have_room || growth.storage == nullptr ||
          !growth.storage->try_resize(growth.from, growth.to)) {
        for (const auto& [storage, from, to] : std::span(grown_).subspan(first))
          storage->try_resize(to, from);
        grown_.erase(grown_.begin() + first, grown_.end());
        std::ranges::fill(values, Value());
        return false;
      }
      grown_.push_back(growth);
      const Tensor& earlier = feed.value().tensor();
      values[at] = Tensor({earlier.data(), earlier.dtype(), shapes[at], earlier.location()},
                          earlier.storage());
    }
    return true;
  }

  void add_input(const RangePort& port, const Input& feed) {
    const TensorView& tensor = feed.tensor();
    if (const auto* storage =
            is_on_device(&feed) ? GrowingStorage::of(storage_of(feed)) : nullptr) {
      if (storage->slices() != program_[port.tensor].slices)
        return add_input(port, copies_.emplace_back(feed.name(), storage->dense_copy(tensor)));
      return table_.set(row(), port.tensor, tensor.data(), tensor.size(), storage->pitch());
    }
    if (is_on_device(&feed) && is_aligned(tensor.data())) {
      table_.set(row(), port.tensor, tensor.data(), tensor.size());
    } else {
      inputs_.push_back(
          {joined_.feeds.size(), tensor.dtype(), tensor.shape(), tensor.size_bytes()});
    }
    joined_.feeds.push_back(&feed);
    input_places_.push_back({row(), port.tensor});
  }

  void add_output(Fetch fetch, std::size_t at, Shape shape, bool may_write_buffers) {
    const RangePort& port = stage_.output_port(fetch.port);
    const DType dtype = program_[port.tensor].dtype;
    const std::size_t bytes = tensor_bytes(dtype, shape);
    Value& value = values_.back()[at];
    if (fetch.may_have_room && port.appends_to) {
      if (value.kind() == Value::Kind::none) {
        const std::int64_t room = capacity_for(shape[port.axis] + 1);
        value = GrowingStorage::make(context_.buffers, dtype, std::move(shape), port.axis, room);
      }
      const Tensor& grown = value.tensor();
      return table_.set(row(), port.tensor, grown.data(), grown.size(),
                        GrowingStorage::of(grown.storage().get())->pitch());
    }
    if (fetch.into != nullptr) {
      check_destination(stage_.signature().outputs[fetch.port], *fetch.into, dtype, shape);
    } else if (fetch.on_device) {
      fetch.into = &results_.emplace_back(DeviceResult::make(*context_.buffers, dtype, shape));
      may_write_buffers = true;
    }
    if (fetch.on_device && may_write_buffers && is_aligned(fetch.into->data())) {
      table_.set(row(), port.tensor, fetch.into->data(), fetch.into->size());
    } else {
      outputs_.push_back({joined_.fetches.size(), dtype, std::move(shape), bytes});
    }
    joined_.fetches.push_back(fetch);
    output_places_.push_back({row(), port.tensor, at});
  }

  const CapturedGraph& captured_;
  DeviceContext& context_;
  const CompiledStage& stage_;
  const compiler::Program& program_;
  compiler::PortTable table_;
  Request joined_;
  std::vector<IoRegion> inputs_;  ///< Those that must be copied.
  std::vector<IoRegion> outputs_;
  std::vector<Place> input_places_;
  std::vector<Place> output_places_;
  std::deque<Input> copies_;
  std::deque<Tensor> results_;
  std::vector<Growth> grown_;
  std::vector<std::vector<Value>> values_;
};

}  // namespace

std::vector<std::vector<Value>> launch_range(const CapturedGraph& captured, DeviceContext& context,
                                             Requests requests, EventTimer* event_timer) {
  RangeLaunch launch(captured, context, *requests.front());
  for (const Request* request : requests) launch.add(*request);
  return launch.run(event_timer);
}

}  // namespace ortlane
