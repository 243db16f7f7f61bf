// What can only be seen from outside a process: how it starts, forks and exits.
// Usage: scenarios NAME MODEL DEVICE. It prints nothing unless something is wrong.

#include <dlfcn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cstdlib>
#include <functional>
#include <iostream>
#include <map>
#include <optional>
#include <ortlane/ortlane.hpp>
#include <thread>
#include <vector>

namespace {

using ortlane::Model;

std::string model_file;
std::string device;
// Constructed before ONNX Runtime and CUDA are loaded, and so destroyed after them.
std::optional<Model> static_model;
std::vector<ortlane::Outputs> static_results;

void expect(bool condition, const char* what) {
  if (!condition) throw std::runtime_error(std::string("Expected that ") + what);
}

Model load() { return Model::load(model_file, {.device = device}); }

ortlane::Inputs filled_with(float value) {
  const auto x = ortlane::Tensor::empty(ortlane::DType::float32, {1, 100'000});
  for (float& element : x.values<float>()) element = value;
  return {{"x", x}};
}

bool answers(const ortlane::Outputs& results, float value) {
  return results["y"].to_host().values<float>().back() == 2 * value + 1;
}

void run_until_replayed(const Model& model) {
  for (const float value : {1.0F, 2.0F, 3.0F, 4.0F}) {
    expect(answers(model.run(filled_with(value)), value), "the answer is right");
  }
}

void exit_with_statics() {
  run_until_replayed(static_model.emplace(load()));
  static_results.push_back(static_model->run(filled_with(1)));
  static_results.push_back(static_model->run(filled_with(2), {.keep_on_device = true}));
}

void exit_with_work_queued() {
  const Model& model = static_model.emplace(load());
  for (int call = 0; call < 200; ++call) model.submit(filled_with(1));
}

void exit_from_another_thread() {
  exit_with_work_queued();
  std::thread([] { std::exit(0); }).join();  // NOLINT(concurrency-mt-unsafe)
}

void fork_after_load() {
  const Model& model = static_model.emplace(load());
  run_until_replayed(model);
  const ortlane::Outputs earlier = model.submit(filled_with(5)).get();
  const pid_t child = fork();
  if (child == 0) {
    expect(answers(earlier, 5), "the child can read an earlier result");
    try {
      model.run(filled_with(1));
    } catch (const ortlane::Error& error) {
      expect(std::string(error.what()).find("fork") != std::string::npos, "the error says why");
      return;
    }
    expect(false, "the child is refused");
  }
  int status = 0;
  expect(waitpid(child, &status, 0) == child && status == 0, "the child exits cleanly");
  run_until_replayed(model);
}

/// The test starts this with a bad ORTLANE_RUNTIME.
void retry_after_missing_runtime() {
  try {
    load();
  } catch (const ortlane::Error& error) {
    expect(error.code() == ortlane::ErrorCode::unavailable, "the runtime is unavailable");
    setenv("ORTLANE_RUNTIME", std::getenv("GOOD_RUNTIME"), 1);  // NOLINT(concurrency-mt-unsafe)
    return run_until_replayed(load());
  }
  expect(false, "the first load fails");
}

void leave_cuda_context_alone() {
  run_until_replayed(load());
  void* driver = dlopen("libcuda.so.1", RTLD_LAZY | RTLD_NOLOAD);
  expect(driver != nullptr, "the driver is loaded");
  const auto get_current = reinterpret_cast<int (*)(void**)>(dlsym(driver, "cuCtxGetCurrent"));
  const auto create =
      reinterpret_cast<int (*)(void**, unsigned, int)>(dlsym(driver, "cuCtxCreate_v2"));
  void* current = nullptr;
  expect(get_current(&current) == 0 && current == nullptr, "the thread still has no context");
  void* own = nullptr;
  expect(create(&own, 0, 0) == 0, "a context can be made");
  run_until_replayed(load());
  expect(get_current(&current) == 0 && current == own, "the thread's own context is current");
}

}  // namespace

int main(int argc, char** argv) try {
  const std::map<std::string, std::function<void()>> scenarios{
      {"exit_with_statics", exit_with_statics},
      {"exit_with_work_queued", exit_with_work_queued},
      {"exit_from_another_thread", exit_from_another_thread},
      {"fork_after_load", fork_after_load},
      {"retry_after_missing_runtime", retry_after_missing_runtime},
      {"leave_cuda_context_alone", leave_cuda_context_alone}};
  if (argc != 4) return 2;
  model_file = argv[2];
  device = argv[3];
  scenarios.at(argv[1])();
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
