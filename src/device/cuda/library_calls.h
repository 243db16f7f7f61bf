#pragma once

// Products and convolutions by cuBLASLt and cuDNN, which ONNX Runtime's provider has loaded. Their
// headers are not among the build's dependencies, so each call passes exactly the declared types.

#include <array>
#include <memory>
#include <optional>

#include "core/text.h"
#include "device/device.h"
#include "platform/library.h"

namespace ortlane::cuda {

/// A plain 2-D convolution. Pairs are height and width, and `padding` is that before the image.
struct ConvGeometry {
  std::int64_t images = 0;
  std::int64_t channels = 0;
  std::array<std::int64_t, 2> input{}, output{}, window{}, stride{}, padding{}, dilation{};
};

/// `relu(A * B' + bias + residual)`, summed in float32. All are dense and row-major: B has a row
/// for each column of the result. For a convolution, A is an NHWC image.
struct LibraryOp {
  DType dtype = DType::undefined;
  bool allows_tf32 = false;
  std::int64_t rows = 0;
  std::int64_t columns = 0;
  std::int64_t depth = 0;
  std::optional<ConvGeometry> convolution{};
  bool is_by_columns = false;  ///< B is not transposed: it has a row for each step of the depth.
  bool has_bias = false;
  bool has_residual = false;
  bool has_relu = false;
  int choice = 0;  ///< Among the algorithms that the library suggests, and that are deterministic.
};

template <class T>
struct LibraryOperands {
  T a{}, b{}, bias{}, residual{}, result{};
};

class LibraryCall : NonCopyable {
 public:
  /// No algorithm is chosen that needs more.
  static constexpr std::size_t kMaxWorkspaceBytes = std::size_t{32} << 20U;

  virtual ~LibraryCall() = default;

  virtual std::size_t workspace_bytes() const = 0;
  /// The device must be current.
  virtual void launch(const LibraryOperands<void*>& operands, void* workspace,
                      StreamHandle stream) const = 0;
};

// Each throws `unsupported` or `unavailable` if the library has no such algorithm. The device must
// be current.
std::unique_ptr<LibraryCall> plan_cublas_call(Device& device, const LibraryOp& op);
std::unique_ptr<LibraryCall> plan_cudnn_call(Device& device, const LibraryOp& op);

/// Calls a function that returns a status, where 0 is success.
template <class... Arguments>
void call_library(const platform::Library& library, const char* name, Arguments... arguments) {
  auto* function = library.function<int(Arguments...)>(name);
  const int status = function != nullptr ? function(arguments...) : -1;
  if (status != 0) fail(ErrorCode::unsupported, "{} failed with status {}", name, status);
}

}  // namespace ortlane::cuda
