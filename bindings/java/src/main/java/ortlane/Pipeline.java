package ortlane;

import static ortlane.Nulls.noNulls;

import java.util.List;

/**
 * Models in a chain, whose values stay on the device between them. It shares its models' weights,
 * and goes on working after they close.
 */
public final class Pipeline extends Model {
  private Pipeline(Options options, Loader loader) {
    super(options, loader);
  }

  public static Pipeline of(Model... models) {
    return of(noNulls(models, "models"), Options.DEFAULT);
  }

  /**
   * An input is fed by what {@code wire} says, else by the latest earlier output of its name, else
   * by the caller. Options of loading, such as {@code device}, belong to the models.
   */
  public static Pipeline of(List<? extends Model> models, Options options) {
    List<Model> chain = noNulls(models, "models");
    return new Pipeline(
        options,
        (call, encoded) -> {
          long[] held = chain.stream().mapToLong(model -> call.hold(model.handle)).toArray();
          return call.result(Function.PIPELINE_NEW, call.longs(held), held.length, encoded);
        });
  }
}
