"""The patch reaches every way of making a session, and subclasses work as clients write them."""

import copy
import pickle

import onnxruntime
import ortlane
import pytest
from onnxruntime import InferenceSession as ImportedEarlier

from .models import assert_left_to_stock, assert_serves


class PicklesByPath:
    """As insightface does it."""

    def __init__(self, model_path, **keywords):
        super().__init__(model_path, **keywords)
        self.model_path = model_path

    def __getstate__(self):
        names = self.get_providers()
        options = [self.get_provider_options()[name] for name in names]
        return {"model_path": self.model_path, "providers": names, "provider_options": options}

    def __setstate__(self, state):
        self.__init__(**state)


class OfOurs(PicklesByPath, ortlane.InferenceSession):
    pass


class OfOrts(PicklesByPath, onnxruntime.InferenceSession):
    pass


def held_in_a_default(path, session_class=onnxruntime.InferenceSession):
    return session_class(path)


def everything_patched():
    classes = onnxruntime.InferenceSession, onnxruntime.SessionOptions, onnxruntime.RunOptions
    return [dict(vars(owner)) for owner in classes]


def test_ours_is_a_true_subclass(session):
    assert isinstance(session, onnxruntime.InferenceSession)


def test_a_subclass_of_ours_pickles_as_it_chooses(path, stock, providers):
    clone = pickle.loads(pickle.dumps(OfOurs(path, providers=providers)))
    assert type(clone) is OfOurs and clone.get_providers()[0] == providers[0]
    assert_serves(clone, stock)


def test_a_bare_session_refuses_to_be_pickled_as_orts_does(session, stock):
    for side in stock, session:
        with pytest.raises(TypeError, match="pickle"):
            copy.deepcopy(side)


@pytest.mark.parametrize(
    "make", [lambda path: onnxruntime.InferenceSession(path), ImportedEarlier, held_in_a_default]
)
def test_reaches_the_class_wherever_it_is_held(make, patch, path, stock):
    session = make(path)
    assert isinstance(session, ortlane.InferenceSession) and isinstance(session, ImportedEarlier)
    assert_serves(session, stock)


def test_reaches_a_subclass_that_was_defined_earlier(patch, path, stock, providers):
    clone = pickle.loads(pickle.dumps(OfOrts(path, providers=providers)))
    assert type(clone) is OfOrts and clone.get_providers()[0] == providers[0]
    assert_serves(clone, stock)


def test_leaves_earlier_sessions_as_they_are(patch, stock):
    assert isinstance(stock, onnxruntime.InferenceSession)
    assert_left_to_stock(stock, stock, "before the patch")


def test_twice_is_once_and_undoing_it_leaves_no_trace(path, stock):
    before = everything_patched()
    with ortlane.patch_onnxruntime() as patch:
        once = everything_patched()
        assert ortlane.patch_onnxruntime() is patch
        assert everything_patched() == once != before
        session = onnxruntime.InferenceSession(path)
    patch.undo()
    assert everything_patched() == before
    assert type(onnxruntime.InferenceSession(path)) is ImportedEarlier
    assert_serves(session, stock)


def test_its_options_reach_each_model_until_it_is_undone(path):
    with ortlane.patch_onnxruntime(lanes=11):
        assert onnxruntime.InferenceSession(path).report().lanes == 11
        assert OfOrts(path).report().lanes == 11
        assert ortlane.InferenceSession(path, ortlane_options={"lanes": 12}).report().lanes == 12
    assert ortlane.InferenceSession(path).report().lanes != 11
