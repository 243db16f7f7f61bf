#include "passes/custom_ops/kernels.h"

#include <algorithm>
#include <array>
#include <cmath>

#include "core/storage.h"
#include "core/text.h"
#include "device/memory_scope.h"

namespace ortlane::custom_ops {
namespace {

// clang-format off
ORTLANE_PORTABLE(kFusedKernelText,
  constexpr int kKindBits = 4;
  constexpr int kOuterAxes = 7;  // With the last one, as many as ONNX Runtime's CUDA kernels take.
  constexpr Index kWidth = 4;

  template <class T>
  struct alignas(kWidth * sizeof(T)) Vec4 {
    T values[kWidth];
  };

  /// These comparisons pass a NaN on, as ONNX Runtime's do.
  inline float between(float x, float low, float high) {
    const float raised = x < low ? low : x;
    return raised > high ? high : raised;
  }

  inline float apply(OpKind kind, float x, float y, float a, float b) {
    switch (kind) {
      case OpKind::none: break;
      case OpKind::add: return x + y;
      case OpKind::subtract: return x - y;
      case OpKind::subtract_from: return y - x;
      case OpKind::multiply: return x * y;
      case OpKind::divide: return x / y;
      case OpKind::divide_into: return y / x;
      case OpKind::relu: return x <= 0 ? 0 : x;
      case OpKind::leaky_relu: return x < 0 ? a * x : x;
      case OpKind::clip: return between(x, a, b);
      case OpKind::sigmoid: return 1 / (1 + expf(-x));
      case OpKind::hard_sigmoid: return between(a * x + b, 0, 1);
      case OpKind::hard_swish: return x * between(x * (1 / 6.0F) + 0.5F, 0, 1);
      case OpKind::tanh: return tanhf(x);
      case OpKind::gelu: return 0.5F * x * (1 + erff(x * 0.70710678F));
      case OpKind::swish: return x / (1 + expf(-a * x));
    }
    return x;
  }

  /// A column is four elements of the last axis: neighbours if `wide`, and else `columns` apart, so
  /// that neighbouring threads still read neighbouring values. A row is a place in the outer axes,
  /// the innermost first.
  ///
  /// The GPU's form has the kinds in `kKinds`, so that only they are compiled. The host's has 0
  /// there, and reads `kinds`.
  template <class T, std::uint32_t kKinds>
  struct FusedKernel {
    struct Operand {
      const T* data;
      Index strides[kOuterAxes];
      bool repeats;  ///< One value serves the whole row.
      float a;
      float b;
    };

    Operand operands[1 + kMaxFusedOps];  ///< The start, then one for each op.
    T* output;
    Index sizes[kOuterAxes];
    Index row_size;
    Index columns;
    std::uint32_t kinds;
    int outer_axes;  ///< How many of `sizes` and of each operand's `strides` count.
    int first_op;  ///< Those before this one, and after the last, are left out.
    int last_op;
    bool wide;

    OpKind kind_at(int op) const {
      const std::uint32_t all = kKinds != 0 ? kKinds : kinds;
      return static_cast<OpKind>(all >> (kKindBits * (op - 1)) & ((1U << kKindBits) - 1));
    }

    Vec4<T> read(const Operand& operand, Index offset, Index column, auto memory) const {
      const T* row = operand.data + offset;
      if (operand.repeats) {
        const T value = memory.load(row);
        return {{value, value, value, value}};
      }
      if (wide) return memory.load(reinterpret_cast<const Vec4<T>*>(row) + column);
      Vec4<T> vector{};
      for (Index lane = 0; lane < kWidth; ++lane) {
        const Index at = column + lane * columns;
        if (at < row_size) vector.values[lane] = memory.load(row + at);
      }
      return vector;
    }

    /// Every load is under way before the first result is needed.
    template <int kOp>
    Vec4<T> through(const Index* offsets, Index column, auto memory) const {
      if constexpr (kOp == 0) {
        return read(operands[0], offsets[0], column, memory);
      } else {
        const OpKind kind = kind_at(kOp);
        const Operand& operand = operands[kOp];
        const bool applies = kind != OpKind::none && kOp >= first_op && kOp <= last_op;
        const Vec4<T> y = applies && has_operand(kind) ? read(operand, offsets[kOp], column, memory)
                                                      : Vec4<T>{};
        Vec4<T> x = through<kOp - 1>(offsets, column, memory);
        if (!applies) return x;
        // Each operation rounds to the type, as its own node would have.
        for (Index lane = 0; lane < kWidth; ++lane) {
          x.values[lane] = T(apply(kind, static_cast<float>(x.values[lane]),
                                 static_cast<float>(y.values[lane]), operand.a, operand.b));
        }
        return x;
      }
    }

    void operator()(Index column, Index row, auto memory) const {
      Index offsets[1 + kMaxFusedOps] = {};
      Index rest = row;
      for (int axis = 0; axis < kOuterAxes; ++axis) {
        if (axis >= outer_axes) break;
        const Index outer = rest < sizes[axis] ? 0 : rest / sizes[axis];
        const Index place = rest - outer * sizes[axis];
        for (int op = 0; op <= kMaxFusedOps; ++op) offsets[op] += place * operands[op].strides[axis];
        rest = outer;
      }
      const Vec4<T> result = through<kMaxFusedOps>(offsets, column, memory);
      T* to = output + row * row_size;
      if (wide) return memory.store(reinterpret_cast<Vec4<T>*>(to) + column, result);
      for (Index lane = 0; lane < kWidth; ++lane) {
        const Index at = column + lane * columns;
        if (at < row_size) memory.store(to + at, result.values[lane]);
      }
    }
  };
)
// clang-format on

/// An axis of the output, with each feed's step along it.
struct Stride {
  Index size = 1;
  std::array<Index, 1 + kMaxFusedOps> steps{};
};

/// How the feeds line up. `per_channel` has a bit for each such feed.
class Broadcast {
 public:
  Broadcast(Feeds feeds, unsigned per_channel) : feeds_(feeds), per_channel_(per_channel) {
    for (const TensorView& feed : feeds) rank_ = std::max(rank_, feed.shape().size());
    for (std::size_t feed = 0; feed < feeds.size(); ++feed) {
      if (is_per_channel(feed) &&
          (feeds[0].shape().size() < 2 || feeds[feed].shape() != Shape{feeds[0].shape()[1]})) {
        fail(kInvalid, "A bias of {} does not fit {}.", describe(feeds[feed].shape()),
             describe(feeds[0].shape()));
      }
    }
  }

  Shape shape() const {
    Shape shape(rank_);
    for (std::size_t back = 0; back < rank_; ++back) shape[rank_ - 1 - back] = common_size(back);
    return shape;
  }

  /// From the last axis to the first, with neighbours that every feed walks as one merged.
  std::vector<Stride> strides() const {
    std::vector<Stride> merged;
    merged.reserve(rank_ + 1);
    std::array<Index, 1 + kMaxFusedOps> extents{};
    extents.fill(1);
    for (std::size_t back = 0; back < rank_; ++back) {
      Stride next{static_cast<Index>(common_size(back))};
      if (next.size == 1) continue;
      bool continues = !merged.empty();
      for (std::size_t feed = 0; feed < feeds_.size(); ++feed) {
        const auto size = static_cast<Index>(size_of(feed, back));
        next.steps.at(feed) = size == 1 ? 0 : extents.at(feed);
        extents.at(feed) *= size;
        continues =
            continues && next.steps.at(feed) == merged.back().steps.at(feed) * merged.back().size;
      }
      if (continues) merged.back().size *= next.size;
      if (!continues) merged.push_back(next);
    }
    if (merged.empty()) merged.emplace_back();
    return merged;
  }

 private:
  bool is_per_channel(std::size_t feed) const { return (per_channel_ >> feed & 1U) != 0; }

  /// `back` counts from the last axis.
  std::int64_t size_of(std::size_t feed, std::size_t back) const {
    const Shape& shape = feeds_[feed].shape();
    if (is_per_channel(feed)) return back + 2 == feeds_[0].shape().size() ? shape[0] : 1;
    return back < shape.size() ? shape[shape.size() - 1 - back] : 1;
  }

  std::int64_t common_size(std::size_t back) const {
    std::size_t widest = 0;
    for (std::size_t feed = 1; feed < feeds_.size(); ++feed) {
      const std::int64_t size = size_of(feed, back);
      if (size_of(widest, back) == 1) widest = feed;
      if (size == 1 || size == size_of(widest, back)) continue;
      fail(kInvalid, "The operands {} and {} cannot broadcast.", describe(feeds_[widest].shape()),
           describe(feeds_[feed].shape()));
    }
    return size_of(widest, back);
  }

  Feeds feeds_;
  unsigned per_channel_;
  std::size_t rank_ = 0;
};

template <class T>
class FusedLauncher {
 public:
  using Body = FusedKernel<T, 0>;

  explicit FusedLauncher(const std::vector<FusedOp>& ops) {
    for (std::size_t index = 0; index < ops.size(); ++index) {
      const FusedOp& op = ops[index];
      blank_.kinds |= static_cast<std::uint32_t>(op.kind) << (kKindBits * index);
      blank_.operands[1 + index].a = op.a;
      blank_.operands[1 + index].b = op.b;
      if (!has_operand(op.kind)) continue;
      if (op.per_channel) per_channel_ |= 1U << slots_.size();
      slots_.push_back(1 + static_cast<int>(index));
    }
  }

  std::uint32_t kinds() const { return blank_.kinds; }
  Broadcast line_up(Feeds feeds) const { return {feeds, per_channel_}; }

  void operator()(Feeds feeds, void* output, const Launch& launch) const {
    compute(feeds, kMaxFusedOps, output, launch);
  }

 private:
  /// Takes `feeds`, which are the group's first ones, through the ops up to `last_op`.
  ///
  /// Where an operand widens the value many times over, as in an outer product, one launch would
  /// repeat the ops before it for each element. Those then get a launch of their own.
  void compute(Feeds feeds, int last_op, void* output, const Launch& launch) const {
    constexpr std::size_t kWorthALaunch = (std::size_t{1} << 19U) * sizeof(T);
    constexpr std::size_t kWidening = 4;
    const Broadcast whole = line_up(feeds);
    const DType dtype = feeds[0].dtype();
    const std::size_t bytes = tensor_bytes(dtype, whole.shape());
    for (std::size_t feed = feeds.size() - 1; feed > 0 && bytes >= kWorthALaunch; --feed) {
      const int op = slots_[feed];
      const Shape narrow = line_up(feeds.first(feed)).shape();
      if (op == 1 || tensor_bytes(dtype, narrow) > bytes / kWidening) continue;
      const Location location = feeds[0].location();
      const std::unique_ptr<void, void (*)(void*)> scratch(
          MemoryScope::allocate(location.on_host() ? MemoryKind::host : MemoryKind::device,
                                tensor_bytes(dtype, narrow), nullptr),
          MemoryScope::release);
      compute(feeds.first(feed), op - 1, scratch.get(), launch);
      std::vector<TensorView> rest{TensorView(scratch.get(), dtype, narrow, location)};
      rest.insert(rest.end(), feeds.begin() + std::ptrdiff_t(feed), feeds.end());
      return launch_ops(rest, Broadcast(rest, 0), {op, last_op, feed}, output, launch);
    }
    launch_ops(feeds, whole, {1, last_op, 1}, output, launch);
  }

  struct OpRange {
    int first;
    int last;
    std::size_t first_operand;  ///< Its place among the whole group's feeds.
  };

  void launch_ops(Feeds feeds, const Broadcast& broadcast, OpRange ops, void* output,
                  const Launch& launch) const {
    const std::vector<Stride> strides = broadcast.strides();
    const auto is_aligned = [](const void* data) {
      return reinterpret_cast<std::uintptr_t>(data) % sizeof(Vec4<T>) == 0;
    };
    std::vector<int> slots{0};
    std::copy_n(slots_.begin() + std::ptrdiff_t(ops.first_operand), feeds.size() - 1,
                std::back_inserter(slots));
    Body body = blank_;
    body.first_op = ops.first;
    body.last_op = ops.last;
    body.output = static_cast<T*>(output);
    body.row_size = strides[0].size;
    body.columns = (body.row_size + kWidth - 1) / kWidth;
    body.wide = body.row_size % kWidth == 0 && is_aligned(output);
    body.outer_axes = std::min(kOuterAxes, static_cast<int>(strides.size()) - 1);
    Index rows = 1;
    for (int axis = 0; axis < body.outer_axes; ++axis)
      rows *= body.sizes[axis] = strides[axis + 1].size;
    for (std::size_t feed = 0; feed < feeds.size(); ++feed) {
      auto& operand = body.operands[slots[feed]];
      operand.data = static_cast<const T*>(feeds[feed].data());
      operand.repeats = strides[0].steps.at(feed) == 0;
      body.wide &= operand.repeats || is_aligned(operand.data);
      for (int axis = 0; axis < body.outer_axes; ++axis) {
        operand.strides[axis] = strides[axis + 1].steps.at(feed);
      }
    }
    launch_each(body, slots, std::span(strides).subspan(1 + body.outer_axes), rows, launch);
  }

  /// Once for each place in the axes that the kernel has no room for, which few tensors have.
  /// Returns where the output goes on.
  static T* launch_each(Body body, const std::vector<int>& slots, std::span<const Stride> further,
                        Index rows, const Launch& launch) {
    if (further.empty()) {
      launch(&body, {body.columns, rows});
      return body.output + rows * body.row_size;
    }
    for (Index step = 0; step < further.back().size; ++step) {
      body.output = launch_each(body, slots, further.first(further.size() - 1), rows, launch);
      for (std::size_t feed = 0; feed < slots.size(); ++feed) {
        body.operands[slots[feed]].data += further.back().steps.at(feed);
      }
    }
    return body.output;
  }

  Body blank_{};
  std::vector<int> slots_{0};  ///< Each feed's place among the operands.
  unsigned per_channel_ = 0;
};

template <class T>
KernelOp fused_kernel_in(const std::vector<FusedOp>& ops, std::string_view type) {
  const FusedLauncher<T> launcher(ops);
  return {make_kernel<FusedKernel<T, 0>>("elementwise",
                                         format("FusedKernel<{}, {}>", type, launcher.kinds()),
                                         format("{}\n{}", kOpKindText, kFusedKernelText)),
          [launcher](Feeds feeds) { return launcher.line_up(feeds).shape(); }, launcher};
}

}  // namespace

KernelOp fused_kernel(const std::vector<FusedOp>& ops, DType dtype) {
  return dtype == DType::float16 ? fused_kernel_in<Float16>(ops, "Float16")
                                 : fused_kernel_in<float>(ops, "float");
}

}  // namespace ortlane::custom_ops
