#pragma once

#include <array>
#include <deque>
#include <span>
#include <string>
#include <vector>

#include "ortlane/model.h"
#include "ortlane/ortlane.h"

namespace ortlane::c {

/// A model's ports and metadata as C reads them. It points into the model, and into itself.
class PlainSignature {
 public:
  explicit PlainSignature(const Model& model);
  PlainSignature(const PlainSignature&) = delete;
  PlainSignature& operator=(const PlainSignature&) = delete;
  ~PlainSignature() = default;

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
