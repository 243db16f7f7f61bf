#include "nodes/chain_kernel.h"

#include <algorithm>
#include <array>
#include <cmath>

#include "core/storage.h"
#include "core/text.h"
#include "device/memory_scope.h"

namespace ortlane::nodes {
namespace {

// clang-format off
ORTLANE_PORTABLE(kChainText,
  constexpr int kActionBits = 4;
  constexpr int kOuterAxes = 7;  // With the last one, as many as ONNX Runtime's CUDA kernels take.
  constexpr Index kQuad = 4;

  template <class T>
  struct alignas(kQuad * sizeof(T)) Quad {
    T values[kQuad];
  };

  /// These comparisons pass a NaN on, as ONNX Runtime's do.
  inline float between(float x, float low, float high) {
    const float raised = x < low ? low : x;
    return raised > high ? high : raised;
  }

  inline float act(Action action, float x, float y, float a, float b) {
    switch (action) {
      case Action::none: break;
      case Action::add: return x + y;
      case Action::subtract: return x - y;
      case Action::subtract_from: return y - x;
      case Action::multiply: return x * y;
      case Action::divide: return x / y;
      case Action::divide_into: return y / x;
      case Action::relu: return x <= 0 ? 0 : x;
      case Action::leaky_relu: return x < 0 ? a * x : x;
      case Action::clip: return between(x, a, b);
      case Action::sigmoid: return 1 / (1 + expf(-x));
      case Action::hard_sigmoid: return between(a * x + b, 0, 1);
      case Action::hard_swish: return x * between(x * (1 / 6.0F) + 0.5F, 0, 1);
      case Action::tanh: return tanhf(x);
      case Action::gelu: return 0.5F * x * (1 + erff(x * 0.70710678F));
      case Action::swish: return x / (1 + expf(-a * x));
    }
    return x;
  }

  /// A column is four elements of the last axis: neighbours if `wide`, and else `columns` apart, so
  /// that neighbouring threads still read neighbouring values. A row is a place in the outer axes,
  /// the innermost first.
  ///
  /// The GPU's form has the actions in `kActions`, so that only they are compiled. The host's has 0
  /// there, and reads `actions`.
  template <class T, std::uint32_t kActions>
  struct Chain {
    struct Operand {
      const T* data;
      Index strides[kOuterAxes];
      bool repeats;  ///< One value serves the whole row.
      float a;
      float b;
    };

    Operand operands[1 + kMaxLinks];  ///< The start, then one for each link.
    T* output;
    Index sizes[kOuterAxes];
    Index row_size;
    Index columns;
    std::uint32_t actions;
    int outer_axes;  ///< How many of `sizes` and of each operand's `strides` count.
    int first_link;  ///< Those before this one, and after the last, are left out.
    int last_link;
    bool wide;

    Action action_at(int link) const {
      const std::uint32_t all = kActions != 0 ? kActions : actions;
      return static_cast<Action>(all >> (kActionBits * (link - 1)) & ((1U << kActionBits) - 1));
    }

    Quad<T> read(const Operand& operand, Index offset, Index column, auto memory) const {
      const T* row = operand.data + offset;
      if (operand.repeats) {
        const T value = memory.load(row);
        return {{value, value, value, value}};
      }
      if (wide) return memory.load(reinterpret_cast<const Quad<T>*>(row) + column);
      Quad<T> quad{};
      for (Index lane = 0; lane < kQuad; ++lane) {
        const Index at = column + lane * columns;
        if (at < row_size) quad.values[lane] = memory.load(row + at);
      }
      return quad;
    }

    /// Every load is under way before the first result is needed.
    template <int kLink>
    Quad<T> through(const Index* offsets, Index column, auto memory) const {
      if constexpr (kLink == 0) {
        return read(operands[0], offsets[0], column, memory);
      } else {
        const Action action = action_at(kLink);
        const Operand& operand = operands[kLink];
        const bool acts = action != Action::none && kLink >= first_link && kLink <= last_link;
        const Quad<T> y = acts && has_operand(action) ? read(operand, offsets[kLink], column, memory)
                                                      : Quad<T>{};
        Quad<T> x = through<kLink - 1>(offsets, column, memory);
        if (!acts) return x;
        // Each link rounds to the type, as its own node would have.
        for (Index lane = 0; lane < kQuad; ++lane) {
          x.values[lane] = T(act(action, static_cast<float>(x.values[lane]),
                                 static_cast<float>(y.values[lane]), operand.a, operand.b));
        }
        return x;
      }
    }

    void operator()(Index column, Index row, auto memory) const {
      Index offsets[1 + kMaxLinks] = {};
      Index rest = row;
      for (int axis = 0; axis < kOuterAxes; ++axis) {
        if (axis >= outer_axes) break;
        const Index outer = rest < sizes[axis] ? 0 : rest / sizes[axis];
        const Index place = rest - outer * sizes[axis];
        for (int link = 0; link <= kMaxLinks; ++link) offsets[link] += place * operands[link].strides[axis];
        rest = outer;
      }
      const Quad<T> result = through<kMaxLinks>(offsets, column, memory);
      T* to = output + row * row_size;
      if (wide) return memory.store(reinterpret_cast<Quad<T>*>(to) + column, result);
      for (Index lane = 0; lane < kQuad; ++lane) {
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
  std::array<Index, 1 + kMaxLinks> steps{};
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
    std::array<Index, 1 + kMaxLinks> extents{};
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
class ChainLauncher {
 public:
  using Body = Chain<T, 0>;

  explicit ChainLauncher(const std::vector<Link>& links) {
    for (std::size_t index = 0; index < links.size(); ++index) {
      const Link& link = links[index];
      blank_.actions |= static_cast<std::uint32_t>(link.action) << (kActionBits * index);
      blank_.operands[1 + index].a = link.a;
      blank_.operands[1 + index].b = link.b;
      if (!has_operand(link.action)) continue;
      if (link.per_channel) per_channel_ |= 1U << slots_.size();
      slots_.push_back(1 + static_cast<int>(index));
    }
  }

  std::uint32_t actions() const { return blank_.actions; }
  Broadcast line_up(Feeds feeds) const { return {feeds, per_channel_}; }

  void operator()(Feeds feeds, void* output, const Launch& launch) const {
    compute(feeds, kMaxLinks, output, launch);
  }

 private:
  /// Takes `feeds`, which are the chain's first ones, through the links up to `last_link`.
  ///
  /// Where an operand widens the value many times over, as in an outer product, one launch would
  /// repeat the links before it for each element. Those then get a launch of their own.
  void compute(Feeds feeds, int last_link, void* output, const Launch& launch) const {
    constexpr std::size_t kWorthALaunch = (std::size_t{1} << 19U) * sizeof(T);
    constexpr std::size_t kWidening = 4;
    const Broadcast whole = line_up(feeds);
    const DType dtype = feeds[0].dtype();
    const std::size_t bytes = tensor_bytes(dtype, whole.shape());
    for (std::size_t feed = feeds.size() - 1; feed > 0 && bytes >= kWorthALaunch; --feed) {
      const int link = slots_[feed];
      const Shape narrow = line_up(feeds.first(feed)).shape();
      if (link == 1 || tensor_bytes(dtype, narrow) > bytes / kWidening) continue;
      const Location location = feeds[0].location();
      const std::unique_ptr<void, void (*)(void*)> scratch(
          MemoryScope::allocate(location.on_host() ? MemoryKind::host : MemoryKind::device,
                                tensor_bytes(dtype, narrow), nullptr),
          MemoryScope::release);
      compute(feeds.first(feed), link - 1, scratch.get(), launch);
      std::vector<TensorView> rest{TensorView(scratch.get(), dtype, narrow, location)};
      rest.insert(rest.end(), feeds.begin() + std::ptrdiff_t(feed), feeds.end());
      return launch_links(rest, Broadcast(rest, 0), {link, last_link, feed}, output, launch);
    }
    launch_links(feeds, whole, {1, last_link, 1}, output, launch);
  }

  struct Links {
    int first;
    int last;
    std::size_t first_operand;  ///< Its place among the whole chain's feeds.
  };

  void launch_links(Feeds feeds, const Broadcast& broadcast, Links links, void* output,
                    const Launch& launch) const {
    const std::vector<Stride> strides = broadcast.strides();
    const auto is_aligned = [](const void* data) {
      return reinterpret_cast<std::uintptr_t>(data) % sizeof(Quad<T>) == 0;
    };
    std::vector<int> slots{0};
    std::copy_n(slots_.begin() + std::ptrdiff_t(links.first_operand), feeds.size() - 1,
                std::back_inserter(slots));
    Body body = blank_;
    body.first_link = links.first;
    body.last_link = links.last;
    body.output = static_cast<T*>(output);
    body.row_size = strides[0].size;
    body.columns = (body.row_size + kQuad - 1) / kQuad;
    body.wide = body.row_size % kQuad == 0 && is_aligned(output);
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
KernelOp chain_in(const std::vector<Link>& links, std::string_view type) {
  const ChainLauncher<T> launcher(links);
  return {make_kernel<Chain<T, 0>>("elementwise", format("Chain<{}, {}>", type, launcher.actions()),
                                   format("{}\n{}", kLinkText, kChainText)),
          [launcher](Feeds feeds) { return launcher.line_up(feeds).shape(); }, launcher};
}

}  // namespace

KernelOp chain_of(const std::vector<Link>& links, DType dtype) {
  return dtype == DType::float16 ? chain_in<Float16>(links, "Float16")
                                 : chain_in<float>(links, "float");
}

}  // namespace ortlane::nodes
