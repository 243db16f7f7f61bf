package ortlane;

import static ortlane.Nulls.noNulls;
import static ortlane.Nulls.notNull;

import java.nio.file.Path;
import java.time.Duration;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.HashMap;
import java.util.List;
import java.util.Locale;
import java.util.Map;
import java.util.concurrent.TimeUnit;
import java.util.stream.Collectors;

/** How a model is loaded. docs/options.md describes each option, and the load checks them. */
public final class Options {
  public static final Options DEFAULT = builder().build();

  // BEGIN generated choices: edit schema/, then run `make generate`.
  /** How float32 is computed. */
  public enum Precision {
    /** As ONNX Runtime: on CUDA, float32 products use TF32. */
    AUTO,
    /** Full float32. */
    FP32,
    /** Computes in float16, but for sensitive operators. The ports keep their types. */
    FP16
  }

  /** When a shape's CUDA graph is captured. */
  public enum Graphs {
    /** Once the shape has come back often enough, or in a warm-up. */
    AUTO,
    /** Only in a warm-up. */
    WARMED,
    /** At the shape's first call, which fails where that cannot be done. */
    REQUIRE,
    /** Never. */
    OFF
  }

  /** What max_batch does for a model that cannot be batched. */
  public enum WhenUnbatchable {
    /** Fails the load. */
    FAIL,
    /** Runs each call alone, and says why in the report's notices. */
    RUN_ALONE
  }

  /** ONNX Runtime's graph optimisation level. */
  public enum Optimization {
    /** Leaves the graph as it is. */
    NONE,
    /** Folds constants and removes redundant nodes. */
    BASIC,
    /** Also fuses nodes for the provider. */
    EXTENDED,
    /** Also changes layouts. */
    LAYOUT,
    /** Every optimisation. */
    ALL
  }

  /** Whether weights go to the GPU through NVIDIA's cuFile. */
  public enum DirectStorage {
    /** For files that are not in memory, where the nvidia-fs driver is loaded. */
    AUTO,
    /** Always. */
    ON,
    /** Never. */
    OFF
  }
  // END generated choices

  /** {@code key} is null unless the option is a map. */
  record Setting(String name, String key, String text) {}

  final List<Setting> settings;
  final Progress progress;
  private final Map<String, TensorView> constants;

  private Options(Builder builder) {
    settings = List.copyOf(builder.settings);
    constants = Map.copyOf(builder.constants);
    progress = builder.progress;
  }

  public static Builder builder() {
    return new Builder();
  }

  /** An {@code ortlane_options} without the progress callback, until the call is closed. */
  long encode(Call call) {
    Handle handle = new Handle("options", call.result(Function.OPTIONS_NEW), Function.OPTIONS_FREE);
    long options = call.hold(handle);
    handle.close();
    for (Setting setting : settings) {
      long name = call.text(setting.name());
      long text = call.text(setting.text());
      if (setting.key() == null) {
        call.invoke(Function.OPTIONS_SET, options, name, text);
      } else {
        call.invoke(Function.OPTIONS_SET_ENTRY, options, name, call.text(setting.key()), text);
      }
    }
    constants.forEach(
        (input, view) -> {
          try (Tensor copy = Tensor.copyOf(view)) {
            call.invoke(Function.OPTIONS_SET_CONSTANT, options, call.text(input), copy.hold(call));
          }
        });
    return options;
  }

  /** A method for a map or a list adds to it with each call. */
  public static final class Builder {
    private final List<Setting> settings = new ArrayList<>();
    private final Map<String, TensorView> constants = new HashMap<>();
    private Progress progress;

    private Builder() {}

    public Options build() {
      return new Options(this);
    }

    // BEGIN generated options: edit schema/, then run `make generate`.
    /**
     * Where the model runs: auto, cpu, cuda, cuda:N, dml or dml:N; a list of devices puts a replica
     * on each.
     */
    public Builder device(String device) {
      notNull(device, "device");
      return set("device", device);
    }

    /**
     * The execution provider: auto for the device's own, tensorrt, or another of ONNX Runtime's.
     */
    public Builder provider(String value) {
      notNull(value, "value");
      return set("provider", value);
    }

    /** A plugin that has the provider. */
    public Builder providerLibrary(Path path) {
      notNull(path, "path");
      return set("provider_library", path);
    }

    /** Options of ONNX Runtime's provider. */
    public Builder providerOption(String key, String value) {
      notNull(key, "key");
      notNull(value, "value");
      return put("provider_options", key, value);
    }

    /** How float32 is computed, which by default is with TF32 on CUDA. */
    public Builder precision(Precision value) {
      notNull(value, "value");
      return set("precision", value);
    }

    /** When CUDA graphs are captured. */
    public Builder graphs(Graphs value) {
      notNull(value, "value");
      return set("graphs", value);
    }

    /** How hard TensorRT searches, from 0 to 5. */
    public Builder builderLevel(int value) {
      return set("builder_level", value);
    }

    /** The sizes of a named dimension that TensorRT builds for, and the one to be fastest at. */
    public Builder range(String dimension, long min, long opt, long max) {
      notNull(dimension, "dimension");
      return put("ranges", dimension, join(min, opt, max));
    }

    /** Requests that compute side by side; 0 chooses. */
    public Builder lanes(int value) {
      return set("lanes", value);
    }

    /** Threads for each operator on the CPU; 0 chooses. */
    public Builder threads(int value) {
      return set("threads", value);
    }

    /** Bytes of device memory to use at most; 0 is all. */
    public Builder memoryLimit(long bytes) {
      return set("memory_limit", bytes);
    }

    /** Gives plans and scratch memory back after this long without a request; 0 is never. */
    public Builder idleRelease(Duration time) {
      notNull(time, "time");
      return set("idle_release", TimeUnit.NANOSECONDS.convert(time) + "ns");
    }

    /** Requests that may be waiting or running at once. */
    public Builder maxQueue(int value) {
      return set("max_queue", value);
    }

    /** What a request does at a full queue. */
    public Builder whenFull(WhenFull value) {
      notNull(value, "value");
      return set("when_full", value);
    }

    /** Merges concurrent calls into batches of up to this many rows; 0 is off. */
    public Builder maxBatch(long value) {
      return set("max_batch", value);
    }

    /** How long a batch may wait for more rows. */
    public Builder maxDelay(Duration time) {
      notNull(time, "time");
      return set("max_delay", TimeUnit.NANOSECONDS.convert(time) + "ns");
    }

    /** The sizes that batches are padded up to; without any they are chosen. */
    public Builder buckets(long... sizes) {
      notNull(sizes, "sizes");
      return set("buckets", join(sizes));
    }

    /** The axis of a port's rows, or none if it has no rows; other ports' axes are found. */
    public Builder batchAxis(String port, int axis) {
      notNull(port, "port");
      return put("batch_axis", port, axis);
    }

    /** Batches even a model whose rows seem to affect each other. */
    public Builder assumeIndependentRows(boolean value) {
      return set("assume_independent_rows", value);
    }

    /** What max_batch does for a model that cannot be batched. */
    public Builder whenUnbatchable(WhenUnbatchable value) {
      notNull(value, "value");
      return set("when_unbatchable", value);
    }

    /** The sizes that a named dimension is padded up to. */
    public Builder pad(String dimension, long... sizes) {
      notNull(dimension, "dimension");
      notNull(sizes, "sizes");
      return put("pad", dimension, join(sizes));
    }

    /** What an input is padded with, if not zeros. */
    public Builder padValue(String input, double value) {
      notNull(input, "input");
      return put("pad_values", input, value);
    }

    /** Pads every call, even where that is not shown to keep the answers. */
    public Builder assumeExactPadding(boolean value) {
      return set("assume_exact_padding", value);
    }

    /** Makes an input from something smaller, on the device. */
    public Builder preprocess(String input, Preprocessor value) {
      notNull(input, "input");
      notNull(value, "value");
      return put("preprocess", input, value);
    }

    /** Makes something smaller of an output, on the device. */
    public Builder postprocess(String output, Postprocessor value) {
      notNull(output, "output");
      notNull(value, "value");
      return put("postprocess", output, value);
    }

    /**
     * The output that feeds an input at a sequence's next step; a * on each side makes a pattern.
     */
    public Builder state(String input, String output) {
      notNull(input, "input");
      notNull(output, "output");
      return put("state", input, output);
    }

    /**
     * In a pipeline, the output that feeds an input; 1.x is the port x of the second model, and
     * caller.z is an input of the pipeline.
     */
    public Builder wire(String input, String output) {
      notNull(input, "input");
      notNull(output, "output");
      return put("wires", input, output);
    }

    /** Where the model's external data is; a model given as bytes needs it. */
    public Builder baseDir(Path path) {
      notNull(path, "path");
      return set("base_dir", path);
    }

    /** On the CPU, maps the model's files, which then must not change. */
    public Builder mapWeights(boolean value) {
      return set("map_weights", value);
    }

    /** Whether weights go to the GPU through cuFile (GPUDirect Storage). */
    public Builder directStorage(DirectStorage value) {
      notNull(value, "value");
      return set("direct_storage", value);
    }

    /** Where optimised graphs are kept, if not in ORTLANE_CACHE_DIR or the user's cache folder. */
    public Builder cacheDir(Path path) {
      notNull(path, "path");
      return set("cache_dir", path);
    }

    /** The cache's bytes at most, 8 GiB by default; 0 turns it off. */
    public Builder cacheLimit(long bytes) {
      return set("cache_limit", bytes);
    }

    /** Fixes a named dimension at load. */
    public Builder dimension(String name, long value) {
      notNull(name, "name");
      return put("dimensions", name, value);
    }

    /** ONNX Runtime's graph optimisation level. */
    public Builder optimization(Optimization value) {
      notNull(value, "value");
      return set("optimization", value);
    }

    /**
     * Switches one of our own rewrites of the graph on or off; "all" stands for those not named.
     */
    public Builder rewrite(String name, boolean value) {
      notNull(name, "name");
      return put("rewrites", name, value);
    }

    /**
     * On CUDA, replaces ONNX Runtime's kernels in each plan by compiled ones, in the background.
     */
    public Builder compile(boolean value) {
      return set("compile", value);
    }

    /** Uses the settings that tuning has left in the cache. */
    public Builder useTuning(boolean value) {
      return set("use_tuning", value);
    }

    /** Libraries of custom operators. */
    public Builder customOps(Path path) {
      notNull(path, "path");
      return set("custom_ops", path);
    }

    /** Session config entries of ONNX Runtime. */
    public Builder sessionConfig(String key, String value) {
      notNull(key, "key");
      notNull(value, "value");
      return put("session_config", key, value);
    }

    /** The share of requests that are compared with plain ONNX Runtime. */
    public Builder verify(double value) {
      return set("verify", value);
    }

    /** Where to write a Chrome trace of the model's work. */
    public Builder trace(Path path) {
      notNull(path, "path");
      return set("trace", path);
    }

    /** Makes a model that draws random numbers draw the same ones after every load. */
    public Builder seed(long seed) {
      return set("seed", Long.toUnsignedString(seed));
    }
    // END generated options

    /** Puts a replica on each. */
    public Builder devices(String... devices) {
      return device(String.join(",", noNulls(devices, "devices")));
    }

    /** Says that a port has no rows. */
    public Builder noBatchAxis(String port) {
      return put("batch_axis", notNull(port, "port"), "none");
    }

    /** Fixes an input. The view is read at load, and converted to the input's type. */
    public Builder constant(String input, TensorView value) {
      constants.put(notNull(input, "input"), notNull(value, "value"));
      return this;
    }

    public Builder constant(String input, long value) {
      return constant(input, TensorView.of(new long[] {value}));
    }

    public Builder constant(String input, double value) {
      return constant(input, TensorView.of(new double[] {value}));
    }

    /** Hears how the load is going. Null, as at the start, is no listener. */
    public Builder progress(Progress progress) {
      this.progress = progress;
      return this;
    }

    Builder set(String name, Object value) {
      settings.add(new Setting(name, null, spell(value)));
      return this;
    }

    Builder put(String name, String key, Object value) {
      settings.add(new Setting(name, key, spell(value)));
      return this;
    }

    private static String spell(Object value) {
      return switch (value) {
        case Enum<?> choice -> choice.name().toLowerCase(Locale.ROOT);
        case Path path -> Call.nativePath(path);
        default -> value.toString();
      };
    }

    private static String join(long... sizes) {
      return Arrays.stream(sizes).mapToObj(Long::toString).collect(Collectors.joining(","));
    }
  }
}
