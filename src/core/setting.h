#pragma once

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <initializer_list>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "ortlane/options.h"
#include "ortlane/postprocess.h"
#include "ortlane/preprocess.h"
#include "ortlane/tensor.h"

namespace ortlane {

/// The text of one `Options::set` call. Each method reads it as one kind of value, or throws.
struct Setting {
  std::string_view name;
  std::string_view text;
  std::string key{};  ///< For an entry of a map.

  [[noreturn]] void refuse(std::string_view wanted) const;

  /// Whole numbers, 0 or more.
  int small_count() const;
  std::int64_t count() const;
  std::uint64_t large_count() const;
  /// "1,4,16".
  std::vector<std::int64_t> sizes() const;
  /// "1,32,128", or "1,128", which is fastest at 128.
  DimensionRange range() const;
  /// "1", or "none".
  std::optional<int> axis() const;
  double real() const;
  bool flag() const;
  /// "4096", "500MB" or "1.5GiB".
  std::size_t bytes() const;
  /// "2ms", "500us", "1.5s", or bare seconds.
  std::chrono::nanoseconds duration() const;
  /// "image:mean=0.4,0.5,0.6:fit=crop:bgr". A bare setting is 1.
  Preprocessor preprocessor() const;
  Postprocessor postprocessor() const;
  /// "16000", "0.5", "true" or "[[1,2],[3,4]]", as int64, float64 or bool.
  Tensor tensor() const;

  /// `words` are in the order of the enumeration.
  template <class Enum>
  Enum choice(std::initializer_list<std::string_view> words) const {
    return static_cast<Enum>(index_in(words));
  }
  std::size_t index_in(std::initializer_list<std::string_view> words) const;
};

}  // namespace ortlane
