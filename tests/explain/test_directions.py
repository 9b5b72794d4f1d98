"""Which way to move a package that has no bound in the history."""

from envscan.knowledge import load, newest
from scripts.history.newest import packed
from scripts.history.reading import read_release
from tests.support.explaining import diagnoses, first, traceback, verdict, wanted


def test_every_listed_package_was_read():
    tables = load("history")
    assert set(newest.packages()) == {*tables["packages"], *tables["for_advice"], *tables["newest_only"]}


def test_a_filter_holds_what_a_release_offers(monkeypatch):
    source = "class Reader:\n    def read(self, strict):\n        pass\n"
    offers = packed(read_release({"kit/__init__.py": "", "kit/io.py": source}, ""))
    monkeypatch.setattr(newest, "_tables", lambda: {"kit": f"\nmodules = 'kit'\noffers = '{offers}'"})
    assert newest.has_name("kit", "kit.io", "Reader") and newest.has_name("kit", "kit.io")
    assert newest.has_member("kit", "Reader", "read") and newest.has_keyword("kit", "read", "strict")
    assert newest.definers("Reader") == ["kit"] and not newest.definers("Writer")
    assert newest.has_name("kit", "kit.io", "Writer") is False and newest.has_name("kit", "other") is None


def test_a_name_that_the_newest_release_has_is_upgraded_to():
    error = "ImportError: cannot import name '{}' from 'ray.tune'"
    assert wanted(error.format("Tuner")) == ["--upgrade", "ray"]
    assert "Use an older ray" in first(error.format("no_such_search")).note
    assert not wanted(error.format("no_such_search"))
    assert not wanted(f"ray=={newest.release('ray')}\n{error.format('Tuner')}")


def test_a_basic_name_is_more_often_shadowed_than_new():
    found = first("ImportError: cannot import name 'LLM' from 'vllm'")
    assert "vllm.py" in found.note and not found.has_install_command


def test_a_part_that_was_not_read_gives_no_direction():
    assert "older" not in first("ImportError: cannot import name 'Gone' from 'tensorflow.keras.layers'").note


def test_a_class_names_its_package():
    error = "AttributeError: '{}' object has no attribute 'create_format_'"
    assert "Use an older dgl" in first(error.format("DGLBlock")).note
    assert "older" not in first(error.format("Variable")).note + first(error.format("MyOwnBlock")).note


def test_a_keyword_that_torch_has_now():
    error = "TypeError: mean() got an unexpected keyword argument '{}'"
    assert "Upgrade torch" in first(error.format("keepdim")).note and not wanted(error.format("keepdim"))
    assert "torch" not in first(error.format("keep_rows")).note


def test_between_unknown_packages_the_asker_is_behind():
    error = "ImportError: cannot import name 'Old' from 'acme.core'"
    assert "upgrade widget, or use an older acme" in first(traceback(error, "@widget/a.py <module> x")).note
    assert "for an older acme" in first(traceback(error, "train.py <module> x")).note and not wanted(error)


def test_a_package_that_fails_in_its_own_lines_is_upgraded_first():
    frames = "train.py main run()", "@widget/a.py run x.y"
    assert (
        "upgrade widget"
        in first(traceback("AttributeError: 'Part' object has no attribute 'y'", *frames)).note
    )
    assert "upgrade" not in first(traceback("ValueError: no rows", *frames)).note


def test_one_word_shows_no_kinship():
    assert not wanted("AttributeError: 'TokenizerGroup' object has no attribute 'get_vocab'")


def test_a_missing_part_shows_that_the_package_is_there():
    assert "acme is found" in first("ModuleNotFoundError: No module named 'acme.part'").summary
    assert "acme is not found" in first("ModuleNotFoundError: No module named 'acme'").summary


def test_a_name_from_an_optional_import():
    error = "NameError: name 'LoraConfig' is not defined"
    assert wanted(traceback(error, "@trl/utils.py config LoraConfig()")) == ["--upgrade", "peft"]
    assert not wanted(traceback(error, "train.py main LoraConfig()"))
    assert verdict(error) == ("optional-import-missing", "undetermined") and not wanted(error)


def test_torch_stays_where_a_known_package_may_ask():
    error = "ImportError: cannot import name 'container_abcs' from 'torch._six'"
    assert "timm>=" in first(error).note and not wanted(error)
    assert wanted(f"Using timm-0.3.2 gives {error}")[0].startswith("timm>=")


def test_a_copied_model_may_be_for_another_transformers():
    error = "RuntimeError: The size of tensor a (7) must match the size of tensor b (9)"
    assert "older transformers" in first(traceback(error, "modeling_x.py forward w = w + causal_mask")).note
    assert first(traceback(error, "model.py forward x = x + skip")).cause == "code"


def test_a_printed_tensor_or_a_list_makes_no_tensor_error():
    assert not diagnoses("TypeError: Could not convert [tensor(1.5)] to numeric")
    assert not diagnoses("IndexError: list index out of range")
    assert first("RuntimeError: bad size (op at /pytorch/csrc/cuda/comm.cpp:231)").cause == "code"


def test_python_2_leaves_the_module_out():
    error = "AttributeError: 'module' object has no attribute 'inference_mode'"
    assert "torch 1.9" in first(traceback(error, "a.py main with torch.inference_mode():")).note
    assert first(traceback(error.replace("_mode", ""), "a.py main mine.inference()")).id == "unknown-error"


def test_a_short_function_name_is_anyones():
    assert not wanted("TypeError: dot() got an unexpected keyword argument 'trans_b'")


def test_any_package_with_a_history_may_be_stated_in_a_sentence():
    error = "ImportError: cannot import name 'FlattenDictWrapper' from 'gym.wrappers'"
    assert wanted(f"I have gym==0.9.3\n{error}")[0].startswith("gym>=0.10") and wanted(error) == ["gym<0.15"]


def test_a_slip_in_the_users_own_line_moves_nothing():
    frames = 'File "/w/job.py", line 1, in <module>\n'
    typo = "ImportError: cannot import name 'train_test_splt' from 'sklearn.model_selection'"
    assert "older" not in first(f"{frames}{typo}. Did you mean: 'train_test_split'?").note
    frames += 'File "/e/lib/python3.11/site-packages/pandas/core/generic.py", line 9, in __getattr__\n'
    for column in ("label", "price"):
        note = first(f"{frames}AttributeError: 'DataFrame' object has no attribute '{column}'").note
        assert "older" not in note and "pgrade" not in note


def test_a_wrong_value_is_no_reason_to_upgrade():
    frame = 'File "/e/lib/python3.11/site-packages/transformers/trainer.py", line 9, in train\nTypeError: '
    assert "upgrade transformers" in first(frame + "'Kit' object is not callable").note
    assert "upgrade" not in first(frame + "object of type 'NoneType' has no len()").note
