#pragma once

// Non-maximum suppression in three steps: collect the candidates above the threshold, sort them,
// and take them greedily. The list has room for every anchor and class, so none is ever dropped.

#include "device/portable.h"

namespace ortlane::boxes {

// clang-format off
ORTLANE_PORTABLE(kBoxesText,
  /// A candidate, as a number that is larger for a better one: its score above, and its place in
  /// the detector's output below, so that of equal scores the earlier anchor wins, as in ONNX
  /// Runtime. No two are equal, so their sorted order is the same in every run.
  using Key = std::uint64_t;

  constexpr std::uint32_t kSignBit = 0x80000000U;

  inline Key make_key(float score, Index place) {
    const float without_negative_zero = score + 0.0F;
    std::uint32_t bits = 0;
    memcpy(&bits, &without_negative_zero, sizeof bits);
    const std::uint32_t ordered = (bits & kSignBit) != 0 ? ~bits : bits | kSignBit;
    return Key{ordered} << 32U | ~static_cast<std::uint32_t>(place);
  }

  inline float score_of(Key key) {
    const auto ordered = static_cast<std::uint32_t>(key >> 32U);
    const std::uint32_t bits = (ordered & kSignBit) != 0 ? ordered ^ kSignBit : ~ordered;
    float score = 0;
    memcpy(&score, &bits, sizeof score);
    return score;
  }

  inline std::uint32_t place_of(Key key) { return ~static_cast<std::uint32_t>(key); }

  /// The detector's output. Strides count elements.
  template <class T>
  struct Predictions {
    const T* values;
    Index image_stride;
    Index anchor_stride;
    Index value_stride;
    std::uint32_t classes;
    bool has_objectness;

    float value(Index image, Index anchor, Index index, auto memory) const {
      return static_cast<float>(memory.load(
          values + image * image_stride + anchor * anchor_stride + index * value_stride));
    }
  };

  /// Each image's candidates, of which there is room for `capacity`.
  struct CandidateLists {
    Key* keys;
    std::uint32_t* counts;
    Index capacity;
  };

  /// A row is one image.
  struct ClearCandidates {
    std::uint32_t* counts;

    void operator()(Index, Index image, auto memory) const { memory.store(counts + image, 0U); }
  };

  /// A row is one image, and a column is one anchor. The lists come out in any order.
  template <class T>
  struct CollectCandidates {
    static constexpr std::uint32_t kGroup = 16;

    Predictions<T> predictions;
    CandidateLists lists;
    float threshold;
    bool best_class;

    void operator()(Index anchor, Index image, auto memory) const {
      const std::uint32_t classes = predictions.classes;
      const Index first_score = predictions.has_objectness ? 5 : 4;
      const float objectness =
          predictions.has_objectness ? predictions.value(image, anchor, 4, memory) : 1.0F;
      const auto for_each_candidate = [&](const auto& take) {
        for (std::uint32_t first = 0; first < classes; first += kGroup) {
          // Apart from the branches below, so that the loads overlap.
          float scores[kGroup];
          for (std::uint32_t at = 0; at < kGroup; ++at) {
            const std::uint32_t label = first + at < classes ? first + at : first;
            scores[at] = objectness * predictions.value(image, anchor, first_score + label, memory);
          }
          for (std::uint32_t at = 0; at < kGroup; ++at) {
            if (scores[at] > threshold && first + at < classes) {
              take(make_key(scores[at], anchor * classes + first + at));
            }
          }
        }
      };
      std::uint32_t found = 0;
      Key best = 0;
      for_each_candidate([&](Key key) {
        ++found;
        best = key > best ? key : best;
      });
      if (found == 0) return;
      if (best_class) found = 1;
      Key* to = lists.keys + image * lists.capacity + memory.fetch_add(lists.counts + image, found);
      if (found == 1) return memory.store(to, best);
      for_each_candidate([&](Key key) { memory.store(to++, key); });
    }
  };

  constexpr Index kMergedRuns = 32;

  /// One pass of a merge sort, best first, which joins `kMergedRuns` sorted runs. A key's new place
  /// is the number of better keys in those runs. A row is one image, whose keys the columns share.
  struct MergeCandidates {
    CandidateLists lists;
    Key* merged;
    Index run;  ///< A power of two.
    Index columns;

    void operator()(Index column, Index image, auto memory) const {
      const Index count = memory.load(lists.counts + image);
      const Key* keys = lists.keys + image * lists.capacity;
      for (Index at = column; at < count; at += columns) {
        const Key key = memory.load(keys + at);
        const Index first = at & ~(run * kMergedRuns - 1);
        const Index end = first + run * kMergedRuns < count ? first + run * kMergedRuns : count;
        Index place = first;
        for (Index start = first; start < end; start += run) {
          place += count_better(keys + start, end - start < run ? end - start : run, key, memory);
        }
        memory.store(merged + image * lists.capacity + place, key);
      }
    }

    static Index count_better(const Key* sorted, Index size, Key key, auto memory) {
      Index low = 0;
      Index high = size;
      while (low < high) {
        const Index middle = (low + high) / 2;
        const bool better = memory.load(sorted + middle) > key;
        low = better ? middle + 1 : low;
        high = better ? high : middle;
      }
      return low;
    }
  };

  /// In the coordinates of the model's input.
  struct Detection {
    float left;
    float top;
    float right;
    float bottom;
    std::uint32_t label;

    float area() const { return (right - left) * (bottom - top); }
  };

  /// The stage's outputs, each with `limit` slots for an image.
  struct BoxOutputs {
    float* corners;
    float* scores;
    std::int32_t* classes;
    std::int32_t* counts;
    Index limit;
  };

  /// Each has two values for an image. All are null if boxes stay in the model's coordinates.
  struct FrameTransforms {
    const std::int32_t* sizes;
    const float* scales;
    const float* offsets;

    /// `axis` is 0 for x and 1 for y.
    float to_frame(float position, Index image, Index axis, auto memory) const {
      if (sizes == nullptr) return position;
      const auto side = static_cast<float>(memory.load(sizes + 2 * image + 1 - axis));
      const float mapped = (position - memory.load(offsets + 2 * image + axis)) /
                           memory.load(scales + 2 * image + axis);
      return mapped < 0 ? 0 : (mapped > side ? side : mapped);
    }
  };

  /// A block takes one image's sorted candidates, in rounds of 64. Its threads test all overlaps of
  /// a round at once, and then one thread decides from the bits that they leave.
  template <class T>
  struct SuppressCandidates {
    static constexpr Index kRound = 64;
    static constexpr Index kParts = kBlockThreads / kRound;  ///< The threads of each candidate.
    static constexpr std::uint32_t kNoSlot = ~0U;

    struct Shared {
      Key keys[kRound];
      Detection candidates[kRound];
      /// Bit b: candidate b of the round suppresses this one, if b is kept. This one's own bit: a
      /// box of an earlier round does.
      std::uint64_t suppressors[kParts][kRound];
      std::uint32_t slots[kRound];
      std::uint32_t kept;
    };

    Predictions<T> predictions;
    CandidateLists lists;
    Detection* kept;  ///< `outputs.limit` for each image.
    BoxOutputs outputs;
    FrameTransforms transforms;
    float threshold;
    bool across_classes;

    void operator()(Index image, Shared& shared, auto block, auto memory) const {
      const Index count = memory.load(lists.counts + image);
      block.each_thread([&](Index thread) {
        if (thread == 0) shared.kept = 0;
      });
      for (Index first = 0; first < count && shared.kept < outputs.limit; first += kRound) {
        const Index size = count - first < kRound ? count - first : kRound;
        block.each_thread([&](Index thread) {
          if (thread >= size) return;
          shared.keys[thread] = memory.load(lists.keys + image * lists.capacity + first + thread);
          shared.candidates[thread] = decode(shared.keys[thread], image, memory);
        });
        block.each_thread([&](Index thread) {
          if (thread % kRound >= size) return;
          shared.suppressors[thread / kRound][thread % kRound] =
              find_suppressors(thread % kRound, thread / kRound, image, shared, memory);
        });
        block.each_thread([&](Index thread) {
          if (thread == 0) choose(size, shared);
        });
        block.each_thread([&](Index thread) {
          if (thread < size && shared.slots[thread] != kNoSlot) keep(thread, image, shared, memory);
        });
      }
      block.each_thread([&](Index thread) {
        const auto found = static_cast<std::int32_t>(shared.kept);
        if (thread == 0) memory.store(outputs.counts + image, found);
        for (Index slot = shared.kept + thread; slot < outputs.limit; slot += kBlockThreads) {
          write(image * outputs.limit + slot, {0, 0, 0, 0, ~0U}, 0, memory);
        }
      });
    }

    Detection decode(Key key, Index image, auto memory) const {
      const std::uint32_t anchor = place_of(key) / predictions.classes;
      const float x = predictions.value(image, anchor, 0, memory);
      const float y = predictions.value(image, anchor, 1, memory);
      const float half_width = predictions.value(image, anchor, 2, memory) / 2;
      const float half_height = predictions.value(image, anchor, 3, memory) / 2;
      return {x - half_width, y - half_height, x + half_width, y + half_height,
              place_of(key) % predictions.classes};
    }

    /// Rounds as ONNX Runtime's NonMaxSuppression does. A box with a NaN overlaps nothing.
    bool conflict(const Detection& one, const Detection& other) const {
      if (!across_classes && one.label != other.label) return false;
      const float width = (one.right < other.right ? one.right : other.right) -
                          (one.left > other.left ? one.left : other.left);
      const float height = (one.bottom < other.bottom ? one.bottom : other.bottom) -
                           (one.top > other.top ? one.top : other.top);
      if (width <= 0 || height <= 0) return false;
      const float common = width * height;
      return common / (one.area() + other.area() - common) > threshold;
    }

    std::uint64_t find_suppressors(Index own, Index part, Index image, const Shared& shared,
                                   auto memory) const {
      const Detection candidate = shared.candidates[own];
      std::uint64_t bits = 0;
      for (Index slot = part; slot < shared.kept; slot += kParts) {
        const Detection earlier = memory.load(kept + image * outputs.limit + slot);
        if (conflict(earlier, candidate)) bits = std::uint64_t{1} << own;
      }
      for (Index other = part; other < own; other += kParts) {
        if (conflict(shared.candidates[other], candidate)) bits |= std::uint64_t{1} << other;
      }
      return bits;
    }

    void choose(Index size, Shared& shared) const {
      std::uint64_t chosen = 0;
      std::uint32_t slot = shared.kept;
      for (Index own = 0; own < size; ++own) {
        std::uint64_t bits = 0;
        for (Index part = 0; part < kParts; ++part) bits |= shared.suppressors[part][own];
        const std::uint64_t with_own = chosen | std::uint64_t{1} << own;
        const bool stays = (bits & with_own) == 0 && slot < outputs.limit;
        shared.slots[own] = stays ? slot++ : kNoSlot;
        chosen = stays ? with_own : chosen;
      }
      shared.kept = slot;
    }

    void keep(Index own, Index image, const Shared& shared, auto memory) const {
      const Detection box = shared.candidates[own];
      const Index at = image * outputs.limit + shared.slots[own];
      memory.store(kept + at, box);
      write(at,
            {transforms.to_frame(box.left, image, 0, memory),
             transforms.to_frame(box.top, image, 1, memory),
             transforms.to_frame(box.right, image, 0, memory),
             transforms.to_frame(box.bottom, image, 1, memory), box.label},
            score_of(shared.keys[own]), memory);
    }

    void write(Index at, const Detection& box, float score, auto memory) const {
      memory.store(outputs.corners + 4 * at, box.left);
      memory.store(outputs.corners + 4 * at + 1, box.top);
      memory.store(outputs.corners + 4 * at + 2, box.right);
      memory.store(outputs.corners + 4 * at + 3, box.bottom);
      memory.store(outputs.scores + at, score);
      memory.store(outputs.classes + at, static_cast<std::int32_t>(box.label));
    }
  };
)
// clang-format on

}  // namespace ortlane::boxes
