package ortlane;

import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Set;

/**
 * The tensors that one call writes its outputs into.
 *
 * <p>The library writes a view's own memory only while the call holds its arena open. For any other
 * view it writes a tensor of ours, which {@link #deliver} copies with Java's checks.
 */
final class Destinations implements AutoCloseable {
  static final Destinations NONE = new Destinations(Map.of(), Set.of(), List.of());

  /** By output. */
  final Map<String, Tensor> tensors;

  /** The outputs that go to views. Results leave them out, since a view's memory may be freed. */
  final Set<String> leftOut;

  private final List<ForView> forViews;

  private record ForView(TensorView view, Tensor tensor, boolean isInPlace) {}

  private Destinations(Map<String, Tensor> tensors, Set<String> leftOut, List<ForView> forViews) {
    this.tensors = tensors;
    this.leftOut = leftOut;
    this.forViews = forViews;
  }

  /**
   * Checks the views now, so that a sequence does not step for a result that would be lost.
   *
   * @param call null if the request may outlast the native call that makes it
   * @param mayWritePart whether the call may leave some of a view's elements as they are
   */
  static Destinations of(RunOptions options, Call call, boolean mayWritePart) {
    if (options.intoViews.isEmpty()) {
      return options.intoTensors.isEmpty()
          ? NONE
          : new Destinations(options.intoTensors, Set.of(), List.of());
    }
    Destinations made =
        new Destinations(
            new HashMap<>(options.intoTensors), options.intoViews.keySet(), new ArrayList<>());
    try {
      options.intoViews.forEach((output, view) -> made.add(output, view, call, mayWritePart));
      return made;
    } catch (RuntimeException | Error failure) {
      made.close();
      throw failure;
    }
  }

  /** Call it once the request has succeeded. */
  void deliver() {
    for (ForView each : forViews) {
      if (!each.isInPlace()) {
        each.view().fillFrom(each.tensor().address());
      }
    }
  }

  /** The same, for a call that has results. They are closed if it fails. */
  Outputs deliver(Outputs outputs) {
    try {
      deliver();
      return outputs.without(leftOut);
    } catch (RuntimeException | Error failure) {
      outputs.close();
      throw failure;
    }
  }

  @Override
  public void close() {
    forViews.forEach(each -> each.tensor().close());
  }

  private void add(String output, TensorView view, Call call, boolean mayWritePart) {
    view.checkReachable(output, Thread.currentThread());
    boolean isInPlace = call != null && view.lendTo(call);
    Tensor tensor =
        isInPlace
            ? Tensor.wrap(view.nativeAddress(), Location.CPU, view.dtype(), view.shape())
            : Tensor.uninitialised(view.dtype(), view.shape());
    forViews.add(new ForView(view, tensor, isInPlace));
    tensors.put(output, tensor);
    if (mayWritePart && !isInPlace) {
      tensor.copyFrom(view);
    }
  }
}
