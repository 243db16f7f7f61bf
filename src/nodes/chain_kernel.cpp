#include "nodes/chain_kernel.h"

#include <algorithm>
#include <array>
#include <cmath>

#include "core/text.h"

namespace ortlane::nodes {
namespace {

// clang-format off
ORTLANE_PORTABLE(kChainText,
  constexpr int kActionBits = 4;
  constexpr int kOuterAxes = 3;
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
      case Action::relu: return x < 0 ? 0 : x;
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

  /// A column is one element of the last axis, or with `wide` a quad. A row is a place in the
  /// outer axes, the innermost first.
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
    std::uint32_t actions;
    bool wide;

    Action action_at(int link) const {
      const std::uint32_t all = kActions != 0 ? kActions : actions;
      return static_cast<Action>(all >> (kActionBits * (link - 1)) & ((1U << kActionBits) - 1));
    }

    Quad<T> read(const Operand& operand, const Index* place, Index first, auto memory) const {
      const T* row = operand.data;
      for (int axis = 0; axis < kOuterAxes; ++axis) row += place[axis] * operand.strides[axis];
      if (wide && !operand.repeats) return memory.load(reinterpret_cast<const Quad<T>*>(row + first));
      const T value = memory.load(operand.repeats ? row : row + first);
      return {{value, value, value, value}};
    }

    /// Every load is under way before the first result is needed.
    template <int kLink>
    Quad<T> through(const Index* place, Index first, auto memory) const {
      if constexpr (kLink == 0) {
        return read(operands[0], place, first, memory);
      } else {
        const Action action = action_at(kLink);
        const Operand& operand = operands[kLink];
        const Quad<T> y = has_operand(action) ? read(operand, place, first, memory) : Quad<T>{};
        Quad<T> x = through<kLink - 1>(place, first, memory);
        if (action == Action::none) return x;
        // Each link rounds to the type, as its own node would have.
        for (Index lane = 0; lane < kQuad; ++lane) {
          x.values[lane] = T(act(action, static_cast<float>(x.values[lane]),
                                 static_cast<float>(y.values[lane]), operand.a, operand.b));
        }
        return x;
      }
    }

    void operator()(Index column, Index row, auto memory) const {
      Index place[kOuterAxes];
      Index rest = row;
      for (int axis = 0; axis < kOuterAxes; ++axis) {
        const Index outer = rest < sizes[axis] ? 0 : rest / sizes[axis];
        place[axis] = rest - outer * sizes[axis];
        rest = outer;
      }
      const Index first = wide ? column * kQuad : column;
      const Quad<T> result = through<kMaxLinks>(place, first, memory);
      T* to = output + row * row_size + first;
      if (wide) return memory.store(reinterpret_cast<Quad<T>*>(to), result);
      memory.store(to, result.values[0]);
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
      slots_.push_back(1 + index);
    }
  }

  std::uint32_t actions() const { return blank_.actions; }
  Broadcast line_up(Feeds feeds) const { return {feeds, per_channel_}; }

  void operator()(Feeds feeds, void* output, const Launch& launch) const {
    const std::vector<Stride> strides = line_up(feeds).strides();
    const auto is_aligned = [](const void* data) {
      return reinterpret_cast<std::uintptr_t>(data) % sizeof(Quad<T>) == 0;
    };
    Body body = blank_;
    body.output = static_cast<T*>(output);
    body.row_size = strides[0].size;
    body.wide = body.row_size % kQuad == 0 && is_aligned(output);
    Index rows = 1;
    for (std::size_t axis = 0; axis < kOuterAxes; ++axis) {
      rows *= body.sizes[axis] = axis + 1 < strides.size() ? strides[axis + 1].size : 1;
    }
    for (std::size_t feed = 0; feed < feeds.size(); ++feed) {
      auto& operand = body.operands[slots_.at(feed)];
      operand.data = static_cast<const T*>(feeds[feed].data());
      operand.repeats = strides[0].steps.at(feed) == 0;
      body.wide &= operand.repeats || is_aligned(operand.data);
      for (std::size_t axis = 0; axis < kOuterAxes && axis + 1 < strides.size(); ++axis) {
        operand.strides[axis] = strides[axis + 1].steps.at(feed);
      }
    }
    launch_each(body, std::span(strides).subspan(std::min<Index>(1 + kOuterAxes, strides.size())),
                rows, launch);
  }

 private:
  /// Once for each place in the axes that the kernel has no room for, which few tensors have.
  /// Returns where the output goes on.
  T* launch_each(Body body, std::span<const Stride> further, Index rows,
                 const Launch& launch) const {
    if (further.empty()) {
      launch(&body, {body.wide ? body.row_size / kQuad : body.row_size, rows});
      return body.output + rows * body.row_size;
    }
    for (Index step = 0; step < further.back().size; ++step) {
      body.output = launch_each(body, further.first(further.size() - 1), rows, launch);
      for (std::size_t feed = 0; feed < slots_.size(); ++feed) {
        body.operands[slots_[feed]].data += further.back().steps.at(feed);
      }
    }
    return body.output;
  }

  Body blank_{};
  std::vector<std::size_t> slots_{0};  ///< Each feed's place among the operands.
  unsigned per_channel_ = 0;
};

template <class T>
Computation chain_in(const std::vector<Link>& links, std::string_view type) {
  const ChainLauncher<T> launcher(links);
  return {make_kernel<Chain<T, 0>>("elementwise", format("Chain<{}, {}>", type, launcher.actions()),
                                   format("{}\n{}", kLinkText, kChainText)),
          [launcher](Feeds feeds) { return launcher.line_up(feeds).shape(); }, launcher};
}

}  // namespace

Computation chain_of(const std::vector<Link>& links, DType dtype) {
  return dtype == DType::float16 ? chain_in<Float16>(links, "Float16")
                                 : chain_in<float>(links, "float");
}

}  // namespace ortlane::nodes
