package ortlane;

import static java.util.Objects.requireNonNull;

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

  public enum Precision {
    /** As ONNX Runtime: on CUDA, float32 products use TF32. */
    AUTO,
    FP32,
    /** Computes in float16, but for sensitive operators. The ports keep their types. */
    FP16
  }

  /** When a shape's CUDA graph is captured. */
  public enum Graphs {
    /** Once it has come back often enough, or in a warm-up. */
    AUTO,
    /** Only in a warm-up. For programs whose other threads use CUDA. */
    WARMED,
    /** At its first call, which fails where that cannot be done. */
    REQUIRE,
    OFF
  }

  /** ONNX Runtime's graph optimisation level. */
  public enum Optimization {
    NONE,
    BASIC,
    EXTENDED,
    LAYOUT,
    ALL
  }

  /** Whether weights go to the GPU through NVIDIA's cuFile. */
  public enum DirectStorage {
    AUTO,
    ON,
    OFF
  }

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

    /** "auto", "cpu", "cuda" or "cuda:N". */
    public Builder device(String device) {
      return set("device", device);
    }

    /** Puts a replica on each. */
    public Builder devices(String... devices) {
      return device(String.join(",", devices));
    }

    /** "auto" is the device's own. Else "tensorrt", or another of ONNX Runtime's. */
    public Builder provider(String name) {
      return set("provider", name);
    }

    /** A plugin that has the provider. */
    public Builder providerLibrary(Path library) {
      return set("provider_library", library);
    }

    public Builder providerOption(String key, String value) {
      return put("provider_options", key, value);
    }

    public Builder precision(Precision precision) {
      return set("precision", precision);
    }

    public Builder graphs(Graphs graphs) {
      return set("graphs", graphs);
    }

    /** How hard TensorRT searches, from 0 to 5. */
    public Builder builderLevel(int level) {
      return set("builder_level", level);
    }

    /** The sizes of a named dimension that TensorRT builds for, and the one to be fastest at. */
    public Builder range(String dimension, long min, long opt, long max) {
      return put("ranges", dimension, join(new long[] {min, opt, max}));
    }

    /** Requests that compute side by side. 0 chooses. */
    public Builder lanes(int lanes) {
      return set("lanes", lanes);
    }

    /** For each operator on the CPU. 0 leaves it to ONNX Runtime. */
    public Builder threads(int threads) {
      return set("threads", threads);
    }

    public Builder memoryLimit(long bytes) {
      return set("memory_limit", bytes);
    }

    /** Requests waiting or running at once. */
    public Builder maxQueue(int requests) {
      return set("max_queue", requests);
    }

    public Builder whenFull(WhenFull whenFull) {
      return set("when_full", whenFull);
    }

    /** The rows that concurrent calls merge into. 0 is off. */
    public Builder maxBatch(long rows) {
      return set("max_batch", rows);
    }

    /** How long a batch may wait for more rows. */
    public Builder maxDelay(Duration delay) {
      return set("max_delay", TimeUnit.NANOSECONDS.convert(delay) + "ns");
    }

    /** The sizes that batches are padded up to. */
    public Builder buckets(long... rows) {
      return set("buckets", join(rows));
    }

    public Builder batchAxis(String port, int axis) {
      return put("batch_axis", port, axis);
    }

    /** Says that a port has no rows. */
    public Builder noBatchAxis(String port) {
      return put("batch_axis", port, "none");
    }

    public Builder assumeIndependentRows(boolean assume) {
      return set("assume_independent_rows", assume);
    }

    /** The sizes that a named dimension is padded up to. */
    public Builder pad(String dimension, long... sizes) {
      return put("pad", dimension, join(sizes));
    }

    /** What {@link #pad} fills an input with, if not zeros. */
    public Builder padValue(String input, double value) {
      return put("pad_values", input, value);
    }

    /** Pads even where that is not shown to keep the answers. */
    public Builder assumeExactPadding(boolean assume) {
      return set("assume_exact_padding", assume);
    }

    public Builder preprocess(String input, Preprocessor preprocessor) {
      return put("preprocess", input, preprocessor);
    }

    /** In a {@link Sequence}, {@code output} feeds {@code input} at the next step. */
    public Builder state(String input, String output) {
      return put("state", input, output);
    }

    /** Fixes an input. The view is read at load, and converted to the input's type. */
    public Builder constant(String input, TensorView value) {
      constants.put(requireNonNull(input), requireNonNull(value));
      return this;
    }

    public Builder constant(String input, long value) {
      return constant(input, TensorView.of(new long[] {value}));
    }

    public Builder constant(String input, double value) {
      return constant(input, TensorView.of(new double[] {value}));
    }

    /** In a {@link Pipeline}, what feeds an input. "1.x" is the port x of the second model. */
    public Builder wire(String input, String output) {
      return put("wires", input, output);
    }

    /** Where a model given as bytes has its external data. */
    public Builder baseDir(Path folder) {
      return set("base_dir", folder);
    }

    /** On the CPU, maps the model's files, which then must not change. */
    public Builder mapWeights(boolean map) {
      return set("map_weights", map);
    }

    public Builder directStorage(DirectStorage directStorage) {
      return set("direct_storage", directStorage);
    }

    public Builder cacheDir(Path folder) {
      return set("cache_dir", folder);
    }

    /** 0 turns the cache off. */
    public Builder cacheLimit(long bytes) {
      return set("cache_limit", bytes);
    }

    public Builder progress(Progress progress) {
      this.progress = progress;
      return this;
    }

    /** Fixes a named dimension at load. */
    public Builder dimension(String name, long size) {
      return put("dimensions", name, size);
    }

    public Builder optimization(Optimization level) {
      return set("optimization", level);
    }

    /** Switches one of ortlane's own rewrites of the graph, or "all" those not named. */
    public Builder rewrite(String name, boolean on) {
      return put("rewrites", name, on);
    }

    /** Whether to use the settings that tuning has left in the cache. */
    public Builder useTuning(boolean use) {
      return set("use_tuning", use);
    }

    /** Adds a library of custom operators. */
    public Builder customOps(Path library) {
      return set("custom_ops", library);
    }

    public Builder sessionConfig(String key, String value) {
      return put("session_config", key, value);
    }

    /** The share of requests that are compared with plain ONNX Runtime. */
    public Builder verify(double share) {
      return set("verify", share);
    }

    /** Where to write a Chrome trace of the model's work. */
    public Builder trace(Path file) {
      return set("trace", file);
    }

    /** Makes a model that draws random numbers draw the same ones after every load. */
    public Builder seed(long seed) {
      return set("seed", Long.toUnsignedString(seed));
    }

    Builder set(String name, Object value) {
      settings.add(new Setting(name, null, spell(value)));
      return this;
    }

    Builder put(String name, String key, Object value) {
      settings.add(new Setting(name, requireNonNull(key), spell(value)));
      return this;
    }

    private static String spell(Object value) {
      return switch (value) {
        case Enum<?> choice -> choice.name().toLowerCase(Locale.ROOT);
        case Path path -> Call.nativePath(path);
        default -> value.toString();
      };
    }

    private static String join(long[] sizes) {
      return Arrays.stream(sizes).mapToObj(Long::toString).collect(Collectors.joining(","));
    }
  }
}
