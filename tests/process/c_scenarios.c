/* How a C program starts and exits. Usage: c_scenarios NAME MODEL DEVICE [RUNTIME]
 * It prints nothing unless something is wrong. */

#include <pthread.h>
#include <semaphore.h>
#include <signal.h>
#include <string.h>
#include <unistd.h>

#include "check.h"

static ortlane_model* model;
static ortlane_outputs* results;
static ortlane_future* last_future;

static float x[100000] = {3};
static const int64_t shape[] = {1, sizeof x / sizeof *x};
static const ortlane_input input = {
    .name = "x", .data = x, .dtype = ORTLANE_FLOAT32, .shape = shape, .rank = 2};

static void load_and_run(const char* path, const char* device) {
  ortlane_options* options;
  check(ortlane_options_new(&options));
  check(ortlane_options_set(options, "device", device));
  check(ortlane_model_load(path, options, &model));
  ortlane_options_free(options);
  check(ortlane_model_run(model, &input, 1, NULL, &results));
}

/* Registered before ONNX Runtime and CUDA are loaded, so it runs after they have shut down. */
static void clean_up(void) {
  if (results && *(const float*)results->items[0].info.data != 7) puts("The answer is wrong.");
  ortlane_error_free(ortlane_model_run(model, &input, 1, NULL, NULL));
  ortlane_error_free(ortlane_future_get(last_future, NULL));
  ortlane_model_free(model);
  ortlane_future_free(last_future);
  ortlane_outputs_free(results);
}

static void queue_work(void) {
  const ortlane_run_options options = {.size = sizeof options, .keep_on_device = true};
  for (int call = 0; call < 50; ++call) {
    ortlane_future_free(last_future);
    check(ortlane_model_submit(model, &input, 1, &options, &last_future));
  }
}

static pthread_t caller;
static sem_t calling, statics_destroyed;

/* Stands for the static objects that a GPU's libraries construct in their first run. */
static void destroy_statics(void) {
  sem_post(&statics_destroyed);
  pthread_join(caller, NULL);
}

static void* call_until_refused(void* arguments) {
  char** argv = (char**)arguments;
  ortlane_error* error = NULL;
  check(ortlane_wait_at_exit(INT64_C(60000000000)));
  load_and_run(argv[2], argv[3]);
  expect(atexit(destroy_statics) == 0, "There is no room for an exit handler.");
  sem_post(&calling);
  for (bool late = false; !late && !error;) {
    late = sem_trywait(&statics_destroyed) == 0;
    error = ortlane_model_run(model, &input, 1, NULL, NULL);
  }
  if (ortlane_error_code(error) != ORTLANE_CLOSED) puts("A call outlived the static objects.");
  ortlane_error_free(error);
  return NULL;
}

/* The main thread never calls the library. */
static int return_while_a_thread_calls(char** argv) {
  sem_init(&calling, 0, 0);
  sem_init(&statics_destroyed, 0, 0);
  return pthread_create(&caller, NULL, call_until_refused, (void*)argv) || sem_wait(&calling);
}

static void expect_unavailable(ortlane_error* error) {
  expect(ortlane_error_code(error) == ORTLANE_UNAVAILABLE, "The runtime should be unavailable.");
  ortlane_error_free(error);
}

/* The test starts this with a bad ORTLANE_RUNTIME. */
static void choose_runtime(const char* library) {
  const ortlane_runtime_info* runtime;
  expect_unavailable(ortlane_runtime_describe(&runtime));
  expect_unavailable(ortlane_use_runtime_library("/no/such/libonnxruntime.so"));
  expect_unavailable(ortlane_use_runtime_library("libm.so.6"));
  check(ortlane_use_runtime_library(library));
  check(ortlane_use_runtime_library(library));
  check(ortlane_runtime_describe(&runtime));
  expect(strcmp(runtime->path, library) == 0, "Another runtime is in use.");
}

static bool only_the_defaults(void* context, const char* candidate, uint64_t done, uint64_t total) {
  (void)context;
  return done < total && strcmp(candidate, "defaults") == 0;
}

/* A daemon leaves its folder, and lets the system collect its children. */
static void tune_as_a_daemon(void) {
  ortlane_tuning* tuning;
  expect(chdir("/") == 0 && signal(SIGCHLD, SIG_IGN) != SIG_ERR, "It could not become a daemon.");
  check(ortlane_model_tune(model, &input, 1, 0, only_the_defaults, NULL, &tuning));
  expect(strstr(ortlane_tuning_text(tuning), " defaults\n") != NULL, ortlane_tuning_text(tuning));
  ortlane_tuning_free(tuning);
}

int main(int argc, char** argv) {
  if (argc < 4 || atexit(clean_up) != 0) return 2;
  if (strcmp(argv[1], "return_while_a_thread_calls") == 0) return return_while_a_thread_calls(argv);
  if (strcmp(argv[1], "choose_runtime") == 0) choose_runtime(argv[4]);
  load_and_run(argv[2], argv[3]);
  if (strcmp(argv[1], "exit_with_work_queued") == 0) queue_work();
  if (strcmp(argv[1], "tune_as_a_daemon") == 0) tune_as_a_daemon();
}
