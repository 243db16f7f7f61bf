package ortlane;

/** What a model can be fed: a view of the caller's data, or a value such as an earlier result. */
public sealed interface Input permits TensorView, Value {}
