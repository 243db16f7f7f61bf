#include "kernels/kernel_stage.h"

#include "core/dtypes.h"
#include "core/storage.h"
#include "core/text.h"
#include "device/portable.h"

namespace ortlane {
namespace {

// clang-format off
ORTLANE_PORTABLE(kText,
  /// A sequence's state is made of runs of bytes, which the batch interleaves with the others'. A
  /// row is one run of the batch, and a column is one pack of it.
  struct MoveState {
    using Byte = std::uint8_t;

    const Index* addresses;
    Byte* batch;
    Index sequences;
    Index run_bytes;
    bool scatters;

    void operator()(Index column, Index row, auto memory) const {
      const Index address = memory.load(addresses + row % sequences);
      if (address == 0 && scatters) return;
      const Index offset = column * sizeof(Pack<Byte>);
      const Index bytes = run_bytes - offset < sizeof(Pack<Byte>) ? run_bytes - offset
                                                                  : sizeof(Pack<Byte>);
      const Index in_batch = reinterpret_cast<Index>(batch) + row * run_bytes + offset;
      const Index in_state = address == 0 ? 0 : address + row / sequences * run_bytes + offset;
      const Index to = scatters ? in_state : in_batch;
      const Index from = scatters ? in_batch : in_state;
      const Index misalignment = to | from | bytes;
      if (misalignment % sizeof(Pack<Byte>) == 0) {
        move<Pack<std::uint32_t>>(to, from, sizeof(Pack<Byte>), memory);
      } else if (misalignment % sizeof(std::uint32_t) == 0) {
        move<std::uint32_t>(to, from, bytes, memory);
      } else {
        move<Byte>(to, from, bytes, memory);
      }
    }

    /// Address 0 reads as zeros.
    template <class Word>
    static void move(Index to, Index from, Index bytes, auto memory) {
      for (Index done = 0; done < bytes; done += sizeof(Word)) {
        Word word{};
        if (from != 0) word = memory.load(reinterpret_cast<const Word*>(from + done));
        memory.store(reinterpret_cast<Word*>(to + done), word);
      }
    }
  };
)
// clang-format on

/// One state tensor, and the axis on which the sequences lie side by side.
class StateLayout {
 public:
  StateLayout(Port port, int axis) : port_(std::move(port)), axis_(axis) {
    if (!is_numeric_tensor(port_) || is_packed(port_.dtype)) {
      fail(ErrorCode::invalid_argument,
           "State {} is {}, but must be a tensor of numbers of 8 bits or more.", quote(port_.name),
           describe(port_));
    }
  }

  /// Both take the feeds "addresses" and "shape".
  Shape batch_shape(Feeds feeds) const {
    const auto sizes = feeds[1].values<std::int64_t>();
    Shape shape(sizes.begin(), sizes.end());
    tensor_bytes(port_.dtype, shape);  // Refuses negative sizes.
    if (axis_ < 0 || axis_ >= std::ssize(shape) || shape[axis_] != 1) {
      fail(ErrorCode::invalid_argument,
           "One sequence's state {} must have size 1 on axis {}, but its shape is {}.",
           quote(port_.name), axis_, describe(shape));
    }
    shape[axis_] = feeds[0].shape()[0];
    return shape;
  }

  void move(Feeds feeds, const void* batch, bool scatters, const KernelCall& call) const {
    const auto sizes = feeds[1].values<std::int64_t>();
    MoveState body{.addresses = static_cast<const Index*>(feeds[0].data()),
                   .batch = static_cast<std::uint8_t*>(const_cast<void*>(batch)),
                   .sequences = feeds[0].size(),
                   .run_bytes = bit_width(port_.dtype) / 8,
                   .scatters = scatters};
    Index runs = body.sequences;
    for (const auto size : sizes.first(axis_)) runs *= size;
    for (const auto size : sizes.subspan(axis_)) body.run_bytes *= size;
    call.launch(0, &body, {packs_for<std::uint8_t>(body.run_bytes), runs});
  }

 private:
  Port port_;
  int axis_;
};

KernelStageSpec state_operation() {
  KernelStageSpec operation{{make_kernel<MoveState>("move_state", "MoveState", kText)}};
  operation.inputs = {tensor_port("addresses", DType::uint64, {{Dimension{}}}),
                      tensor_port("shape", DType::int64, {{Dimension{}}})};
  operation.roles = {FeedRole::device, FeedRole::by_value};
  return operation;
}

}  // namespace

std::shared_ptr<Stage> gather_stage(const Port& port, int axis, Device* device) {
  const StateLayout layout(port, axis);
  KernelStageSpec gather = state_operation();
  gather.outputs = {tensor_port(port.name, port.dtype, port.shape)};
  gather.check = [layout](Feeds feeds) { return std::vector<Shape>{layout.batch_shape(feeds)}; };
  gather.compute = [layout](const KernelCall& call) {
    layout.move(call.feeds, call.outputs[0], false, call);
  };
  return std::make_shared<KernelStage>(std::move(gather), device);
}

std::shared_ptr<Stage> scatter_stage(const Port& port, int axis, Device* device) {
  const StateLayout layout(port, axis);
  KernelStageSpec scatter = state_operation();
  // What an output declares need not be true, so only "shape" counts.
  scatter.inputs.insert(scatter.inputs.begin(), tensor_port("values", port.dtype, std::nullopt));
  scatter.roles.insert(scatter.roles.begin(), FeedRole::device);
  scatter.check = [layout, name = port.name](Feeds feeds) {
    if (const Shape wanted = layout.batch_shape(feeds.subspan(1)); feeds[0].shape() != wanted) {
      fail(ErrorCode::invalid_argument,
           "State {} must keep its shape {} from step to step, but became {}.", quote(name),
           describe(wanted), describe(feeds[0].shape()));
    }
    return std::vector<Shape>();
  };
  scatter.compute = [layout](const KernelCall& call) {
    layout.move(call.feeds.subspan(1), call.feeds[0].data(), true, call);
  };
  return std::make_shared<KernelStage>(std::move(scatter), device);
}

}  // namespace ortlane
