#include "compiler/executable.h"

#include <algorithm>
#include <cmath>
#include <random>

#include "compiler/port_table.h"

namespace ortlane::compiler {
namespace {

bool lies_on_device(const TensorInfo& tensor) {
  return tensor.data.dtype() != DType::undefined && !tensor.data.location().on_host();
}

}  // namespace

Executable::Executable(Program program, const Backend& backend, ConstantStore& constants,
                       BuildContext context)
    : program_(std::move(program)), budget_(context.budget) {
  place_tensors(drop_kernels_of_stored_constants(constants), context);
  code_ = backend.build(program_, context);
  for (const auto& [id, memory] : constants_) constants[program_[id].name] = memory;
  std::erase_if(constants, [](const auto& entry) { return entry.second.expired(); });
  find_regions();
}

/// Returns the constants that are still to be computed or uploaded.
std::set<TensorId> Executable::drop_kernels_of_stored_constants(const ConstantStore& constants) {
  std::set<TensorId> missing;
  for (auto kernel = program_.kernels.rbegin(); kernel != program_.kernels.rend(); ++kernel) {
    if (program_.writes_constant(*kernel) && !missing.contains(*kernel->writes().begin()))
      kernel->loops.clear();
    for (const TensorId id : kernel->reads()) {
      const TensorInfo& tensor = program_[id];
      if (tensor.role != Role::constant || lies_on_device(tensor)) continue;
      const auto stored = constants.find(tensor.name);
      if (auto memory = stored != constants.end() ? stored->second.lock() : nullptr) {
        constants_[id] = std::move(memory);
      } else {
        missing.insert(id);
      }
    }
  }
  std::erase_if(program_.kernels, [](const Kernel& kernel) { return kernel.loops.empty(); });
  return missing;
}

std::set<TensorId> Executable::tensors_read_by_runs() const {
  std::set<TensorId> read;
  for (const Kernel& kernel : program_.kernels) {
    if (!program_.writes_constant(kernel)) read.merge(kernel.reads());
  }
  return read;
}

/// The constants that runs read get one block. All else lies in the memory for trials.
void Executable::place_tensors(const std::set<TensorId>& missing, BuildContext& context) {
  const std::set<TensorId> read_by_runs = tensors_read_by_runs();
  const auto is_kept = [&](TensorId id) {
    return missing.contains(id) && read_by_runs.contains(id);
  };
  std::vector<std::size_t> offsets;
  std::size_t kept_bytes = 0;
  std::size_t trial_bytes = program_.workspace_bytes + round_up(program_.port_table_bytes);
  for (TensorId id = 0; id < std::ssize(program_.tensors); ++id) {
    std::size_t& end = is_kept(id) ? kept_bytes : trial_bytes;
    const bool needs_room = missing.contains(id) || program_[id].role == Role::port;
    // In trials, all requests have the same ports.
    const std::size_t bytes = program_[id].bytes() / (missing.contains(id) ? 1 : program_.requests);
    offsets.push_back(needs_room ? std::exchange(end, end + round_up(bytes)) : program_[id].offset);
  }
  const auto kept = kept_bytes > 0
                        ? std::make_shared<Block>(context.budget, MemoryKind::device, kept_bytes)
                        : nullptr;
  trial_memory_ =
      std::make_unique<Block>(context.budget, MemoryKind::device, trial_bytes + kAlignment);

  const Stream stream(context.budget->device());
  for (TensorId id = 0; id < std::ssize(program_.tensors); ++id) {
    const TensorInfo& tensor = program_[id];
    if (is_kept(id)) constants_[id] = {kept, kept->data() + offsets[id]};
    std::byte* address =
        constants_.contains(id) ? constants_[id].get() : trial_memory_->data() + offsets[id];
    if (lies_on_device(tensor)) address = static_cast<std::byte*>(tensor.data.data());
    if (missing.contains(id))
      stream.copy(Copy::upload, address, tensor.data.data(), tensor.data.size_bytes());
    context.addresses.tensors.push_back(address);
  }
  stream.synchronize();
  if (!program_.sizes.empty())
    use_trial_table(context.addresses, trial_memory_->data() + program_.workspace_bytes, stream);
}

/// Uploads a port table with the example's sizes, and replaces the ports' addresses by its entries.
void Executable::use_trial_table(Addresses& addresses, std::byte* table,
                                 const Stream& stream) const {
  PortTable entries(program_);
  for (std::int64_t request = 0; request < program_.requests; ++request)
    entries.add(request, program_.sizes.example(), true);
  for (TensorId id = 0; id < std::ssize(program_.tensors); ++id) {
    for (std::int64_t request = 0; program_.is_in_port_table(id) && request < program_.requests;
         ++request)
      entries.set(request, id, addresses.tensors[id], program_[id].size() / program_.requests);
    if (program_[id].role == Role::port) addresses.tensors[id] = table + program_[id].offset;
  }
  stream.copy(Copy::upload, table, entries.finish().data(), program_.port_table_bytes);
  stream.synchronize();
}

void Executable::find_regions() {
  for (std::size_t at = 0; at < program_.kernels.size(); ++at) {
    const Kernel& kernel = program_.kernels[at];
    if (kernel.is_runtime_node() || program_.writes_constant(kernel)) continue;
    if (regions_.empty() || regions_.back().end != at) regions_.push_back({at, at});
    Region& region = regions_.back();
    region.end = at + 1;
    const auto add_ports = [&](const std::set<TensorId>& tensors, std::vector<TensorId>& to) {
      std::ranges::copy_if(tensors, std::back_inserter(to), [&](TensorId id) {
        return program_[id].role == Role::port &&
               std::ranges::count(region.inputs, id) + std::ranges::count(region.outputs, id) == 0;
      });
    };
    add_ports(kernel.writes(), region.outputs);
    add_ports(kernel.reads(), region.inputs);
  }
}

int Executable::kernel_count() const {
  std::size_t count = 0;
  for (const Region& region : regions_) count += region.end - region.first;
  return static_cast<int>(count);
}

void Executable::enqueue(const Region& region, std::span<void* const> ports, void* workspace,
                         StreamHandle stream) const {
  auto* const base = static_cast<std::byte*>(workspace);
  Addresses addresses{{}, base + program_.workspace_bytes};
  for (const TensorInfo& tensor : program_.tensors) {
    addresses.tensors.push_back(lies_on_device(tensor) ? static_cast<std::byte*>(tensor.data.data())
                                                       : base + tensor.offset);
  }
  for (const auto& [id, memory] : constants_) addresses.tensors[id] = memory.get();
  auto port = ports.begin();
  for (const auto* ids : {&region.inputs, &region.outputs}) {
    for (const TensorId id : *ids) addresses.tensors[id] = static_cast<std::byte*>(*port++);
  }
  code_->enqueue(region.first, region.end, addresses, stream);
}

void Executable::with_perturbed_constants(double relative, unsigned seed,
                                          const std::function<void()>& action) {
  // Biases and scales. Changing those makes every later rounding fall differently.
  constexpr std::int64_t kMaxPerturbedElements = 16384;
  std::map<TensorId, std::size_t> offsets;
  std::size_t bytes = 0;
  for (const TensorId id : tensors_read_by_runs()) {
    const TensorInfo& tensor = program_[id];
    if (tensor.role != Role::constant || !is_float(tensor.dtype) ||
        tensor.size() > kMaxPerturbedElements)
      continue;
    offsets[id] = std::exchange(bytes, bytes + round_up(tensor.bytes()));
  }
  const auto block = std::make_shared<Block>(budget_, MemoryKind::device, bytes + kAlignment);
  const Stream stream(budget_->device());
  std::vector<std::byte> values(bytes);
  auto others = constants_;
  for (const auto& [id, offset] : offsets) {
    const void* from = constants_.contains(id) ? constants_[id].get() : program_[id].data.data();
    stream.copy(Copy::download, &values[offset], from, program_[id].bytes());
    others[id] = {block, block->data() + offset};
  }
  stream.synchronize();
  std::mt19937 random(seed);
  for (const auto& [id, offset] : offsets) {
    const DType dtype = program_[id].dtype;
    const double step = dtype == DType::float32   ? relative
                        : dtype == DType::float16 ? 0x1p-11
                                                  : 0x1p-8;
    for (std::int64_t at = 0; at < program_[id].size(); ++at) {
      const double value = read_element(dtype, &values[offset], at).real;
      // A whole number may be a flag or a count.
      if (value == std::trunc(value)) continue;
      write_element(dtype, &values[offset], at,
                    {static_cast<float>(value * (random() % 2 == 0 ? 1 + step : 1 - step))});
    }
  }
  stream.copy(Copy::upload, block->data(), values.data(), bytes);
  stream.synchronize();
  const auto exchange = [this](decltype(others)* with) { constants_.swap(*with); };
  exchange(&others);
  const std::unique_ptr<decltype(others), decltype(exchange)> restore(&others, exchange);
  action();
}

void Executable::release_unused() {
  trial_memory_.reset();
  code_->release_unused();
}

}  // namespace ortlane::compiler
