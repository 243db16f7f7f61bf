#pragma once

#include <array>
#include <deque>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "api/c/boundary.h"
#include "core/non_copyable.h"
#include "ortlane/model.h"
#include "ortlane/options.h"
#include "ortlane/ortlane.h"
#include "ortlane/value.h"

struct ortlane_options {
  ortlane::Options options;
};

namespace ortlane::c {

inline Options to_options(const ortlane_options* given) {
  return given != nullptr ? given->options : Options{};
}

/// A model's ports and metadata as C reads them. It points into the model, and into itself.
class PlainSignature : NonCopyable {
 public:
  explicit PlainSignature(const Model& model);

  std::span<const ortlane_port> ports(ortlane_port_role role) const;
  const ortlane_metadata& metadata() const { return metadata_; }

 private:
  std::vector<ortlane_port> convert(const std::vector<Port>& ports);

  std::deque<std::string> descriptions_;
  std::deque<std::vector<ortlane_dimension>> shapes_;
  std::array<std::vector<ortlane_port>, ORTLANE_INTERMEDIATES + 1> ports_;
  std::vector<ortlane_metadata_entry> custom_;
  std::vector<std::size_t> key_sizes_;
  std::vector<std::size_t> value_sizes_;
  ortlane_metadata metadata_{};
};

}  // namespace ortlane::c

struct ortlane_model {
  ortlane_model(ortlane::Model loaded, const ortlane::Options& options)
      : model(std::move(loaded)),
        signature(model),
        max_queue(options.max_queue),
        when_full(options.when_full) {}

  ortlane::Model model;
  ortlane::c::PlainSignature signature;
  std::size_t max_queue;
  ortlane::WhenFull when_full;
};

struct ortlane_value {
  explicit ortlane_value(ortlane::Value held);

  ortlane_value_info info() const;

  ortlane::Value value;
  /// A string tensor's elements, as C reads them. They stay true since C cannot write to one.
  std::vector<ortlane_string> strings;
};

namespace ortlane::c {

inline const Model& to_model(const ortlane_model* model) { return required(model, "model").model; }

Shape to_shape(const std::int64_t* shape, std::size_t rank);
Location to_location(ortlane_location location);
ortlane_location from_location(Location location);

/// The type of a tensor that C is going to write to. Throws for strings.
DType writable(DType dtype);

/// A host copy of host memory as C lays it out.
Tensor copy_tensor(const void* data, DType dtype, Shape shape);

}  // namespace ortlane::c
