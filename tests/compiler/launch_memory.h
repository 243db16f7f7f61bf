#pragma once

// The tensors of one launch of a program, on the host, for `compiler_check`.

#include <cstring>
#include <map>

#include "compiler/lowering/lower.h"
#include "compiler/port_table.h"
#include "support/interpreter.h"

namespace ortlane::testing {

using Bytes = std::vector<std::byte>;

// NaN in every float type.
constexpr std::byte kPoison{0xFF};

/// A call, and ONNX Runtime's answer.
struct Sample {
  std::map<std::string, Tensor> inputs;
  std::map<std::string, Tensor> expected;

  Shape all_sizes() const {
    Shape sizes;
    for (const auto& [name, tensor] : inputs)
      sizes.insert(sizes.end(), tensor.shape().begin(), tensor.shape().end());
    return sizes;
  }
};

/// A sample, as one of a launch's requests.
struct Member {
  std::int64_t request = 0;
  const Sample* sample = nullptr;
  Shape sizes{};
  /// Outputs that append to an input have its elements already, and room up to their capacity.
  bool appends_in_place = false;
};

/// Every tensor has memory for its capacity, which starts as poison.
class LaunchMemory {
 public:
  using TensorId = compiler::TensorId;
  using Locate = std::function<std::byte*(TensorId)>;

  LaunchMemory(const compiler::Lowered& lowered, const std::vector<Member>& members)
      : lowered_(lowered),
        program_(lowered.program),
        members_(members),
        workspace_(program_.workspace_bytes, kPoison) {
    for (const Member& member : members) {
      for (const auto& [id, port] : lowered.ports) {
        const auto given = member.sample->inputs.find(port.name);
        if (given == member.sample->inputs.end()) continue;
        put(member, id, given->second);
        for (const auto& [earlier, whole] : program_.appends) {
          if (earlier == id && member.appends_in_place) put(member, whole, given->second);
        }
      }
    }
  }

  std::byte* data(TensorId id) {
    const compiler::TensorInfo& tensor = program_[id];
    if (tensor.role == compiler::Role::temporary) return workspace_.data() + tensor.offset;
    if (tensor.data.dtype() != DType::undefined) return static_cast<std::byte*>(tensor.data.data());
    return others_.try_emplace(id, tensor.bytes(), kPoison).first->second.data();
  }

  /// The port table for tensors that lie where `locate` says.
  Tensor table(const Locate& locate) const {
    compiler::PortTable entries(program_);
    for (const Member& member : members_) {
      entries.add(member.request, member.sizes, member.appends_in_place);
      for (const auto& [id, port] : lowered_.ports) {
        entries.set(member.request, id, locate(id) + start_of(member, id),
                    compiler::element_count(compiler::evaluate(port.shape, member.sizes)),
                    has_room(member, id) ? program_.slice_size(id) : 0);
      }
    }
    return entries.finish();
  }

  void interpret(const compiler::Kernel& kernel, const Locate& locate,
                 Unneeded unneeded = Unneeded::skipped) const {
    const Tensor entries = program_.sizes.empty() ? Tensor() : table(locate);
    const auto find = [&](TensorId id) -> void* {
      if (program_.sizes.empty() || program_[id].role != compiler::Role::port) return locate(id);
      return static_cast<std::byte*>(entries.data()) + program_[id].offset;
    };
    testing::interpret(program_, kernel, {find}, unneeded);
  }

  Tensor result(const Member& member, TensorId id) {
    Tensor tensor = Tensor::empty(program_[id].dtype,
                                  compiler::evaluate(lowered_.ports.at(id).shape, member.sizes));
    for_slices(member, id, tensor, [](std::byte* own, std::byte* dense, std::size_t bytes) {
      std::memcpy(dense, own, bytes);
    });
    return tensor;
  }

 private:
  std::size_t start_of(const Member& member, TensorId id) const {
    return program_[id].bytes() / program_.requests * member.request;
  }

  bool has_room(const Member& member, TensorId id) const {
    return member.appends_in_place &&
           std::ranges::count(program_.appends, id, &std::pair<TensorId, TensorId>::second) > 0;
  }

  template <class Copy>
  void for_slices(const Member& member, TensorId id, const Tensor& dense, const Copy& copy) {
    const std::size_t slices = program_[id].slices;
    const std::size_t bytes = dense.size_bytes() / slices;
    const std::size_t pitch =
        has_room(member, id) ? program_.slice_size(id) * program_[id].element_bytes() : bytes;
    for (std::size_t slice = 0; bytes > 0 && slice < slices; ++slice) {
      copy(data(id) + start_of(member, id) + slice * pitch,
           static_cast<std::byte*>(dense.data()) + slice * bytes, bytes);
    }
  }

  void put(const Member& member, TensorId id, const Tensor& tensor) {
    for_slices(member, id, tensor, [](std::byte* own, std::byte* dense, std::size_t bytes) {
      std::memcpy(own, dense, bytes);
    });
  }

  const compiler::Lowered& lowered_;
  const compiler::Program& program_;
  const std::vector<Member>& members_;
  Bytes workspace_;
  std::map<TensorId, Bytes> others_;
};

}  // namespace ortlane::testing
