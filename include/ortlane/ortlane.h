/* ortlane's C API, which the Java and Rust packages wrap. docs/c.md is the guide.
 *
 * Errors. A call that can fail returns NULL on success, and otherwise an error that the caller
 * frees. A failed call sets a handle that it would have made to NULL. A NULL argument is an
 * `ORTLANE_INVALID_ARGUMENT`, except for options, for callbacks said to be optional, and for an
 * array whose count is 0.
 *
 * Ownership. What arrives through a `T** out` is the caller's, to pass to T's `_free`, which
 * accepts NULL. What arrives through a `const T**` is borrowed. Handles keep alive what they need,
 * so any order of freeing is safe. Arguments are read before a call returns, unless it says not.
 *
 * Threads. Any thread may call anything, on one handle at once too. The exceptions are changing an
 * `ortlane_options` and freeing a handle, which need that handle to themselves. A callback must
 * return: no exception and no `longjmp` may leave it.
 *
 * Text is UTF-8 and ends in NUL, paths included. Only the elements of a string tensor carry their
 * length instead.
 *
 * Stability. Functions and constants keep their meaning, and structs their layout. Only a struct
 * that starts with its `size`, or that the library alone makes and hands out one at a time, grows
 * at its end. Start every struct as zeros, which are its defaults. */

#ifndef ORTLANE_ORTLANE_H
#define ORTLANE_ORTLANE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif
#ifndef _WIN32
#pragma GCC visibility push(default)
#endif

typedef struct ortlane_error ortlane_error;
typedef struct ortlane_options ortlane_options;
typedef struct ortlane_model ortlane_model;
typedef struct ortlane_value ortlane_value;
typedef struct ortlane_cancel_token ortlane_cancel_token;
typedef struct ortlane_future ortlane_future;
typedef struct ortlane_completions ortlane_completions;
typedef struct ortlane_slot ortlane_slot;
typedef struct ortlane_sequence ortlane_sequence;
typedef struct ortlane_mark ortlane_mark;
typedef struct ortlane_tuning ortlane_tuning;

/* Tells an owner that the library has let go of something. It is called exactly once, on any
 * thread, even when the call that it was given to fails. */
typedef void (*ortlane_release_callback)(void* owner);

/* ---- Errors ---- */

typedef int32_t ortlane_code;
enum {
  ORTLANE_OK = 0,
  ORTLANE_INVALID_ARGUMENT = 1,
  ORTLANE_INVALID_MODEL = 2,
  ORTLANE_UNAVAILABLE = 3, /* A library or device is missing. */
  ORTLANE_UNSUPPORTED = 4,
  ORTLANE_OUT_OF_MEMORY = 5,
  ORTLANE_QUEUE_FULL = 6,
  ORTLANE_TIMEOUT = 7,
  ORTLANE_CANCELLED = 8,
  ORTLANE_CLOSED = 9,
  ORTLANE_DEVICE_LOST = 10, /* Only a new process can use the GPU again. */
  ORTLANE_RUNTIME = 11      /* ONNX Runtime or the driver failed this request. */
};

/* `ORTLANE_OK` for NULL. */
ortlane_code ortlane_error_code(const ortlane_error* error);
/* Lasts as long as the error. Empty for NULL. */
const char* ortlane_error_message(const ortlane_error* error);
/* The `OrtErrorCode` behind the error, or 0 when it did not come from ONNX Runtime. */
int32_t ortlane_error_ort_status(const ortlane_error* error);
void ortlane_error_free(ortlane_error* error);
/* Static text, such as "queue_full". NULL for a number that is no code. */
const char* ortlane_code_name(ortlane_code code);

/* ---- The library and ONNX Runtime ---- */

/* Goes up with each release that adds to this header. */
#define ORTLANE_ABI_VERSION 2
/* The `ORTLANE_ABI_VERSION` of the library that is loaded. */
int32_t ortlane_abi_version(void);
/* Static text, such as "0.1.0". */
const char* ortlane_version(void);

typedef struct ortlane_runtime_info {
  const char* version;
  const char* path;
  bool has_cuda; /* This build has the CUDA provider. There may still be no GPU. */
} ortlane_runtime_info;

/* The process's copy of ONNX Runtime, which this searches for and loads if there is none yet.
 * After `ORTLANE_UNAVAILABLE` one may still be chosen below. The result lasts for ever. */
ortlane_error* ortlane_runtime_describe(const ortlane_runtime_info** out);
/* Uses ONNX Runtime's library at `path`, whose provider libraries lie beside it. Fails as
 * `ORTLANE_UNSUPPORTED` if another copy is in use already. */
ortlane_error* ortlane_use_runtime_library(const char* path);
/* The same for the copy that the program links: pass `OrtGetApiBase()`. */
ortlane_error* ortlane_use_runtime(const void* api_base);
/* Adds a Python `site-packages` folder to search first for ONNX Runtime and NVIDIA's libraries. */
ortlane_error* ortlane_add_package_folder(const char* folder);
/* For a program that exits while its other threads may be calling. `exit` then waits up to
 * `time_ns` for their calls, and fails their later ones as `ORTLANE_CLOSED`. On the main thread it
 * waits before it destroys any static object, provided that this thread has loaded the library or
 * made this call. Otherwise it may first destroy those that are newer than this call, which a load
 * or a GPU's first run constructs. */
ortlane_error* ortlane_wait_at_exit(int64_t time_ns);

/* ---- The log: one for the process. See docs/observing.md ---- */

typedef int32_t ortlane_log_level;
enum {
  ORTLANE_LOG_DEBUG = 0,
  ORTLANE_LOG_INFO = 1,
  ORTLANE_LOG_WARNING = 2,
  ORTLANE_LOG_ERROR = 3
};

typedef struct ortlane_log_record {
  const char* source;  /* "ortlane" or "onnxruntime". */
  const char* message; /* One line, with control characters escaped. */
  ortlane_log_level level;
} ortlane_log_record;

/* Any thread may call it, several at once and with locks held, so it must not call ortlane. */
typedef void (*ortlane_log_callback)(void* context, const ortlane_log_record* record);
/* Sends messages from level `least` up to `callback`, instead of where they went. The optional
 * `release` gets `context` once the callback has been replaced and has returned. */
ortlane_error* ortlane_log_to_callback(ortlane_log_level least, ortlane_log_callback callback,
                                       ortlane_release_callback release, void* context);
/* Sends them to a queue of 4096 instead, for a language that foreign threads must not enter. */
ortlane_error* ortlane_log_to_queue(ortlane_log_level least);
/* As at the start. */
void ortlane_log_to_nowhere(void);
/* The queue's oldest record, which the caller frees. NULL if there is none. */
ortlane_log_record* ortlane_log_take(void);
void ortlane_log_record_free(ortlane_log_record* record);

/* ---- Element types ---- */

/* Numbered as in ONNX's `TensorProto.DataType`. */
typedef int32_t ortlane_dtype;
enum {
  ORTLANE_UNDEFINED = 0,
  ORTLANE_FLOAT32 = 1,
  ORTLANE_UINT8 = 2,
  ORTLANE_INT8 = 3,
  ORTLANE_UINT16 = 4,
  ORTLANE_INT16 = 5,
  ORTLANE_INT32 = 6,
  ORTLANE_INT64 = 7,
  ORTLANE_STRING = 8, /* Elements are `ortlane_string`s, on the host, and never written to. */
  ORTLANE_BOOL = 9,   /* One byte each, 0 or 1. */
  ORTLANE_FLOAT16 = 10,
  ORTLANE_FLOAT64 = 11,
  ORTLANE_UINT32 = 12,
  ORTLANE_UINT64 = 13,
  ORTLANE_COMPLEX64 = 14,
  ORTLANE_COMPLEX128 = 15,
  ORTLANE_BFLOAT16 = 16,
  ORTLANE_FLOAT8_E4M3FN = 17,
  ORTLANE_FLOAT8_E4M3FNUZ = 18,
  ORTLANE_FLOAT8_E5M2 = 19,
  ORTLANE_FLOAT8_E5M2FNUZ = 20,
  ORTLANE_UINT4 = 21, /* Types below 8 bits are packed, the first element in the lowest bits. */
  ORTLANE_INT4 = 22,
  ORTLANE_FLOAT4_E2M1FN = 23,
  ORTLANE_FLOAT8_E8M0FNU = 24,
  ORTLANE_UINT2 = 25,
  ORTLANE_INT2 = 26
};

/* It may hold NULs. Those that the library hands out are followed by one too. */
typedef struct ortlane_string {
  const char* data;
  size_t size;
} ortlane_string;

/* Static text, as NumPy or ml_dtypes has it: "float32", "bool". NULL for what is no type. */
const char* ortlane_dtype_name(ortlane_dtype dtype);
/* `ORTLANE_UNDEFINED` for what is no type's name. */
ortlane_dtype ortlane_dtype_parse(const char* name);
/* Of one element, which for a string is an `ortlane_string`. 0 for what is no type. */
size_t ortlane_dtype_bits(ortlane_dtype dtype);

uint16_t ortlane_float16_from_float(float value);
float ortlane_float16_to_float(uint16_t bits);
uint16_t ortlane_bfloat16_from_float(float value);
float ortlane_bfloat16_to_float(uint16_t bits);

/* ---- Values: tensors, and ONNX's sequences, maps and empty optionals ---- */

/* On DirectML and WebGPU, a tensor's data is the provider's handle of a buffer, and no address. */
enum { ORTLANE_CPU = 0, ORTLANE_CUDA = 1, ORTLANE_DML = 2, ORTLANE_WEBGPU = 3 };

/* Where memory is. Zeros are the host. */
typedef struct ortlane_location {
  int32_t kind; /* `ORTLANE_CPU` or the like. */
  int32_t index;
} ortlane_location;

typedef int32_t ortlane_kind;
enum {
  ORTLANE_KIND_NONE = 0, /* An empty optional. Any other optional is its content. */
  ORTLANE_KIND_TENSOR = 1,
  ORTLANE_KIND_SEQUENCE = 2,
  ORTLANE_KIND_MAP = 3
};

/* Only `kind` and `size` are set for what is not a tensor. Tensors are dense and row-major. */
typedef struct ortlane_value_info {
  ortlane_kind kind;
  ortlane_dtype dtype;
  ortlane_location location;
  void* data; /* May be NULL when the tensor is empty. */
  const int64_t* shape;
  size_t rank;
  size_t size; /* A tensor's elements, a sequence's items or a map's entries. */
  size_t size_bytes;
} ortlane_value_info;

/* The pointers in `out` last as long as this handle. */
ortlane_error* ortlane_value_describe(const ortlane_value* value, ortlane_value_info* out);
/* Another handle on the same memory. This is how a borrowed value is kept. */
ortlane_error* ortlane_value_share(const ortlane_value* value, ortlane_value** out);
void ortlane_value_free(ortlane_value* value);

/* Host memory, not initialised. Not for strings. */
ortlane_error* ortlane_tensor_empty(ortlane_dtype dtype, const int64_t* shape, size_t rank,
                                    ortlane_value** out);
/* A host copy of host memory. */
ortlane_error* ortlane_tensor_copy(const void* data, ortlane_dtype dtype, const int64_t* shape,
                                   size_t rank, ortlane_value** out);
/* The caller's writable memory, which must stay valid until `release(owner)`, or without that
 * optional callback, while the tensor is in use. Not for strings. */
ortlane_error* ortlane_tensor_wrap(void* data, ortlane_dtype dtype, const int64_t* shape,
                                   size_t rank, ortlane_location location,
                                   ortlane_release_callback release, void* owner,
                                   ortlane_value** out);
/* Makes `stream`, a `cudaStream_t`, wait until this device result is ready. Once the tensor is
 * released, its memory is reused only after the work then queued on `stream`, which must still
 * exist. The stream given to a run needs no such call. */
ortlane_error* ortlane_tensor_use_on(const ortlane_value* tensor, void* stream);
/* A device result, downloaded; or another handle on a host tensor. */
ortlane_error* ortlane_tensor_to_host(const ortlane_value* tensor, ortlane_value** out);

/* These share the memory of the values that they are given, or that they reach into. */
ortlane_error* ortlane_value_new_none(ortlane_value** out);
ortlane_error* ortlane_value_new_sequence(const ortlane_value* const* items, size_t count,
                                          ortlane_value** out);
/* `keys` and `values` are host tensors of one dimension and equal length. */
ortlane_error* ortlane_value_new_map(const ortlane_value* keys, const ortlane_value* values,
                                     ortlane_value** out);
ortlane_error* ortlane_value_item(const ortlane_value* sequence, size_t index, ortlane_value** out);
ortlane_error* ortlane_value_map_keys(const ortlane_value* map, ortlane_value** out);
ortlane_error* ortlane_value_map_values(const ortlane_value* map, ortlane_value** out);

/* ---- Options of a model ----
 *
 * They are set as text, so every option in docs/options.md is here:
 *
 *   set("device", "cuda:1")       set_entry("batch_axis", "h", "1")    (or "none")
 *   set("memory_limit", "2GiB")   set_entry("pad", "sequence_length", "32,64")
 *   set("max_batch", "64")        set_entry("pad_values", "input_ids", "1")
 *   set("max_delay", "2ms")       set_entry("preprocess", "planes", "bit_planes")
 *   set("buckets", "1,4,16")      set_entry("preprocess", "x", "image:mean=a,b,c:std=a,b,c:bgr=1")
 *                                 set_entry("state", "an_input", "the_output_that_feeds_it")
 *                                 set_entry("constants", "sr", "16000")
 *                                 set_entry("wires", "an_input", "the_output_that_feeds_it") */

ortlane_error* ortlane_options_new(ortlane_options** out);
void ortlane_options_free(ortlane_options* options);
/* A map takes "KEY=VALUE". It and a list gain entries with each call. */
ortlane_error* ortlane_options_set(ortlane_options* options, const char* name, const char* text);
/* One entry of a map, whose key may hold any character. */
ortlane_error* ortlane_options_set_entry(ortlane_options* options, const char* name,
                                         const char* key, const char* text);
/* An entry of `constants`, from a host tensor, whose memory the options share. */
ortlane_error* ortlane_options_set_constant(ortlane_options* options, const char* input,
                                            const ortlane_value* tensor);

/* `step` is "optimizing", "reading", "building" or "opening", and lasts for this call. The counts
 * are bytes while reading, engines while building, and else 0. False fails the load as
 * `ORTLANE_CANCELLED`. */
typedef bool (*ortlane_progress_callback)(void* context, const char* step, uint64_t done,
                                          uint64_t total);
/* The optional `progress` is called on the loading thread, until the load returns. */
ortlane_error* ortlane_options_set_progress(ortlane_options* options,
                                            ortlane_progress_callback progress, void* context);

typedef struct ortlane_option_info {
  const char* name;
  const char* placeholder;
  const char* help;
  bool repeats;
} ortlane_option_info;

/* Every option. The list lasts for ever. */
ortlane_error* ortlane_option_list(const ortlane_option_info** out, size_t* count);

/* ---- Models ---- */

/* Loads an `.onnx` or `.ort` file. */
ortlane_error* ortlane_model_load(const char* path, const ortlane_options* options,
                                  ortlane_model** out);
/* External data is looked for in the option `base_dir`. */
ortlane_error* ortlane_model_load_bytes(const void* bytes, size_t size,
                                        const ortlane_options* options, ortlane_model** out);
/* Models in a chain, whose values stay on the device between them. An input is fed by what `wires`
 * says, else by the latest earlier output of its name, else by the caller. The pipeline is a model
 * in every way. It shares its models' weights, and goes on working after they close. */
ortlane_error* ortlane_pipeline_new(const ortlane_model* const* models, size_t count,
                                    const ortlane_options* options, ortlane_model** out);
/* Waits for running requests, fails waiting and later ones as `ORTLANE_CLOSED`, and frees the
 * model's memory. Other threads may be calling. The handle stays valid, and so do results, ports,
 * stats and reports. It may be called again. */
ortlane_error* ortlane_model_close(const ortlane_model* model);
/* With the last of its slots and sequences, this closes the model, after its submitted requests
 * have finished. */
void ortlane_model_free(ortlane_model* model);

typedef struct ortlane_dimension {
  int64_t size;     /* -1 when the model leaves it open. */
  const char* name; /* May be empty. A hint only: models reuse one name for different sizes. */
} ortlane_dimension;

/* An input or output, as the model declares it. */
typedef struct ortlane_port {
  const char* name;
  const char* type;        /* In ONNX's notation, such as "seq(tensor(float))". */
  const char* description; /* Such as "float16 [batch,112,8,8]". */
  const ortlane_dimension* shape;
  size_t rank;
  ortlane_kind kind;       /* `ORTLANE_KIND_NONE` for sparse and opaque values. */
  ortlane_dtype dtype;     /* Of a tensor, of a sequence's tensors, or of a map's values. */
  ortlane_dtype key_dtype; /* Of a map, or of a sequence's maps. */
  bool has_shape;          /* False when the model does not state the rank. */
  bool optional;           /* Such an input may be left out. */
} ortlane_port;

typedef int32_t ortlane_port_role;
enum {
  ORTLANE_INPUTS = 0,
  ORTLANE_OUTPUTS = 1,
  ORTLANE_OVERRIDABLE_INITIALIZERS = 2,
  ORTLANE_INTERMEDIATES = 3 /* Of a pipeline: outputs that a call gets only by asking. */
};

typedef struct ortlane_metadata_entry {
  const char* key;
  const char* value;
} ortlane_metadata_entry;

typedef struct ortlane_metadata {
  const char* producer;
  const char* graph_name;
  const char* domain;
  const char* description;
  const char* graph_description;
  int64_t version;
  const ortlane_metadata_entry* custom;
  size_t custom_count;
  /* The length of each text above. A text is followed by a NUL, and may also hold some. */
  size_t producer_size;
  size_t graph_name_size;
  size_t domain_size;
  size_t description_size;
  size_t graph_description_size;
  const size_t* custom_key_sizes;
  const size_t* custom_value_sizes;
} ortlane_metadata;

/* Ports and metadata last as long as the model's handle. */
ortlane_error* ortlane_model_ports(const ortlane_model* model, ortlane_port_role role,
                                   const ortlane_port** out, size_t* count);
ortlane_error* ortlane_model_metadata(const ortlane_model* model, const ortlane_metadata** out);
ortlane_error* ortlane_model_device(const ortlane_model* model, ortlane_location* out);

/* ---- Running ---- */

/* A view of the caller's tensor; or with `value`, that value, and the fields between are unused. */
typedef struct ortlane_input {
  const char* name;
  const void* data;  /* May be NULL when the tensor is empty. */
  size_t size_bytes; /* Of `data`. Unless it is 0, it is checked against the type and shape. */
  const int64_t* shape;
  size_t rank;
  ortlane_dtype dtype;
  ortlane_location location;
  const ortlane_value* value;
} ortlane_input;

typedef struct ortlane_output {
  const char* name;
  const ortlane_value* value; /* Borrowed. It can be another call's input as it is. */
  ortlane_value_info info;
} ortlane_output;

/* The results of a call, in the order asked for. Only the library makes one. All that it points to
 * lasts until it is freed, whatever becomes of the model, and no later call overwrites it. */
typedef struct ortlane_outputs {
  const ortlane_output* items;
  size_t count;
} ortlane_outputs;

ortlane_error* ortlane_outputs_find(const ortlane_outputs* outputs, const char* name,
                                    const ortlane_output** out);
void ortlane_outputs_free(ortlane_outputs* outputs);

/* The caller's buffer for one output, of exactly that output's type and shape. Not for strings. */
typedef struct ortlane_destination {
  const char* name;
  const ortlane_value* tensor;
} ortlane_destination;

typedef int32_t ortlane_when_full;
enum {
  ORTLANE_WHEN_FULL_DEFAULT = 0, /* As the model's option says. */
  ORTLANE_WHEN_FULL_WAIT = 1,
  ORTLANE_WHEN_FULL_FAIL = 2,
  ORTLANE_WHEN_FULL_OVERFLOW = 3 /* Join the queue past its limit: for callers that cannot wait. */
};

/* The model's options of these names, for callers that wait for room in a way of their own. */
ortlane_error* ortlane_model_queue_limit(const ortlane_model* model, size_t* max_queue,
                                         ortlane_when_full* when_full);

/* A token cancels the calls whose options name it. They keep what they need of it, so it may be
 * freed while they run. */
ortlane_error* ortlane_cancel_token_new(ortlane_cancel_token** out);
/* Fails those calls as `ORTLANE_CANCELLED`, whether they wait, run, or come later. A node or a CUDA
 * graph that has been launched finishes first, so a call may still return its answer. The callbacks
 * of requests that were waiting run on this thread. Not for a signal handler. */
ortlane_error* ortlane_cancel_token_cancel(const ortlane_cancel_token* token);
ortlane_error* ortlane_cancel_token_cancelled(const ortlane_cancel_token* token, bool* out);
void ortlane_cancel_token_free(ortlane_cancel_token* token);

typedef struct ortlane_run_options {
  /* `sizeof(ortlane_run_options)`. The fields that a smaller struct lacks count as zeros, and
   * those that only a larger one has must be zeros. */
  size_t size;
  const char* const* outputs; /* None asks for all. */
  size_t output_count;
  const ortlane_destination* into;
  size_t into_count;
  bool keep_on_device; /* Leave tensor results on the model's device. */
  bool has_stream;
  bool has_timeout;
  ortlane_when_full when_full;
  /* With `has_stream`, device tensors are read and written in this `cudaStream_t`'s order. When
   * every result stays on the device, a run may then return before the GPU has finished. */
  void* stream;
  /* With `has_timeout`, how long the request may wait to start. It does not limit the run. */
  int64_t timeout_ns;
  /* Optional. Polled on the calling thread while it waits. True fails it as `ORTLANE_CANCELLED`. */
  bool (*interrupted)(void* context);
  void* interrupted_context;
  /* Optional. Called once the request and its future have let go of `stream` and `into`. */
  ortlane_release_callback release;
  void* owner;
  const ortlane_cancel_token* cancel; /* Optional. */
} ortlane_run_options;

/* Inputs have been read when this returns, unless a stream orders the reading. Here and in every
 * other run, `out` may be NULL, for a call whose results all go `into` buffers. */
ortlane_error* ortlane_model_run(const ortlane_model* model, const ortlane_input* inputs,
                                 size_t input_count, const ortlane_run_options* options,
                                 ortlane_outputs** out);
/* Copies the inputs, waits for room in the queue, and returns. Wrong inputs and a full queue fail
 * here; later failures reach the future. */
ortlane_error* ortlane_model_submit(const ortlane_model* model, const ortlane_input* inputs,
                                    size_t input_count, const ortlane_run_options* options,
                                    ortlane_future** out);
/* A host tensor of zeros, to reuse as an input or with `into`. For a GPU it is pinned. It may
 * outlive the model. Not for strings. */
ortlane_error* ortlane_model_buffer(const ortlane_model* model, ortlane_dtype dtype,
                                    const int64_t* shape, size_t rank, ortlane_value** out);

typedef struct ortlane_named_shape {
  const char* name;
  const int64_t* shape;
  size_t rank;
} ortlane_named_shape;

/* Prepares every lane for calls with these inputs' shapes and these options' outputs. */
ortlane_error* ortlane_model_warm_up(const ortlane_model* model, const ortlane_input* examples,
                                     size_t count, const ortlane_run_options* options);
/* The same, with generated values. An input whose declared shape is fixed may be left out. */
ortlane_error* ortlane_model_warm_up_shapes(const ortlane_model* model,
                                            const ortlane_named_shape* shapes, size_t count,
                                            const ortlane_run_options* options);

/* Times the settings that matter for inputs like these, each in a process of its own. The model and
 * its later loads take the fastest whose answers match. A `budget_ns` of 0 is a minute.
 * The optional `progress` is called on this thread, ten times a second, with the candidate as its
 * `step` and the counts of candidates. False ends the search, which keeps its best so far. */
ortlane_error* ortlane_model_tune(const ortlane_model* model, const ortlane_input* examples,
                                  size_t count, int64_t budget_ns,
                                  ortlane_progress_callback progress, void* context,
                                  ortlane_tuning** out);
/* The same, with generated values. */
ortlane_error* ortlane_model_tune_shapes(const ortlane_model* model,
                                         const ortlane_named_shape* shapes, size_t count,
                                         int64_t budget_ns, ortlane_progress_callback progress,
                                         void* context, ortlane_tuning** out);
/* What was tried and chosen. Both last as long as `tuning`, and are empty for NULL. */
const char* ortlane_tuning_text(const ortlane_tuning* tuning);
const char* ortlane_tuning_json(const ortlane_tuning* tuning);
void ortlane_tuning_free(ortlane_tuning* tuning);

/* Marks the work now queued on `stream`. Once it has passed, device tensors of earlier calls on
 * that stream may be freed. */
ortlane_error* ortlane_model_mark(const ortlane_model* model, void* stream, ortlane_mark** out);
ortlane_error* ortlane_mark_passed(const ortlane_mark* mark, bool* out);
void ortlane_mark_free(ortlane_mark* mark);

/* ---- Futures ---- */

/* Waits, then gives the request's error, or its results unless `out` is NULL. It may be called
 * again. */
ortlane_error* ortlane_future_get(const ortlane_future* future, ortlane_outputs** out);
ortlane_error* ortlane_future_done(const ortlane_future* future, bool* done);
ortlane_error* ortlane_future_wait_for(const ortlane_future* future, int64_t time_ns, bool* done);
/* Withdraws a request that has not started, which then fails as `ORTLANE_CANCELLED`. */
ortlane_error* ortlane_future_cancel(const ortlane_future* future, bool* cancelled);

/* `future` is borrowed for this call. It should not wait for other requests. */
typedef void (*ortlane_done_callback)(void* context, const ortlane_future* future);
/* Unless this fails, `callback` is called exactly once, even if the future has been freed: before
 * this returns if the request is done, else on the thread that finishes it. */
ortlane_error* ortlane_future_on_done(const ortlane_future* future, ortlane_done_callback callback,
                                      void* context);
/* Does not wait, and leaves the request running. */
void ortlane_future_free(ortlane_future* future);

/* A queue of finished requests, for callers that want no callback on the library's threads. */
ortlane_error* ortlane_completions_new(ortlane_completions** out);
/* Adds `tag` to `completions` once the request is done. Either handle may be freed before. */
ortlane_error* ortlane_future_notify(const ortlane_future* future,
                                     const ortlane_completions* completions, uint64_t tag);
/* Takes up to `capacity` tags, oldest first. It waits up to `time_ns` for the first, or for ever if
 * that is negative. */
ortlane_error* ortlane_completions_wait(const ortlane_completions* completions, int64_t time_ns,
                                        uint64_t* tags, size_t capacity, size_t* count);
void ortlane_completions_free(ortlane_completions* completions);

/* ---- Slots: input buffers that the caller fills in place, again and again ---- */

/* The buffers start as zeros. On a GPU they are pinned, so a run makes no host copy. An input whose
 * declared shape is fixed may be left out of `shapes`. Not for models that take strings. */
ortlane_error* ortlane_model_slot(const ortlane_model* model, const ortlane_named_shape* shapes,
                                  size_t count, ortlane_slot** out);
/* The buffers, in the model's order, to write through `info.data`. They last as long as the slot,
 * or as a shared handle on their `value`. */
ortlane_error* ortlane_slot_inputs(const ortlane_slot* slot, const ortlane_outputs** out);

enum { ORTLANE_ALL_ROWS = -1 };

/* Uses only `rows` on each input's batch axis, or else an open first one. A buffer in `into` may
 * then have more rows, and its first ones are the result. */
ortlane_error* ortlane_slot_run(const ortlane_slot* slot, int64_t rows,
                                const ortlane_run_options* options, ortlane_outputs** out);
/* The buffers must stay unchanged until the future is done. The slot may be freed before. */
ortlane_error* ortlane_slot_submit(const ortlane_slot* slot, int64_t rows,
                                   const ortlane_run_options* options, ortlane_future** out);
void ortlane_slot_free(ortlane_slot* slot);

/* ---- Sequences: one caller's recurrent state, kept on the device ---- */

/* Starts a sequence of a model that has the option `state`. State that `start` leaves out is zeros.
 * Its other inputs are copied to the device once, and feed every step. */
ortlane_error* ortlane_model_sequence(const ortlane_model* model, const ortlane_input* start,
                                      size_t count, ortlane_sequence** out);
/* One step of each of `sequences`, which get one row of the inputs each, in order. If it fails, no
 * sequence has stepped. */
ortlane_error* ortlane_model_run_sequences(const ortlane_model* model,
                                           const ortlane_sequence* const* sequences,
                                           size_t sequence_count, const ortlane_input* inputs,
                                           size_t input_count, const ortlane_run_options* options,
                                           ortlane_outputs** out);
/* One step. `inputs` leave out the state, and the results have it only if it is asked for. A step
 * that fails leaves the state as it was. Calls take effect in the order in which they were made. */
ortlane_error* ortlane_sequence_run(const ortlane_sequence* sequence, const ortlane_input* inputs,
                                    size_t input_count, const ortlane_run_options* options,
                                    ortlane_outputs** out);
ortlane_error* ortlane_sequence_submit(const ortlane_sequence* sequence,
                                       const ortlane_input* inputs, size_t input_count,
                                       const ortlane_run_options* options, ortlane_future** out);
/* A host copy of the state, named by the inputs that it feeds. */
ortlane_error* ortlane_sequence_state(const ortlane_sequence* sequence, ortlane_outputs** out);
/* A new sequence that starts where this one is now. */
ortlane_error* ortlane_sequence_fork(const ortlane_sequence* sequence, ortlane_sequence** out);
/* Goes back to the sequence's start, but for the parts of the state that `state` gives. */
ortlane_error* ortlane_sequence_reset(const ortlane_sequence* sequence, const ortlane_input* state,
                                      size_t count);
/* Waits for the submitted steps, and frees the state. The handle stays valid. */
ortlane_error* ortlane_sequence_close(const ortlane_sequence* sequence);
/* The sequence closes after its submitted steps have finished. */
void ortlane_sequence_free(ortlane_sequence* sequence);

/* ---- Stats, reports and memory ---- */

typedef struct ortlane_stat {
  const char* name; /* Static text, such as "bytes_downloaded". */
  uint64_t value;
} ortlane_stat;

/* Writes up to `capacity` stats of one moment, and sets `count` to how many there are. */
ortlane_error* ortlane_model_stats(const ortlane_model* model, ortlane_stat* stats, size_t capacity,
                                   size_t* count);
ortlane_error* ortlane_model_stat(const ortlane_model* model, const char* name, uint64_t* out);

typedef struct ortlane_histogram {
  const char* name;       /* It ends in its unit, as "compute_seconds" does. */
  const double* bounds;   /* Rising. Each is the largest value that its bucket takes. */
  const uint64_t* counts; /* One for each bound, and a last for larger values. */
  size_t bound_count;
  double sum;
} ortlane_histogram;

typedef struct ortlane_histograms {
  const ortlane_histogram* items;
  size_t count;
} ortlane_histograms;

/* How times, batches and memory have been distributed since the model was loaded. */
ortlane_error* ortlane_model_histograms(const ortlane_model* model, ortlane_histograms** out);
void ortlane_histograms_free(ortlane_histograms* histograms);

/* What the model runs on, and which paths it takes. Free it with `ortlane_text_free`. */
ortlane_error* ortlane_model_report_text(const ortlane_model* model, char** out);
ortlane_error* ortlane_model_report_json(const ortlane_model* model, char** out);
void ortlane_text_free(char* text);

enum { ORTLANE_TRIM_PLANS = 1 /* Drop the plans too. Shapes that come back get new ones. */ };

/* Gives back the memory that no weight, plan, running request or held result needs. */
ortlane_error* ortlane_model_trim(const ortlane_model* model, uint32_t flags);

#ifndef _WIN32
#pragma GCC visibility pop
#endif
#ifdef __cplusplus
}
#endif

#endif /* ORTLANE_ORTLANE_H */
