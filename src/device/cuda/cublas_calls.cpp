#include <map>
#include <mutex>

#include "device/cuda/library_calls.h"
#include "platform/library_names.h"

namespace ortlane::cuda {
namespace {

// From cublasLt.h and library_types.h.
constexpr int kRealFloat32 = 0, kRealFloat16 = 2, kRealBFloat16 = 14;
constexpr int kCompute32F = 68, kCompute32FFastTf32 = 77;
constexpr int kDescTransA = 3, kDescEpilogue = 7, kDescBiasPointer = 8;
constexpr int kPrefMaxWorkspaceBytes = 1, kPrefReductionSchemeMask = 3;
constexpr std::uint32_t kEpilogueDefault = 1, kEpilogueRelu = 2, kEpilogueBias = 4;
constexpr std::uint32_t kReduceInComputeType = 2;

struct HeuristicResult {
  std::array<std::uint64_t, 8> algorithm;
  std::size_t workspace_bytes;
  int status;
  float waves;
  std::array<int, 4> reserved;
};

platform::Library find_cublas() {
  for (const int major : {13, 12}) {
    const std::string name = platform::library_name(platform::KnownLibrary::cublas_lt, major);
    if (const auto library = platform::Library::loaded(name)) return *library;
  }
  fail(ErrorCode::unavailable, "cuBLASLt is not loaded");
}

/// One for each GPU, which lasts until the process ends.
void* cublas_handle(const platform::Library& library, const Device& device) {
  static std::mutex mutex;
  static auto* const handles = new std::map<const Device*, void*>;
  const std::lock_guard lock(mutex);
  void*& handle = (*handles)[&device];
  if (handle == nullptr) call_library(library, "cublasLtCreate", &handle);
  return handle;
}

/// cuBLAS is column-major, so it computes the transposed result, B times A'.
class CublasCall final : public LibraryCall {
 public:
  CublasCall(const Device& device, const LibraryOp& op)
      : op_(op), handle_(cublas_handle(library_, device)) {
    const bool is_float32 = op.dtype == DType::float32;
    const int type = is_float32                   ? kRealFloat32
                     : op.dtype == DType::float16 ? kRealFloat16
                                                  : kRealBFloat16;
    const auto layout = [&](std::int64_t rows, std::int64_t columns) {
      return create("cublasLtMatrixLayout", type, std::uint64_t(rows), std::uint64_t(columns),
                    rows);
    };
    a_ = layout(op.depth, op.rows);
    b_ = op.is_by_columns ? layout(op.columns, op.depth) : layout(op.depth, op.columns);
    result_ = layout(op.columns, op.rows);
    description_ =
        create("cublasLtMatmulDesc",
               is_float32 && op.allows_tf32 ? kCompute32FFastTf32 : kCompute32F, kRealFloat32);
    const std::uint32_t epilogue =
        (op.has_bias ? kEpilogueBias : 0) | (op.has_relu ? kEpilogueRelu : 0);
    set("cublasLtMatmulDescSetAttribute", description_, kDescTransA,
        std::int32_t{op.is_by_columns ? 0 : 1});
    set("cublasLtMatmulDescSetAttribute", description_, kDescEpilogue,
        std::max(epilogue, kEpilogueDefault));

    const Object preference = create("cublasLtMatmulPreference");
    set("cublasLtMatmulPreferenceSetAttribute", preference, kPrefMaxWorkspaceBytes,
        std::uint64_t{kMaxWorkspaceBytes});
    set("cublasLtMatmulPreferenceSetAttribute", preference, kPrefReductionSchemeMask,
        kReduceInComputeType);
    std::vector<HeuristicResult> found(op.choice + 1);
    int count = 0;
    call_library(library_, "cublasLtMatmulAlgoGetHeuristic", handle_, description_.get(), b_.get(),
                 a_.get(), result_.get(), result_.get(), preference.get(), op.choice + 1,
                 found.data(), &count);
    if (count <= op.choice || found.back().status != 0) {
      fail(ErrorCode::unsupported, "cuBLASLt has no further algorithm");
    }
    chosen_ = found.back();
  }

  std::size_t workspace_bytes() const override { return chosen_.workspace_bytes; }

  void launch(const LibraryOperands<void*>& operands, void* workspace,
              StreamHandle stream) const override {
    const float alpha = 1;
    const float beta = op_.has_residual ? 1 : 0;
    const std::lock_guard lock(mutex_);
    if (op_.has_bias)
      set("cublasLtMatmulDescSetAttribute", description_, kDescBiasPointer, operands.bias);
    call_library(library_, "cublasLtMatmul", handle_, description_.get(), &alpha, operands.b,
                 b_.get(), operands.a, a_.get(), &beta,
                 op_.has_residual ? operands.residual : operands.result, result_.get(),
                 operands.result, result_.get(), &chosen_.algorithm, workspace,
                 chosen_.workspace_bytes, stream);
  }

 private:
  using Object = std::shared_ptr<void>;

  template <class... Arguments>
  Object create(const std::string& type, Arguments... arguments) const {
    void* made = nullptr;
    call_library(library_, (type + "Create").c_str(), &made, arguments...);
    return {made, library_.function<int(void*)>((type + "Destroy").c_str())};
  }

  template <class T>
  void set(const char* function, const Object& object, int attribute, T value) const {
    call_library(library_, function, object.get(), attribute, static_cast<const void*>(&value),
                 sizeof value);
  }

  platform::Library library_ = find_cublas();
  LibraryOp op_;
  void* handle_;
  Object a_, b_, result_, description_;
  HeuristicResult chosen_{};
  mutable std::mutex mutex_;  ///< The description holds the address of the bias.
};

}  // namespace

std::unique_ptr<LibraryCall> plan_cublas_call(Device& device, const LibraryOp& op) {
  return std::make_unique<CublasCall>(device, op);
}

}  // namespace ortlane::cuda
