#pragma once

#include <array>
#include <memory>
#include <vector>

#include "core/non_copyable.h"
#include "device/kernel.h"
#include "runtime/ort.h"
#include "runtime/session.h"
#include "runtime/session_options.h"

namespace ortlane::ort {

/// The custom operators through which one session runs the compiled kernels of its `SessionSpec`.
/// It must outlive that session.
class CustomOps : NonCopyable {
 public:
  /// Loads the kernels on `device`. If that is null, their CPU references run instead.
  CustomOps(const SessionSpec& spec, Device* device);

  void add_to(OrtSessionOptions* options) const;

 private:
  struct Node {
    KernelOp computation;
    Device* device;
    KernelHandle kernel;
    Subprogram subprogram{};  ///< In place of the computation.

    void compute(OrtKernelContext* context) const;
    void run_subprogram(OrtKernelContext* context, Feeds feeds, StreamHandle stream) const;
  };

  struct Operator : OrtCustomOp {
    /// With `DType::undefined`, it is the operator of the subprograms.
    Operator(CustomOps& nodes, const char* called, DType type, bool runs_on_device);

    CustomOps* owner;
    DType dtype;
    const char* name;
    bool on_device;
  };

  void load_kernels();

  Device* device_;
  std::vector<Node> nodes_;
  std::array<Operator, 4> operators_;
  Owned<OrtCustomOpDomain> domain_;
};

/// What a session uses in place.
struct Borrowed {
  std::unique_ptr<const CustomOps> nodes;
  std::vector<SharedWeight> weights;
};

/// Where a session runs. By default that is the CPU.
struct SessionSite {
  Device* device = nullptr;
  std::optional<StreamHandle> stream{};
  /// Of a provider that owns its device memory: where results that stay on the device are.
  std::optional<Location> provider_memory{};
  /// A provider's option may have switched its own graphs on, whose replays ignore the request.
  bool forbids_graphs = false;
};

std::unique_ptr<Session> adopt_session(Owned<OrtSession> session, const SessionSite& site,
                                       Borrowed borrowed);

}  // namespace ortlane::ort
