/* Runs a manifest's cases through the C API. Usage: run FOLDER MANIFEST DEVICE */

#include <ortlane/ortlane.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { MAX_WORD = 256, MAX_ITEMS = 16 };

typedef struct {
  char text[MAX_WORD];
} Word;

static FILE* manifest;
static Word current_case;

static void expect(bool condition, const char* otherwise) {
  if (condition) return;
  fprintf(stderr, "%s: %s\n", current_case.text, otherwise);
  exit(1); /* NOLINT(concurrency-mt-unsafe) */
}

static void check(ortlane_error* error) { expect(!error, ortlane_error_message(error)); }
static bool is(Word word, const char* text) { return strcmp(word.text, text) == 0; }

/* Empty at the end of the file. */
static Word read_word(void) {
  Word word;
  if (fscanf(manifest, "%255s", word.text) != 1) word.text[0] = '\0';
  return word;
}

static size_t read_number(size_t most) {
  const Word word = read_word();
  const size_t number = strtoul(word.text, NULL, 10);
  expect(number <= most, "a count is too large for this runner");
  return number;
}

/* Reads one word of data, and returns its size. */
static size_t read_bytes(unsigned char* bytes, size_t room) {
  char digits[3] = "";
  size_t size = 0;
  expect(fscanf(manifest, " %1[x]", digits) == 1, "data is missing");
  while (fscanf(manifest, "%2[0-9a-f]", digits) == 1) {
    expect(size < room, "there is too much data");
    bytes[size++] = (unsigned char)strtoul(digits, NULL, 16);
  }
  return size;
}

static ortlane_value_info describe(const ortlane_value* value) {
  ortlane_value_info info;
  check(ortlane_value_describe(value, &info));
  return info;
}

static ortlane_value* read_tensor(void) {
  const Word name = read_word();
  const ortlane_dtype dtype = ortlane_dtype_parse(name.text);
  int64_t shape[MAX_ITEMS];
  const size_t rank = read_number(MAX_ITEMS);
  size_t size = 1;
  for (size_t axis = 0; axis < rank; ++axis) {
    shape[axis] = (int64_t)read_number(INT32_MAX);
    size *= (size_t)shape[axis];
  }

  ortlane_value* tensor;
  if (dtype != ORTLANE_STRING) {
    check(ortlane_tensor_empty(dtype, shape, rank, &tensor));
    const ortlane_value_info info = describe(tensor);
    expect(read_bytes(info.data, info.size_bytes) == info.size_bytes, "there is too little data");
    return tensor;
  }
  Word texts[MAX_ITEMS];
  ortlane_string strings[MAX_ITEMS];
  expect(size <= MAX_ITEMS, "there are too many strings for this runner");
  for (size_t i = 0; i < size; ++i) {
    strings[i].data = texts[i].text;
    strings[i].size = read_bytes((unsigned char*)texts[i].text, MAX_WORD);
  }
  check(ortlane_tensor_copy(strings, dtype, shape, rank, &tensor));
  return tensor;
}

static ortlane_value* read_value(void) {
  const Word kind = read_word();
  if (is(kind, "tensor")) return read_tensor();
  ortlane_value* parts[MAX_ITEMS];
  const size_t count = is(kind, "sequence") ? read_number(MAX_ITEMS) : is(kind, "map") ? 2 : 0;
  for (size_t i = 0; i < count; ++i) parts[i] = read_value();
  ortlane_value* value;
  if (is(kind, "sequence")) {
    check(ortlane_value_new_sequence((const ortlane_value* const*)parts, count, &value));
  } else if (is(kind, "map")) {
    check(ortlane_value_new_map(parts[0], parts[1], &value));
  } else {
    expect(is(kind, "none"), "a value's kind is unknown");
    check(ortlane_value_new_none(&value));
  }
  for (size_t i = 0; i < count; ++i) ortlane_value_free(parts[i]);
  return value;
}

static bool same_bytes(const void* got, const void* wanted, size_t size) {
  return size == 0 || memcmp(got, wanted, size) == 0;
}

static double magnitude(double value) { return value < 0 ? -value : value; }

static void compare_tensors(ortlane_value_info got, ortlane_value_info wanted, double tolerance) {
  expect(got.dtype == wanted.dtype, "a type differs");
  expect(got.rank == wanted.rank && same_bytes(got.shape, wanted.shape, got.rank * sizeof(int64_t)),
         "a shape differs");
  if (got.dtype == ORTLANE_STRING) {
    const ortlane_string *a = got.data, *b = wanted.data;
    for (size_t i = 0; i < got.size; ++i) {
      expect(a[i].size == b[i].size && same_bytes(a[i].data, b[i].data, a[i].size),
             "a string differs");
    }
  } else if (got.dtype == ORTLANE_FLOAT32 && tolerance > 0) {
    const float *a = got.data, *b = wanted.data;
    for (size_t i = 0; i < got.size; ++i) {
      expect(magnitude(a[i] - b[i]) <= tolerance * (1 + magnitude(b[i])), "a number differs");
    }
  } else {
    expect(same_bytes(got.data, wanted.data, got.size_bytes), "the bytes differ");
  }
}

/* An item of a sequence; or of a map, the keys and then the values. */
static ortlane_value* part(const ortlane_value* whole, size_t index) {
  ortlane_value* found;
  if (describe(whole).kind == ORTLANE_KIND_SEQUENCE) {
    check(ortlane_value_item(whole, index, &found));
  } else {
    check((index == 0 ? ortlane_value_map_keys : ortlane_value_map_values)(whole, &found));
  }
  return found;
}

static void compare(const ortlane_value* got, const ortlane_value* wanted, double tolerance) {
  const ortlane_value_info a = describe(got), b = describe(wanted);
  expect(a.kind == b.kind && a.size == b.size, "a kind or size differs");
  if (a.kind == ORTLANE_KIND_TENSOR) {
    compare_tensors(a, b, tolerance);
    return;
  }
  for (size_t i = 0; i < (a.kind == ORTLANE_KIND_MAP ? 2 : a.size); ++i) {
    ortlane_value *got_part = part(got, i), *wanted_part = part(wanted, i);
    compare(got_part, wanted_part, tolerance);
    ortlane_value_free(got_part);
    ortlane_value_free(wanted_part);
  }
}

/* Reads the options, and leaves the word after them in `next`. */
static ortlane_model* load(const char* path, const char* device, Word* next) {
  ortlane_options* options;
  check(ortlane_options_new(&options));
  check(ortlane_options_set(options, "device", device));
  for (*next = read_word(); is(*next, "option") || is(*next, "entry"); *next = read_word()) {
    const Word name = read_word();
    const Word second = read_word();
    if (is(*next, "option")) {
      check(ortlane_options_set(options, name.text, second.text));
    } else {
      const Word text = read_word();
      check(ortlane_options_set_entry(options, name.text, second.text, text.text));
    }
  }
  ortlane_model* model;
  check(ortlane_model_load(path, options, &model));
  ortlane_options_free(options);
  return model;
}

/* Tensors go in as views, which is how most callers pass them. */
static ortlane_input as_input(const char* name, const ortlane_value* value) {
  const ortlane_value_info info = describe(value);
  if (info.kind != ORTLANE_KIND_TENSOR) return (ortlane_input){.name = name, .value = value};
  return (ortlane_input){.name = name,
                         .data = info.data,
                         .size_bytes = info.size_bytes,
                         .shape = info.shape,
                         .rank = info.rank,
                         .dtype = info.dtype};
}

static void run_case(const char* folder, const char* device) {
  current_case = read_word();
  const Word file = read_word();
  const Word tolerance = read_word();
  char path[4096];
  snprintf(path, sizeof path, "%s/%s", folder, file.text);
  Word word;
  ortlane_model* model = load(path, device, &word);

  Word names[MAX_ITEMS];
  ortlane_value* values[MAX_ITEMS];
  ortlane_input inputs[MAX_ITEMS];
  size_t count = 0;
  for (; is(word, "input") && count < MAX_ITEMS; word = read_word(), ++count) {
    names[count] = read_word();
    values[count] = read_value();
    inputs[count] = as_input(names[count].text, values[count]);
  }
  ortlane_outputs* results[2];
  ortlane_future* future;
  check(ortlane_model_run(model, inputs, count, NULL, &results[0]));
  check(ortlane_model_submit(model, inputs, count, NULL, &future));
  for (size_t i = 0; i < count; ++i) ortlane_value_free(values[i]);
  check(ortlane_future_get(future, &results[1]));
  ortlane_future_free(future);
  ortlane_model_free(model);

  for (count = 0; is(word, "output"); word = read_word(), ++count) {
    const Word name = read_word();
    ortlane_value* wanted = read_value();
    for (int way = 0; way < 2; ++way) {
      const ortlane_outputs* got = results[way];
      expect(count < got->count && is(name, got->items[count].name), "an output is missing");
      compare(got->items[count].value, wanted, strtod(tolerance.text, NULL));
    }
    ortlane_value_free(wanted);
  }
  expect(is(word, "end") && count == results[0]->count, "there are too many outputs");
  for (int way = 0; way < 2; ++way) ortlane_outputs_free(results[way]);
}

int main(int argc, char** argv) {
  if (argc != 4) return 2;
  char path[4096];
  snprintf(path, sizeof path, "%s/%s", argv[1], argv[2]);
  manifest = fopen(path, "r");
  expect(manifest != NULL, "the manifest cannot be read");
  expect(is(read_word(), "ortlane-vectors") && is(read_word(), "1"), "the format is unknown");
  int cases = 0;
  for (; is(read_word(), "case"); ++cases) run_case(argv[1], argv[3]);
  printf("%d cases match\n", cases);
  return fclose(manifest);
}
