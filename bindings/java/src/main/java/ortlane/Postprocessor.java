package ortlane;

/** Makes something smaller of one of a model's outputs, on the device. */
public sealed interface Postprocessor permits Boxes {}
