#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "exec/tensor_copier.h"
#include "rows/layout.h"
#include "schedule/buckets.h"
#include "schedule/padding.h"

namespace ortlane {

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

  const Request& request;
  std::int64_t rows;
  Padding::Sizes sizes;
  /// For each feed that is given and has no rows, a padded copy.
  std::vector<std::optional<Input>> shared;
  /// Equal for exactly the requests that can share a batch.
  std::string key;
  bool alone = false;  ///< No other has that key, since a feed without rows cannot be compared.
  std::size_t row_bytes = 0;  ///< Padded.
  bool on_device = false;     ///< Some of its rows are.
};

}  // namespace ortlane
