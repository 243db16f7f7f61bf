#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "analysis/layout.h"
#include "batching/padding.h"
#include "exec/tensor_copier.h"
#include "ortlane/options.h"

namespace ortlane {

/// The sizes that batches are padded up to.
class Buckets {
 public:
  /// `fixed_rows` is the only size that the model takes, or 0. On the CPU, where no shape needs a
  /// plan, batches are padded only if the options or the model ask for it.
  Buckets(const Options& options, std::int64_t fixed_rows, bool on_gpu);

  /// Ascending. Empty if batches are not padded.
  const std::vector<std::int64_t>& sizes() const { return sizes_; }
  std::int64_t largest() const { return largest_; }
  /// The most rows, up to `rows`, that need no padding. 0 if there are none.
  std::int64_t largest_within(std::int64_t rows) const;
  /// The smallest that holds `rows`, which is at most `largest`.
  std::int64_t size_for(std::int64_t rows) const;

 private:
  std::vector<std::int64_t> sizes_;
  std::int64_t largest_;
};

/// `signature`, with the batch dimension open where the model fixes it.
Signature with_open_rows(Signature signature, const RowLayout& layout);

/// The rules by which requests go into batches.
struct BatchConfig {
  Signature signature;
  RowLayout layout;
  Padding padding;
  Buckets buckets;
  TensorCopier copier;
  bool tracks_plans = false;  ///< Members may ask which plan ran their batch.

  /// The request's rows. Nothing if it must run as it is: its feeds disagree on them, or it wants
  /// an output that cannot be split.
  std::optional<std::int64_t> rows_of(const Request& request) const;
};

/// What the batches need to know of a request, made before any lock is taken.
struct BatchItem {
  BatchItem(const BatchConfig& config, const Request& of, std::int64_t count,
            Padding::Sizes padded);
  /// For a request that is not stacked with others, but shares their launch as it is. It counts as
  /// one row, and must live until it has run.
  BatchItem(const Request& of, const std::string& sharing_key)
      : request(of), rows(1), key("unstacked " + sharing_key), is_unstacked(true) {}

  const Request& request;
  std::int64_t rows;
  Padding::Sizes sizes;
  /// For each feed that is given and has no rows, a padded copy. Empty if there is no such feed.
  std::vector<std::optional<Input>> shared;
  /// Equal for exactly the requests that can share a batch.
  std::string key;
  bool alone = false;  ///< No other has that key, since a feed without rows cannot be compared.
  std::size_t row_bytes = 0;  ///< Padded.
  bool on_device = false;     ///< Some of its rows are.
  bool is_unstacked = false;
};

struct RowRange {
  std::int64_t first = 0;
  std::int64_t rows = 0;
};

/// The input buffers of one batch. Callers write their rows straight into them, side by side.
class Batch {
 public:
  /// Room for `capacity` rows like those of `like`. Pageable memory costs nothing until it is
  /// written.
  enum class Memory { pinned, pageable };
  Batch(const BatchConfig& config, const BatchItem& like, std::int64_t capacity, Memory memory);

  std::size_t size_bytes() const;

  /// Several threads may write at once, each its own rows.
  void write(const BatchItem& item, RowRange from, std::int64_t at) const;

  /// For each row, its request. Empty if the batch is stacked.
  const std::vector<const Request*>& unstacked() const { return unstacked_; }

  /// The sizes of the request that wrote the rows from `at` on.
  Padding::Sizes sizes_at(std::int64_t at) const;

  /// Says that no more is written, and that the rows from `rows` on are free for padding.
  void seal(std::int64_t rows) { written_rows_ = rows; }
  /// Pads these rows up to `bucket`, and gives them to `use` as one request, in their order.
  template <class Use>
  auto as_request(std::span<const RowRange> ranges, std::int64_t bucket, const Use& use) const {
    Inputs inputs;
    return use(arrange(ranges, bucket, inputs));
  }

 private:
  Request arrange(std::span<const RowRange> ranges, std::int64_t bucket, Inputs& inputs) const;
  Tensor arrange_feed(std::size_t feed, std::span<const RowRange> ranges, std::int64_t bucket,
                      TensorCopier::CopyBatch& copies) const;
  Tensor allocate(const TensorView& like, Shape shape, Memory memory) const;

  const BatchConfig& config_;
  std::vector<std::optional<Input>> feeds_;
  std::vector<Fetch> fetches_;
  Planning planning_;
  ForcedLane* forced_lane_;
  std::int64_t written_rows_ = 0;
  /// With `pad`, an entry for each row, which is set for the first row of each write.
  mutable std::vector<Padding::Sizes> sizes_;
  mutable std::vector<const Request*> unstacked_;
};

}  // namespace ortlane
