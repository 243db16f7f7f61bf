#include "support/sim_backend.h"

#include <gtest/gtest.h>

#include "compiler/codegen/cuda_code.h"
#include "compiler/port_table.h"
#include "support/interpreter.h"

namespace ortlane::testing {
namespace {

class SimCode final : public compiler::Code {
 public:
  SimCode(SimDevice& device, const compiler::Program& program)
      : device_(device), program_(std::make_shared<compiler::Program>(program)) {}

  /// The simulated provider calls its custom operators with no stream, and with host memory.
  void enqueue(std::size_t first, std::size_t end, const compiler::Addresses& addresses,
               StreamHandle stream) const override {
    for (std::size_t at = first; at < end; ++at) {
      const auto kernel = [&device = device_, weak = std::weak_ptr(program_), addresses, at,
                           is_last = at + 1 == end] {
        const auto program = weak.lock();
        ASSERT_TRUE(program) << "A graph outlived its kernels.";
        run(device, *program, addresses, at, is_last);
      };
      if (stream == nullptr) kernel();
      if (stream != nullptr) device_.run_kernel(stream, kernel);
    }
  }

 private:
  static void run(SimDevice& device, const compiler::Program& program,
                  const compiler::Addresses& addresses, std::size_t at, bool is_last) {
    const auto resolve = [&](void* address, std::size_t bytes) -> void* {
      return device.resolve_any(address, bytes);
    };
    const auto find = [&](compiler::TensorId id) {
      return resolve(addresses.tensors[id], program.is_in_port_table(id)
                                                ? program.requests * sizeof(compiler::PortEntry)
                                                : program[id].bytes());
    };
    const Memory memory{find, resolve};
    interpret(program, program.kernels[at], memory);
    if (!is_last || program.writes_constant(program.kernels[at])) return;
    if (device.program_time.count() > 0) device.let_time_pass(device.program_time);
    for (const compiler::TensorId id : program.kernels[at].writes()) {
      if (program[id].role != compiler::Role::port || program[id].dtype != DType::float32) continue;
      if (device.compiled_error != 0)
        *static_cast<float*>(Elements(program, id, memory).at(0)) += device.compiled_error;
    }
  }

  SimDevice& device_;
  std::shared_ptr<const compiler::Program> program_;
};

class SimBackend final : public compiler::Backend {
 public:
  explicit SimBackend(SimDevice& device) : device_(device) {}

  compiler::Target target() const override { return {}; }

  std::unique_ptr<compiler::Code> build(const compiler::Program& program,
                                        const compiler::BuildContext& context) const override {
    if (device_.before_build) device_.before_build(context.stop);
    // Every program that a test compiles must also give CUDA source.
    const compiler::CudaCode generated(program, 1);
    auto code = std::make_unique<SimCode>(device_, program);
    const Stream stream(device_);
    for (std::size_t at = 0; at < program.kernels.size(); ++at) {
      if (program.writes_constant(program.kernels[at]))
        code->enqueue(at, at + 1, context.addresses, stream.handle());
    }
    stream.synchronize();
    return code;
  }

 private:
  SimDevice& device_;
};

}  // namespace

std::shared_ptr<const compiler::Backend> sim_backend(SimDevice& device) {
  return std::make_shared<SimBackend>(device);
}

}  // namespace ortlane::testing
